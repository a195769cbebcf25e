//! An approver can read what would run.

use super::{APPROVER, NOTICES, desk_with, local, submit, watching};
use crate::desk::{VIEWER, printed};

const GUARD: &str = "[guards.shop]\nhosts = 'web'\napprovals = 1";

#[test]
fn the_command_of_an_exec_is_shown_to_an_approver_and_not_to_a_viewer() {
    let desk = desk_with(&local("web1"), GUARD);
    let exec = desk.command(&["exec", "web", "--server", &desk.daemon.url(), "--", "echo one two"]);
    let _exec = drover_testkit::Process::spawn(exec, desk.home.join("exec.log"));
    let listed = desk.await_value("/deployments", "/items/0/state", "waiting");
    let id = listed["items"][0]["id"].as_str().unwrap();
    assert!(desk.drover(0, &["show", id]).contains("shell cmd=\"echo one two\""));
    assert!(!printed(0, desk.command(&["show", id]).env("DROVER_TOKEN", VIEWER)).contains("one two"));

    let browser = watching(&desk, id);
    browser.await_text(NOTICES, "You submitted it, so somebody else must approve it.");
    browser.go(&format!("#/guards#token={APPROVER}"));
    browser.await_text("[aria-label='Awaiting approval']", &format!("exec echo {}", &id[..8]));
    browser.click("[aria-label='Awaiting approval'] a", "exec echo");
    browser.await_exactly(".invocation", "shell cmd=echo one two");
}

#[test]
fn included_tasks_and_the_rollback_are_listed_without_secrets() {
    let desk = desk_with(&local("web1"), GUARD);
    desk.home.write("project/outer.yml", "[{shell: echo outer}, {include_tasks: inner.yml}]");
    desk.home
        .write("project/inner.yml", "[{name: Deep, set_fact: {db_password: plain-words, db_user: shop}}]");
    desk.home.write(
        "project/undo.yml",
        "[{name: Undo, hosts: web, gather_facts: false, tasks: [{shell: echo undo}]}]",
    );
    let playbook =
        "[{hosts: web, gather_facts: false, tasks: [{include_tasks: outer.yml}, {shell: 'echo {{ x }}'}]}]";
    let id = submit(&desk, playbook, &["--on-failure", "project/undo.yml"]);
    let browser = watching(&desk, &id);
    browser.await_exactly(
        ".invocation",
        "include_tasks file=outer.yml shell cmd=echo outer include_tasks file=inner.yml \
         set_fact db_password=******** db_user=shop shell cmd=echo {{ x }} shell cmd=echo undo",
    );
    browser.await_text(".request", "Deep inner.yml:1");
    browser.await_text(".request h3", "On failure: Undo");
    let shown = desk.drover(0, &["show", &id]);
    assert!(
        shown.contains("    Deep") && shown.contains("echo undo") && !shown.contains("plain-words"),
        "{shown}"
    );
    browser.assert_no_complaints();
}
