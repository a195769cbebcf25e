//! Retries and redeployments of a playbook.

use drover_testkit::Marks;
use serde_json::json;

use super::{ACTIONS, BUTTONS, HOSTS, desk_with, local, open_dialog, proceed, submit, watching};
use crate::desk::Desk;

/// Each host is marked by its name and notifies a handler, and then `web2` fails unless `release` is 2.
fn failed_on_web2(desk: &Desk) -> String {
    let home = &desk.home;
    let playbook = format!(
        "- hosts: web
  gather_facts: false
  tasks:
    - shell: {}
      notify: restart
    - shell: test {{{{ inventory_hostname }}}} = web1 || test {{{{ release }}}} = 2
  handlers:
    - name: restart
      shell: {}",
        home.mark("{{ inventory_hostname }}"),
        home.mark("{{ inventory_hostname }}.restarted"),
    );
    let id = submit(desk, &playbook, &["-e", "release=1"]);
    desk.await_value(&format!("/deployments/{id}"), "/nodes/ready", 1);
    id
}

#[test]
fn a_retry_goes_on_from_the_failure_with_other_variables_and_runs_the_pending_handler() {
    let desk = desk_with(&local("web1 web2"), "");
    let browser = watching(&desk, &failed_on_web2(&desk));
    open_dialog(&browser, "Retry");
    browser.await_text("dialog", "runs the stored playbook");
    browser.click("dialog label", "From the failure");
    browser.click("dialog summary", "More options");
    browser.enter("dialog textarea", "release=2");
    proceed(&browser, "");
    browser.await_text(".progress", "1 of 1 node ready");
    browser.await_text(".facts", "retry of");
    browser.await_exactly(".tally", "2/2");
    assert_eq!(["web2", "web2.restarted"].map(|mark| desk.home.count(mark)), [1, 1]);
    browser.assert_no_complaints();
}

#[test]
fn a_retry_that_would_undo_newer_work_asks_first() {
    let desk = desk_with(&local("web1 web2"), "");
    let id = failed_on_web2(&desk);
    let newer = submit(&desk, "[{hosts: web2, gather_facts: false, tasks: [{command: 'true'}]}]", &[]);
    desk.await_state(&newer, "ready");
    let browser = watching(&desk, &id);
    open_dialog(&browser, "Retry");
    proceed(&browser, "");
    browser.await_text("dialog [role=alert]", "it would undo newer work");
    assert_eq!(desk.home.count("web2"), 1);
    browser.click("dialog label", "Retry all the same");
    proceed(&browser, "");
    browser.await_text(".facts", "retry of");
    browser.await_count(".tile.error", 1);
    assert_eq!(desk.home.count("web2"), 2);
}

#[test]
fn an_ended_page_learns_of_a_retry_and_redeploys_to_some_hosts() {
    let desk = desk_with(&local("web1 web2"), "");
    let id = failed_on_web2(&desk);
    let browser = watching(&desk, &id);
    browser.await_exactly(BUTTONS, "Retry Redeploy");
    desk.drover(0, &["retry", &id]);
    browser.await_text(".facts", "retried as");
    browser.await_exactly(BUTTONS, "Redeploy");

    open_dialog(&browser, "Redeploy");
    browser.enter("dialog [name=limit]", "web1");
    proceed(&browser, "back to 1");
    browser.await_text(ACTIONS, "redeploy by on-call");
    browser.await_text(".progress", "1 of 1 node ready");
    assert_eq!(desk.home.count("web1"), 2);
}

/// It has marked `api1` and `api2` by their names, of four hosts that its play could take.
fn limited(desk: &Desk) -> String {
    let play = json!([{"hosts": "web", "gather_facts": false, "tasks": [{"shell": desk.home.mark("{{ inventory_hostname }}")}]}]);
    let id = submit(desk, &play.to_string(), &["--limit", "api1,api2"]);
    desk.await_state(&id, "ready");
    id
}

#[test]
fn a_redeploy_lists_its_hosts_first_and_runs_on_no_other() {
    let desk = desk_with(&local("api[1:4]"), "");
    let id = limited(&desk);
    let listed = desk.drover(0, &["redeploy", &id, "--limit", "!api1", "--list-hosts"]);
    assert_eq!(listed, "api2\napi3  not in the original\napi4  not in the original\n");
    let browser = watching(&desk, &id);
    open_dialog(&browser, "Redeploy");
    browser.await_exactly(HOSTS, "2 hosts: api1, api2");
    browser.enter("dialog [name=limit]", "!api1");
    browser.await_exactly(HOSTS, "2 hosts that the original never had: api3, api4 1 host: api2");

    desk.home.write("inventory.ini", local("api[1:5]"));
    proceed(&browser, "");
    browser.await_text("dialog [role=alert]", "it would now run on api5 too");
    browser.await_text(HOSTS, "api3, api4, api5");
    assert_eq!(desk.home.count("api3"), 0);
    proceed(&browser, "");
    browser.await_text(".progress", "4 of 4 nodes ready");
    browser.assert_no_complaints();
    assert!(desk.drover(0, &["redeploy", &id, "--limit", "api2,api3"]).contains("never had: api3"));
}

#[test]
fn a_redeploy_that_would_miss_its_hosts_is_refused() {
    let desk = desk_with(&format!("db1\n{}", local("api[1:4]")), "");
    let id = limited(&desk);
    for (limit, complaint) in [
        ("db1", "none of its plays has a host within the limit `db1`"),
        ("api1,apl2", "`apl2` in the limit matches no host or group"),
        ("web:!apl2", "`apl2` in the limit matches no host or group"),
    ] {
        desk.post(&format!("/deployments/{id}/redeploy"), &json!({"limit": limit}))
            .expect_error(422, complaint);
    }
    let browser = watching(&desk, &id);
    open_dialog(&browser, "Redeploy");
    browser.enter("dialog [name=limit]", "db1");
    browser.await_text(HOSTS, "nothing would run");
    browser.await_exactly("dialog button:disabled", "Redeploy");
}

#[test]
fn a_wrong_variable_is_pointed_at_although_it_was_folded_away() {
    let desk = desk_with(&local("web1 web2"), "");
    let browser = watching(&desk, &failed_on_web2(&desk));
    open_dialog(&browser, "Retry");
    browser.click("dialog summary", "More options");
    browser.enter("dialog textarea", "release");
    browser.click("dialog summary", "More options");
    proceed(&browser, "");
    browser.await_count("dialog textarea:invalid:focus", 1);
}
