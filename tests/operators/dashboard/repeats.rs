//! Retries and redeployments of a playbook.

use drover_testkit::Marks;

use super::{ACTIONS, BUTTONS, desk_with, local, open_dialog, proceed, submit, watching};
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
