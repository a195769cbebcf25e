use std::path::Path;

use drover_inventory::Inventory;
use drover_inventory::tagged::KEY_MARK;
use serde_json::json;

use crate::bundle;

fn hosts(text: &str) -> Vec<String> {
    Inventory::parse(text).unwrap().hosts_of("all").unwrap().into_iter().map(str::to_owned).collect()
}

#[test]
fn ini_and_yaml_say_the_same() {
    let ini = "lone\n[web]\nw[1:2]:2222 a=1\n[site:children]\nweb\n[site:vars]\nb = two\n";
    let yaml = "ungrouped: {hosts: lone}\nweb:\n  hosts:\n    w[1:2]:2222: {a: 1}\nsite:\n  children:\n    web:\n  \
                vars: {b: two}\n";
    assert_eq!(Inventory::parse(ini).unwrap(), Inventory::parse(yaml).unwrap());
}

#[test]
fn all_lists_ungrouped_hosts_first_and_then_the_groups_breadth_first() {
    assert_eq!(
        hosts("b\nu\n[inner]\na\n[outer:children]\ninner\n[outer]\nb\n[other]\nc\n"),
        ["u", "b", "c", "a"]
    );
}

#[test]
fn ranges_keep_their_zeros_and_include_their_ends() {
    assert_eq!(
        hosts("n[08:10].x\n[a:e:2]-[:1]"),
        ["n08.x", "n09.x", "n10.x", "a-0", "a-1", "c-0", "c-1", "e-0", "e-1"]
    );
}

#[test]
fn an_ipv6_address_takes_its_port_after_brackets() {
    let inventory = Inventory::parse("fe80::1\n[fe80::2]:2200\n").unwrap();
    assert_eq!(inventory.hosts().collect::<Vec<_>>(), ["fe80::1", "fe80::2"]);
    assert_eq!(inventory.var("fe80::2", "ansible_port"), Some(&json!(2200)));
}

#[test]
fn a_comment_ends_a_hosts_line_anywhere_outside_quotes() {
    let inventory = Inventory::parse("h a='x#y' b=x#y c=1").unwrap();
    assert_eq!(
        ["a", "b", "c"].map(|name| inventory.var("h", name)),
        [Some(&json!("x#y")), Some(&json!("x")), None]
    );
}

#[test]
fn a_port_counts_where_its_host_is_first_listed() {
    let inventory = Inventory::parse("h:2201\n[g]\nh:2202").unwrap();
    assert_eq!(inventory.var("h", "ansible_port"), Some(&json!(2201)));
}

#[test]
fn ini_values_are_python_literals_or_else_text() {
    for (written, expected) in [
        ("5", json!(5)),
        ("-1.5", json!(-1.5)),
        ("True", json!(true)),
        ("true", json!("true")),
        ("0644", json!("0644")),
        ("10.0.0.1", json!("10.0.0.1")),
        ("10%", json!("10%")),
        ("'5'", json!("5")),
        ("two words", json!("two words")),
        ("7 # seven", json!(7)),
        ("[1, 'a', {'b': (None,)}]", json!([1, "a", {"b": [null]}])),
        ("'-a' \"-b\"", json!("-a-b")),
        (r"'\101\a\x41\d'", json!("A\x07A\\d")),
        (r"r'\n'", json!("\\n")),
        ("u'x'", json!("x")),
        ("'''it's'''", json!("it's")),
        ("'open", json!("'open")),
        ("{80: 'http'}", json!({format!("{KEY_MARK}80"): "http"})),
        ("[a]", json!("[a]")),
        ("", json!("")),
    ] {
        let inventory = Inventory::parse(&format!("h\n[all:vars]\nx={written}")).unwrap();
        assert_eq!(inventory.var("h", "x"), Some(&expected), "{written}");
    }
}

#[test]
fn each_source_of_a_variable_outranks_those_before_it() {
    let sources = [
        ("inventory/hosts", "[all:vars]\nx=0\n"),
        ("inventory/hosts", "[parent:vars]\nx=1\n"),
        ("inventory/hosts", "[a:vars]\nx=2\n"),
        ("inventory/hosts", "[b:vars]\nx=3\n"),
        ("inventory/group_vars/all.yml", "x: 4"),
        ("group_vars/all", "x: 5"),
        ("inventory/group_vars/parent.json", "{\"x\": 6}"),
        ("inventory/group_vars/a/1.yml", "x: 7"),
        ("inventory/group_vars/a/2.yml", "x: 8"),
        ("group_vars/parent.yaml", "x: 9"),
        ("inventory/hosts", "[b]\nh x=10\n"),
        ("inventory/host_vars/h.yml", "x: 11"),
        ("host_vars/h.yml", "x: 12"),
    ];
    for winner in 0..sources.len() {
        let (sections, others): (Vec<_>, Vec<_>) =
            sources[..=winner].iter().copied().partition(|(path, _)| path.ends_with("hosts"));
        let ini = sections
            .iter()
            .fold("[b]\nh\n[a]\nh\n[parent:children]\na\nb\n".to_owned(), |ini, (_, more)| ini + more);
        let files = bundle(&[&others[..], &[("inventory/hosts", &ini)]].concat());
        let mut inventory = Inventory::read(&files, &["inventory/hosts".into()]).unwrap();
        inventory.read_vars_folders(&files, Path::new(""), true).unwrap();
        assert_eq!(
            inventory.layers_beside("h", [Path::new("")].into_iter()).find_map(|vars| vars.get("x")),
            Some(&json!(winner))
        );
    }
}

#[test]
fn a_priority_orders_groups_of_one_depth() {
    let text = "[a]\nh\n[b]\nh\n[a:vars]\nx=a\nansible_group_priority=2\n[b:vars]\nx=b\n";
    assert_eq!(Inventory::parse(text).unwrap().var("h", "x"), Some(&json!("a")));
}

#[test]
fn a_groups_own_variable_is_not_inherited() {
    let inventory = Inventory::parse("[web]\nh\n[site:children]\nweb\n[site:vars]\nx=1\n").unwrap();
    assert_eq!(inventory.group_var("site", "x"), Some(&json!(1)));
    assert_eq!(inventory.group_var("web", "x"), None);
    assert_eq!(inventory.groups_of("h"), ["site", "web"]);
}

#[test]
fn a_folder_of_files_or_a_list_of_names_is_an_inventory() {
    let files = bundle(&[
        ("i/a.ini", "a"),
        ("i/b.yml", "g: {hosts: b}"),
        ("i/README.md", "# A b"),
        ("i/host_vars/a", "x: 1"),
    ]);
    let folder = Inventory::read(&files, &["i".into()]).unwrap();
    assert_eq!(folder.hosts().collect::<Vec<_>>(), ["a", "b"]);
    assert_eq!(folder.var("a", "x"), Some(&json!(1)));
    assert_eq!(Inventory::read(&files, &["a,b,".into()]).unwrap().hosts().collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn a_stored_inventory_holds_each_variable_once_and_comes_back_the_same() {
    let inventory = Inventory::parse("[web]\nw[1:500] a=on-hosts\n[web:vars]\nb=on-group\n").unwrap();
    let stored = crate::stored(&inventory);
    assert_eq!([stored.matches("on-hosts").count(), stored.matches("on-group").count()], [1, 1]);
    assert_eq!(crate::restored(&stored), inventory);
}

#[test]
fn a_mistake_is_named_with_its_file_and_line() {
    for (text, expected) in [
        ("a\nb c", "hosts:2:1: word 2 is not name=value"),
        ("a x='open", "hosts:1:1: a quote is not closed"),
        ("[web]\nx=1", "hosts:2:1: expected a host's name first"),
        ("[web:var]", "hosts:1:1: expected [web], [web:children] or [web:vars]"),
        ("[web]\n[wbe:vars]\nx=1", "hosts:2:1: group \"wbe\" is never defined"),
        ("[site:children]\n  wbe", "hosts:2:3: group \"wbe\" is never defined"),
        ("[a:children]\nb\n[b:children]\na", "hosts: these groups are children of each other"),
        ("h:port", "hosts:1:1: \"h:port\" has no valid port"),
        ("h[5:1]", "hosts:1:1: [5:1]: the range ends before it starts"),
        ("h[0:99999999999]", "hosts:1:1: [0:99999999999]: the range makes more than 250000 hosts"),
        ("h[0:999][0:999]", "hosts:1:1: [0:999]: the range makes more than 250000 hosts"),
        ("web:\n  host:\n    a:", "hosts:2:3: a group has hosts, children and vars, but no \"host\""),
        ("web:\n  hosts:\n    - a", "hosts:3:5: expected a mapping of hosts"),
        ("plugin: aws_ec2", "hosts:1:9: this inventory is a script or is for a plugin"),
        ("#!/bin/sh", "hosts: this inventory is a script or is for a plugin"),
    ] {
        let error = Inventory::read(&bundle(&[("hosts", text)]), &["hosts".into()]).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}
