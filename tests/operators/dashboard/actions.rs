//! Pausing, stopping and killing, and what the page says meanwhile.

use drover_testkit::request::{deploy, shell};
use drover_testkit::{Host, Marks, Process, wait_for};
use serde_json::json;

use super::{
    BADGE, BUTTONS, NOTICES, confirm, desk_with, local, open_dialog, proceed, submit, trail, watching,
};
use crate::browser::Browser;
use crate::desk::Desk;

#[track_caller]
fn confirm_after_hosts(browser: &Browser, action: &str) {
    open_dialog(browser, action);
    browser.click("dialog label", "After the hosts that have begun");
    proceed(browser, "");
    browser.await_count("dialog", 0);
}

#[test]
fn a_pause_and_a_stop_can_let_the_hosts_that_have_begun_finish() {
    let desk = desk_with(&local("web1 web2 web3"), "");
    let home = &desk.home;
    let playbook = format!(
        "- hosts: web\n  gather_facts: false\n  serial: 1\n  tasks:\n    - shell: {}\n    - shell: {}",
        home.held("{{ inventory_hostname }}"),
        home.mark("undrained")
    );
    let id = submit(&desk, &playbook, &[]);
    let browser = watching(&desk, &id);
    home.await_mark("web1");
    confirm_after_hosts(&browser, "Pause");
    browser.await_text(NOTICES, "The hosts that have begun finish");
    home.release("web1");
    browser.await_text(".progress", "1 of 3 nodes ready");
    assert_eq!(home.count("web2"), 0);

    confirm(&browser, "Resume", "");
    home.await_mark("web2");
    confirm_after_hosts(&browser, "Stop");
    browser.await_exactly(BUTTONS, "Stop now Kill");
    home.release("web2");
    browser.await_exactly(BADGE, "error");
    assert_eq!((home.count("undrained"), home.count("web3")), (2, 0));
    assert_eq!(trail(&desk, &id), "submit pause_after_host resume stop_after_host");
}

#[test]
fn a_pause_that_another_operators_stop_has_overtaken_is_refused_in_its_dialog() {
    let desk = Desk::new(&[]);
    let id = desk.start_rollout();
    let browser = watching(&desk, &id);
    open_dialog(&browser, "Pause");
    desk.drover(0, &["stop", &id]);
    proceed(&browser, "");
    browser.await_text("dialog [role=alert]", "is stopping");
    browser.click("dialog button", "Cancel");
    browser.await_exactly(BUTTONS, "Kill");
    assert_eq!((trail(&desk, &id).as_str(), browser.text("#outbox").as_str()), ("submit stop", ""));
}

#[test]
fn a_further_stop_is_recorded_unless_it_only_repeats_one() {
    let desk = Desk::new(&[]);
    let id = desk.start_rollout();
    let browser = watching(&desk, &id);
    open_dialog(&browser, "Stop");
    desk.drover(0, &["stop", &id, "--reason", "wrong release"]);
    desk.drover(0, &["stop", &id, "--reason", "wrong release"]);
    proceed(&browser, "errors are rising");
    browser.await_text(super::ACTIONS, "errors are rising");
    browser.await_text(NOTICES, "stopped by on-call: wrong release");
    assert_eq!(trail(&desk, &id), "submit stop stop");
}

#[test]
fn a_kill_of_a_task_that_ignores_term_is_shown_and_not_offered_again() {
    let desk = desk_with(&local("web1"), "[nodes]\nkill_grace_seconds = 600");
    let stubborn = format!("trap '' TERM; {}", desk.home.held("stubborn"));
    let browser = watching(&desk, &desk.submit(&deploy(json!({"web1": [shell("work", stubborn)]}))));
    desk.home.await_mark("stubborn");
    confirm(&browser, "Stop", "");
    confirm(&browser, "Kill", "");
    browser.await_text(NOTICES, "Running tasks are being killed.");
    browser.await_count(BUTTONS, 0);
    desk.home.release("stubborn");
    browser.await_exactly(BADGE, "error");
}

#[test]
fn a_run_that_has_died_is_said_to_be_unattended_and_abandoning_it_kills_its_task() {
    let desk = Desk::new(&[]);
    let endless = format!("echo $$ > '{}/pid'; {}", desk.home.folder(), desk.home.held("endless"));
    desk.home.write("request.json", deploy(json!({"web-1": [shell("work", endless)]})).to_string());
    let mut run = desk.command(&["run", "request.json", "-i", "inventory.ini"]);
    run.env("DROVER_LEASE_SECONDS", "2");
    let mut run = Process::spawn(run, desk.home.join("run.log"));
    desk.home.await_mark("endless");
    run.crash();

    let id = desk.get("/deployments").expect(200)["items"][0]["id"].as_str().unwrap().to_owned();
    let browser = watching(&desk, &id);
    browser.await_text(
        NOTICES,
        &format!("its drover run is gone. Go on with drover run --continue {}", &id[..8]),
    );
    browser.await_exactly(BUTTONS, "Abandon");
    confirm(&browser, "Abandon", "");
    browser.await_exactly(BADGE, "error");
    let status = format!("/proc/{}/status", desk.home.read("pid").trim());
    wait_for("the task to die", || {
        std::fs::read_to_string(&status).ok().is_none_or(|it| it.contains("zombie"))
    });
}

/// A stopped deployment whose task goes on over SSH.
fn stopping_on(host: &Host) -> (Desk, Browser) {
    let desk = desk_with(&host.inventory_line("web1"), "[nodes]\nkill_grace_seconds = 1");
    let browser = watching(&desk, &desk.submit(&deploy(json!({"web1": [shell("work", "sleep 86400")]}))));
    wait_for("the task", || is_working(host));
    confirm(&browser, "Stop", "");
    (desk, browser)
}

fn is_working(host: &Host) -> bool {
    host.try_run("pgrep -fx 'sleep 86400'").status.success()
}

#[test]
fn a_kill_reaches_a_task_over_ssh() {
    let host = Host::start();
    let (_desk, browser) = stopping_on(&host);
    confirm(&browser, "Kill", "");
    browser.await_exactly(BADGE, "error");
    assert!(!is_working(&host));
}

#[test]
fn a_kill_that_cannot_be_confirmed_leaves_its_host_held_until_it_is_released() {
    let host = Host::start();
    let (desk, browser) = stopping_on(&host);
    host.cut_link();
    confirm(&browser, "Kill", "");
    browser.await_exactly(BADGE, "error");
    assert!(is_working(&host));
    browser.click(".tile", "web1");
    browser.click(".panel a", "its history");
    browser.await_text(NOTICES, "could not be confirmed dead");
    confirm(&browser, "Release", "it is powered off");
    browser.await_text(".history", "released it is powered off on-call");
    assert_eq!(desk.get("/nodes/web1").expect(200)["claims"], json!([]));
    browser.assert_no_complaints();
}
