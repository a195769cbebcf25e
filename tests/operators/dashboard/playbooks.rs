//! A playbook is shown as a playbook, and a failure as what it is.

use drover_testkit::request::{after, deploy, shell};
use drover_testkit::{Marks, wait_for};
use serde_json::{Map, json};

use super::{BADGE, FAILURES, NOTICES, OUTPUT, desk_with, local, signed_in, submit, watching};
use crate::desk::{Desk, MARKUP, VIEWER, fleet};

#[test]
fn a_change_is_told_from_none_with_its_diff_and_its_handler() {
    let desk = desk_with(&local("web1 web2"), "");
    desk.home.write("web1.conf", "old\n");
    desk.home.write("web2.conf", format!("{MARKUP}\n"));
    let playbook = format!(
        "- hosts: web
  gather_facts: false
  tasks:
    - name: Configure
      copy: {{dest: 'HOME/{{{{ inventory_hostname }}}}.conf', content: \"{MARKUP}\\n\"}}
      notify: reload
  handlers: [{{name: reload, command: 'true'}}]"
    );
    let browser = watching(&desk, &submit(&desk, &playbook, &["--diff"]));
    browser.await_text(".timeline", "Configure 1 changed 1 ok reload handler 1 changed");
    browser.await_exactly(".recap", "Host ok changed web1 2 2 web2 1 0");
    browser.await_exactly(".tile", "web1 2 changed 2/2 web2 unchanged 1/1");

    browser.click(".tile", "web2");
    browser.await_exactly(".task .caption", "Configure ok site.yml:4");
    browser.click(".tile", "web1");
    browser.await_text(".tasks", "reload handler changed");
    browser.click(".tasks button", "Configure");
    browser.await_exactly(".task .caption", "Configure changed site.yml:4");
    assert_eq!(browser.text(".diff :is(.removed, .added)"), format!("-old +{MARKUP}"));
    browser.await_count("main img", 0);
    assert!(!browser.text(".panel").contains("attempt"), "the steps of a plugin are no retries");
    browser.assert_no_complaints();
}

#[test]
fn each_try_of_a_task_that_was_retried_has_its_output() {
    let desk = desk_with(&local("web1"), "");
    let playbook = "- hosts: web
  gather_facts: false
  tasks:
    - {shell: echo >> HOME/tries; wc -l < HOME/tries, register: tried, until: tried.stdout == '2', delay: 0}";
    let browser = watching(&desk, &format!("{}/nodes/web1", submit(&desk, playbook, &[])));
    browser.await_text(".tasks", "changed, 2 attempts");
    browser.await_exactly(OUTPUT, "2");
    browser.click(".task .chip", "attempt 1");
    browser.await_exactly(OUTPUT, "1");
}

#[test]
fn each_batch_is_named_and_has_its_own_rows_in_the_timeline() {
    let desk = desk_with(&local("web1 web2 web3 web4"), "");
    let playbook = format!(
        "- name: Roll out
  hosts: web
  gather_facts: false
  serial: [1, 2, 1]
  tasks:
    - {{name: Optional, command: 'false', ignore_errors: true}}
    - name: Install
      shell: test {{{{ inventory_hostname }}}} != web2 || {{ {}; }}",
        desk.home.held("install")
    );
    let browser = watching(&desk, &submit(&desk, &playbook, &[]));
    browser.await_exactly(".stage", "Roll out, batch 2 of 3");
    let first = "Roll out, batch 1 of 3 web1 Optional 1 ignored Install 1 changed";
    let second = "Roll out, batch 2 of 3 web2, web3 Optional 2 ignored Install";
    browser.await_text(".timeline", &format!("{first} {second} 1 running 1 changed"));
    desk.home.release("install");
    browser.await_text(".timeline", &format!("{first} {second} 2 changed Roll out, batch 3 of 3 web4"));
    browser.assert_no_complaints();
}

#[test]
fn tasks_done_never_exceed_the_total_with_handlers_rescues_and_looped_includes() {
    let desk = desk_with(&local("web1"), "");
    desk.home.write("project/part.yml", "[{command: 'true', notify: reload}, {command: 'true'}]");
    let playbook = "- hosts: web
  gather_facts: false
  tasks:
    - {block: [{name: Risky, command: 'false'}], rescue: [{command: 'true'}, {command: 'true'}]}
    - {include_tasks: part.yml, loop: [1, 2, 3]}
  handlers: [{name: reload, command: 'true'}]";
    let browser = watching(&desk, &format!("{}/nodes/web1", submit(&desk, playbook, &[])));
    wait_for("the end", || {
        let (state, tally) = (browser.text(BADGE), browser.text(".tally"));
        let counts = Vec::from_iter(tally.split('/').flat_map(str::parse::<u32>));
        assert!(counts.is_sorted(), "{tally}");
        state == "ready" && matches!(counts[..], [done, total] if done == total && done >= 10)
    });
    browser.await_text(".tasks", "Risky rescued");
    browser.await_count(FAILURES, 0);
}

#[test]
fn a_failed_host_opens_at_the_failing_task_and_item_with_its_file_and_line() {
    let desk = desk_with(&local("web1 web2 web3"), "");
    let playbook = "- hosts: web
  gather_facts: false
  tasks:
    - block:
        - name: Install
          shell: echo output of {{ item.name }}; test {{ item.name }}{{ inventory_hostname }} != bweb1
          loop: [{name: a}, {name: b}, {name: c}]
          loop_control: {label: '<i>{{ item.name }}'}
        - name: Verify
          assert: {that: inventory_hostname != 'web2', fail_msg: not healthy}
      always: [{name: Clean up, command: echo cleaned}]";
    let id = submit(&desk, playbook, &[]);
    desk.await_value(&format!("/deployments/{id}"), "/progress", 100);
    let browser = watching(&desk, &id);
    browser.await_exactly(&format!("{FAILURES} .code"), "site.yml:5 site.yml:9");
    browser.await_count(".timeline .track > .error", 2);

    browser.click(".tile", "web1");
    browser.await_exactly(".task .caption", "Install failed site.yml:5");
    browser.await_exactly(OUTPUT, "output of b");
    assert_eq!(browser.text(".task .chip"), "<i>a changed <i>b failed <i>c changed");
    browser.click(".task .chip", "<i>c");
    browser.await_exactly(OUTPUT, "output of c");
    assert_eq!(browser.text(".task .reason"), "", "an item that passed has no cause");

    browser.click(".tile", "web2");
    browser.await_exactly(".task", "Verify failed site.yml:9 not healthy");
    browser.await_count(OUTPUT, 0);
    browser.enter("[aria-label='Find nodes']", "verify");
    browser.await_exactly(".tile .name", "web2");
    browser.assert_no_complaints();
}

#[test]
fn a_host_that_was_forgiven_says_so() {
    let desk = desk_with(&local("web1 web2"), "");
    let playbook = "- hosts: web
  gather_facts: false
  tasks: [{shell: 'test {{ inventory_hostname }} = web2'}, {meta: clear_host_errors}]
- {hosts: web, gather_facts: false, tasks: [{command: 'true'}]}";
    let browser = watching(&desk, &submit(&desk, playbook, &[]));
    browser.await_text(".progress", "2 of 2 nodes ready");
    browser.await_text(FAILURES, "clear_host_errors forgave it");
    browser.await_count(&format!("{FAILURES} .error"), 0);
}

#[test]
fn the_first_failure_comes_first_with_its_time_and_all_the_others_can_be_reached() {
    let desk = desk_with(&local("web[1:8] lb"), "");
    let failing = |n| {
        let command = format!("{}; exit {n}", desk.home.held(&format!("web{n}")));
        (format!("web{n}"), json!([shell("install", command)]))
    };
    let mut graph = Map::from_iter((1..=8).map(failing));
    graph.insert("lb".to_owned(), json!([after("web8", "install", shell("register", "true"))]));
    let id = desk.submit(&deploy(graph.into()));
    for n in (1..=8).rev() {
        desk.home.release(&format!("web{n}"));
        desk.await_value(&format!("/deployments/{id}/nodes/web{n}"), "/state", "error");
    }
    let browser = watching(&desk, &id);
    browser.await_exactly(&format!("{FAILURES} a"), "web8 web7 web6 web5 web4");
    browser.click(&format!("{FAILURES} button"), "and 4 more");
    browser.await_exactly(&format!("{FAILURES} a"), "web8 web7 web6 web5 web4 web3 web2 web1 lb");
    let times = browser.text(&format!("{FAILURES} .aside"));
    assert_eq!(times.split(' ').filter(|word| word.contains(':')).count(), 9, "{times}");
}

#[test]
fn every_kind_of_rehearsal_is_marked_in_the_list_and_on_its_page() {
    let (desk, simulator) = (desk_with(&local("1"), ""), Desk::new(&["--simulate"]));
    let rehearse = |flag: &str| {
        let mut request = fleet(1);
        request["args"][flag] = true.into();
        desk.submit(&request)
    };
    let check =
        submit(&desk, "[{hosts: web, gather_facts: false, tasks: [{debug: msg=hello}]}]", &["--check"]);
    let rehearsals = [(check, "check"), (rehearse("noop_run"), "noop run"), (rehearse("dry_run"), "dry run")];
    let browser = signed_in(&desk, VIEWER);
    browser.await_exactly("table .rehearsal", "dry run noop run check");
    for (id, kind) in rehearsals {
        browser.go(&format!("#/deployments/{id}"));
        browser.await_exactly(".title .rehearsal", kind);
        browser.await_text(NOTICES, &format!("This is a {kind}, which changes no node."));
    }
    browser.visit(&super::address_of(&simulator.daemon.url(), &simulator.submit(&fleet(1))));
    browser.await_exactly(".title .rehearsal", "simulated");
    browser.assert_no_complaints();
}
