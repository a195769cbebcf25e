//! What breaks a host, what mends it, and who goes first meanwhile.

use crate::office::{CHECK, INSTALL, Office, assert_says};

/// `site.yml` has failed on `web3` with release 1, and would pass there now.
fn with_a_broken_host() -> Office {
    let office = Office::guarded("max_down = 1");
    office.write_play("site.yml", "web1,web2,web3", "serial: 1,", &[INSTALL, CHECK]);
    office.set("broken-web3");
    office.deploy("site.yml -l web3 -e release=1", "error");
    ["broken-web3", "events"].iter().for_each(|flag| office.clear(flag));
    office
}

#[test]
fn unrelated_work_leaves_a_host_broken_unless_it_says_that_it_repairs() {
    let office = with_a_broken_host();
    let exec = |flags| office.ask(&format!("exec web3 --server {}{flags} -- true", office.daemon.url()));
    exec("");
    office.deploy("bounce.yml -l web3", "ready");
    office.deploy("site.yml -l web3 --tags nosuch", "ready");
    assert_eq!(office.down(), "web3");
    exec(" --repair");
    assert_eq!(office.down(), "");
}

#[test]
fn a_host_for_which_nothing_was_started_is_not_broken() {
    let office = Office::guarded("max_down = 1");
    office.write_play("site.yml", "web1", "", &["{shell: 'echo {{ undefined_thing }}'}"]);
    office.deploy("site.yml", "error");
    assert_eq!(office.down(), "");
}

#[test]
fn a_repair_takes_the_broken_host_first() {
    let office = with_a_broken_host();
    office.deploy("site.yml -e release=2", "ready");
    assert_eq!(office.events(), ["2 web3", "2 web1", "2 web2"]);
}

#[test]
fn what_waits_for_a_repair_never_stands_in_its_way_through_a_crash() {
    let mut office = with_a_broken_host();
    let patch = office.ask("submit bounce.yml -l web1,web2,web3");
    office.await_holds(&patch, &["room-shop"]);
    office.daemon.restart();
    drover_testkit::wait_for("the guard to say which hosts it waits for", || {
        office.read("guards")[0]["waiting"][0]["hosts"][0] == "web1"
    });
    office.deploy("site.yml -e release=2", "ready");
    office.await_state(&patch, "ready");
    assert_eq!((office.events().len(), office.most_down(), office.down()), (9, 1, String::new()));
}

#[test]
fn a_repair_that_has_passed_an_earlier_release_leaves_the_later_one_on_every_host() {
    let office = with_a_broken_host();
    let earlier = office.ask("submit site.yml -l web1,web2 -e release=2");
    office.await_holds(&earlier, &["room-shop"]);
    office.deploy("site.yml -e release=3", "ready");
    office.await_state(&earlier, "ready");
    assert_eq!(office.events(), ["3 web3", "2 web1", "2 web2", "3 web1", "3 web2"]);
}

#[test]
fn a_namesake_at_another_address_neither_repairs_nor_labels() {
    let office = Office::guarded("max_down = 1");
    office.write_play("site.yml", "web1", "", &[CHECK]);
    office.set("broken-web1");
    office.deploy("site.yml", "error");
    office.clear("broken-web1");
    office.home.write("staging.ini", office.home.read("inventory.ini"));
    let moved = office
        .home
        .read("inventory.ini")
        .replace("web1 ", "web1 ansible_connection=ssh ansible_host=127.0.0.9 ");
    office.home.write("inventory.ini", moved);
    office.deploy("site.yml -i staging.ini --label release=2", "ready");
    assert_eq!(office.down(), "web1");
    assert_eq!(office.read("fleet web1")[0]["labels"].get("release"), None);
}

#[test]
fn a_rollback_by_redeploying_gives_each_host_its_own_last_good_release() {
    let office = Office::guarded("max_down = 3");
    office.write_play("site.yml", "web1,web2,web3", "", &[INSTALL, "{shell: 'test {{ release }} != 3'}"]);
    office.deploy("site.yml -l web1 -e release=1 --label release=1", "ready");
    office.deploy("site.yml -l web2 -e release=2 --label release=2", "ready");
    let line = "submit site.yml -e release=3 --label release=3 --on-failure redeploy --watch";
    let watched = crate::office::expect(2, &mut office.command("ci", line));
    assert_says(&watched, &["to go back to: web3"]);
    let mut last = office.events().split_off(5);
    last.sort();
    assert_eq!((last, office.down()), (vec!["1 web1".to_owned(), "2 web2".to_owned()], "web3".to_owned()));
    let hosts = office.read("fleet web1,web2");
    assert_eq!([&hosts[0]["labels"]["release"], &hosts[1]["labels"]["release"]], ["1", "2"]);
}

#[test]
fn a_release_that_waited_does_not_undo_the_hotfix_that_passed_it() {
    let office = Office::guarded("max_down = 1");
    office.write_play("site.yml", "web1,web2", "serial: 1,", &[INSTALL]);
    office.ask("freeze shop --reason sales");
    let earlier = office.ask("submit site.yml -e release=1");
    office.await_holds(&earlier, &["freeze-shop"]);
    office.deploy("site.yml -l web2 -e release=2 --override shop --reason outage", "ready");
    office.ask("thaw shop");
    office.await_state(&earlier, "error");
    assert_says(&office.ask(&format!("status {earlier}")), &["undo newer work", "web2"]);
    assert_eq!(office.events(), ["2 web2"]);
    office.await_state(&office.ask(&format!("retry {earlier} --force")), "ready");
    assert_eq!(office.events(), ["2 web2", "1 web1", "1 web2"]);
}

#[test]
fn a_part_of_a_playbook_neither_mends_what_the_whole_has_broken_nor_is_a_release_to_go_back_to() {
    let office = Office::guarded("max_down = 1");
    office.write_play(
        "site.yml",
        "web1",
        "",
        &[INSTALL, "{shell: 'test {{ release }} != 3'}", "{shell: 'true', tags: lb}"],
    );
    office.deploy("site.yml -e release=1", "ready");
    office.deploy("site.yml -e release=2 --tags lb", "ready");
    crate::office::expect(
        2,
        &mut office.command("ci", "submit site.yml -e release=3 --on-failure redeploy --watch"),
    );
    assert_eq!(office.events(), ["1 web1", "3 web1", "1 web1"]);

    office.deploy("site.yml -e release=3", "error");
    office.deploy("site.yml -e release=4 --tags lb", "ready");
    assert_eq!(office.down(), "web1");
    office.deploy("site.yml -e release=4", "ready");
    assert_eq!(office.down(), "");
}

#[test]
fn a_host_that_a_failed_rollback_has_worked_on_does_not_go_on_where_it_had_stopped() {
    let office = Office::new("");
    office.write_play("site.yml", "web1", "", &[INSTALL, CHECK]);
    office.deploy("site.yml -e release=1", "ready");
    office.set("broken-web1");
    let failed = office.deploy("site.yml -e release=2 --label release=2 --on-failure redeploy", "error");
    drover_testkit::wait_for("the rollback's end", || office.read("list --state error").get(1).is_some());
    for flags in ["--from-failure", "--from-failure --force"] {
        assert_says(&office.refusal(&format!("retry {failed} {flags}")), &["may have been undone on web1"]);
    }
    office.clear("broken-web1");
    office.await_state(&office.ask(&format!("retry {failed} -e release=3 --label by=retry")), "ready");
    assert_eq!(office.events(), ["1 web1", "2 web1", "1 web1", "3 web1"]);
    assert_eq!(office.read("fleet web1")[0]["labels"], serde_json::json!({"by": "retry", "release": "3"}));
}

#[test]
fn a_rollback_leaves_the_hotfix_that_has_passed_it_and_names_whom_it_leaves_out() {
    let office = Office::guarded("max_down = 2");
    office.write_play(
        "site.yml",
        "web[0:3]",
        "serial: 2,",
        &[INSTALL, "{shell: 'test {{ release }}{{ inventory_hostname }} != 1web1'}"],
    );
    office.write_play(
        "back.yml",
        "web1,web2",
        "serial: 1,",
        &["{shell: 'echo back {{ inventory_hostname }} >> {{ office }}/events'}"],
    );
    let failed = office.ask("submit site.yml -e release=1 --on-failure back.yml");
    office.await_event("1 web1");
    office.deploy("site.yml -l web1 -e release=2", "ready");
    let reason = office.await_state(&failed, "error")["reason"].to_string();
    assert_says(&reason, &["a newer release by now: web1", "in no play of the rollback: web3, web4"]);
    office.await_event("back web2");
    assert_eq!(office.events().split_off(5), ["back web2"]);
}

#[test]
fn a_rollback_passes_over_another_projects_playbook_of_the_same_name() {
    let office = Office::new("");
    office.write_play("site.yml", "web1", "", &[INSTALL, "{shell: 'test {{ release }} != 2'}"]);
    office.write_play("other/site.yml", "web1", "", &["{name: Monitor, shell: 'true'}"]);
    office.deploy("site.yml -e release=1", "ready");
    office.deploy("other/site.yml", "ready");
    crate::office::expect(
        2,
        &mut office.command("ci", "submit site.yml -e release=2 --on-failure redeploy --watch"),
    );
    assert_eq!(office.events(), ["1 web1", "2 web1", "1 web1"]);
}

#[test]
fn a_retry_repeats_a_run_once_task_that_a_rollback_has_run_again() {
    let office = Office::new("");
    let fails = "{shell: 'test ! -e {{ office }}/broken-{{ release }}'}";
    office.write_play("site.yml", "web1,web2", "", &[&INSTALL.replace("'}", "', run_once: true}"), fails]);
    office.deploy("site.yml -e release=1", "ready");
    office.set("broken-2");
    let failed = office.deploy("site.yml -e release=2 --on-failure redeploy", "error");
    let id = office.read(&format!("status {failed}"))["id"].as_str().unwrap().to_owned();
    office.await_state(&format!("rollback-of-{id}"), "ready");
    office.clear("broken-2");
    office.await_state(&office.ask(&format!("retry {failed} --force")), "ready");
    assert_eq!(office.events(), ["1 web1", "2 web1", "1 web1", "2 web1"]);
}
