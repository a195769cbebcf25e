//! What runs is what was meant.

use drover_testkit::request::{deploy, shell};
use serde_json::json;

use crate::office::{INSTALL, Office, assert_says, expect};

#[test]
fn a_project_whose_inventory_differs_is_refused_until_a_flag_chooses_one() {
    let office = Office::new("");
    office.write_play("site.yml", "web[0]", "", &[INSTALL]);
    office.home.write("ansible.cfg", "[defaults]\ninventory = staging/hosts.ini\n");
    office.home.write("staging/hosts.ini", office.home.read("inventory.ini"));
    office.deploy("site.yml", "ready");
    office.home.write("staging/group_vars/web.yml", "release: 7");
    assert_says(&office.refusal("submit site.yml"), &["`release` of web1", "-i", "--drover-inventory"]);
    office.home.write("staging/hosts.ini", office.home.read("inventory.ini").replace("web1", "stage1"));
    assert_says(&expect(4, &mut office.local_command("run site.yml")), &["stage1", "--drover-inventory"]);
    office.deploy("site.yml -i staging/hosts.ini", "ready");
    let chosen = office.deploy("site.yml --drover-inventory", "ready");
    office.ask(&format!("redeploy {chosen} --watch"));
    assert_eq!(office.events(), ["0 web1", "7 stage1", "0 web1", "0 web1"]);
}

#[test]
fn a_near_miss_of_a_key_is_refused() {
    let office = Office::new("");
    let mut request = deploy(json!({"web1": [shell("a", "true")]}));
    request["args"]["dry-run"] = true.into();
    office.home.write("graph.json", request.to_string());
    for command in ["check", "run"] {
        assert_says(&expect(4, &mut office.local_command(&format!("{command} graph.json"))), &["`dry_run`"]);
    }
}

#[test]
fn a_daemon_checks_a_playbook_against_its_guards_and_stores_nothing() {
    let office = Office::guarded("max_down = 1");
    let check = format!("check bounce.yml --server {}", office.daemon.url());
    assert_says(&office.ask(&check), &["would accept bounce.yml"]);
    assert_says(&office.refusal(&format!("{check} -e step=2")), &["shop", "serial: 1"]);
    assert_eq!(office.read("list"), json!([]));
}
