//! The fleet's record is what happened.

use serde_json::json;

use crate::office::{CHECK, INSTALL, Office, assert_says, each, expect};

#[test]
fn each_label_is_kept_apart_and_goes_only_to_hosts_on_which_a_task_ran() {
    let office = Office::new("");
    office.write_play("site.yml", "web1", "", &[INSTALL]);
    office.write_play("talk.yml", "web1", "", &["{debug: {msg: hello}}"]);
    office.deploy("site.yml --label release=1", "ready");
    office.deploy("bounce.yml -l web1 --label patch=monday", "ready");
    office.deploy("site.yml --tags nosuch --label release=2", "ready");
    office.deploy("talk.yml --label release=3", "ready");
    assert_eq!(office.read("fleet web1")[0]["labels"], json!({"release": "1", "patch": "monday"}));
}

#[test]
fn a_look_does_not_make_a_failed_host_ready() {
    let office = Office::guarded("max_down = 1");
    office.set("broken-web1");
    office.deploy("bounce.yml -l web1", "error");
    office.ask(&format!("exec web1 --harmless --server {} -- true", office.daemon.url()));
    assert_eq!(office.read("fleet web1")[0]["state"], "error");
}

#[test]
fn a_history_goes_by_the_time_of_the_change_and_names_what_changed() {
    let office = Office::guarded("approvals = 1");
    let copy = "{name: configure, copy: {content: 'release {{ release }}', dest: '{{ office }}/app.conf'}}";
    let [first, second] = [3, 2].map(|release| {
        office.write_play(&format!("{release}.yml"), "web1", "", &[copy]);
        office.ask(&format!("submit {release}.yml -e release={release}"))
    });
    for id in [&second, &first] {
        office.await_holds(id, &["approval-shop"]);
        expect(0, &mut office.command("lead", &format!("approve {id}")));
        office.await_state(id, "ready");
    }
    assert_eq!(each(&office.read("history web1")["deployments"]["items"], "deployment"), [&first, &second]);
    assert_says(&office.ask("history web1 --changes"), &["TASK [configure]", "changed: [web1]"]);
}

#[test]
fn a_handler_that_is_owed_is_named_until_it_has_run() {
    let office = Office::new("");
    let head = "any_errors_fatal: true, handlers: [{name: restart the shop, command: 'true'}],";
    office.write_play("site.yml", "web1,web2", head, &["{command: 'true', notify: restart the shop}", CHECK]);
    office.set("broken-web2");
    let id = office.deploy("site.yml", "error");
    assert_says(&office.ask(&format!("why {id} web1")), &["restart the shop"]);
    let checked =
        office.command("ci", &format!("check site.yml --server {}", office.daemon.url())).output().unwrap();
    assert_says(&String::from_utf8_lossy(&checked.stderr), &["web1", "restart the shop", "drover retry"]);
    office.clear("broken-web2");
    office.ask(&format!("retry {id} --watch"));
    assert_eq!(office.read("fleet web1")[0]["owed_handlers"], json!([]));
}

#[test]
fn a_guard_lists_a_deployment_that_waits_for_one_of_its_hosts() {
    let office = Office::guarded("max_down = 2");
    office.set("held-web1");
    office.ask("submit bounce.yml -l web1");
    office.await_event("down web1");
    let second = office.ask("submit bounce.yml -l web1");
    drover_testkit::wait_for("the guard to list it", || {
        each(&office.read("guards")[0]["waiting"], "deployment") == [&second]
    });
    office.clear("held-web1");
}
