//! The note of an action whose outcome is unknown belongs to that action, and to whoever sent it.

use serde_json::json;

use super::proxies::{Fault, Relay};
use super::{ACTIONS, APPROVER, address_of, confirm, desk_with, local, open_dialog, proceed, submit, trail};
use crate::browser::{Browser, ENTER};
use crate::desk::{Desk, OPERATOR, fleet};

const STORED: &str = "JSON.stringify(sessionStorage)";

/// The daemon carries out what `act` asks for, and the page never hears of it.
fn lose_answer(desk: &Desk, id: &str, act: impl FnOnce(&Browser)) -> (Browser, Relay) {
    let relay = Relay::before(&desk.daemon.url());
    let browser = Browser::open(&address_of(&relay.url(), id));
    relay.mistreat("POST ", Fault::LoseAnswer);
    act(&browser);
    browser.await_text("#outbox", "outcome unknown");
    relay.heal();
    (browser, relay)
}

#[test]
fn a_pause_is_carried_out_although_an_earlier_one_is_unsettled() {
    let desk = Desk::new(&[]);
    let id = desk.start_rollout();
    let (browser, _relay) = lose_answer(&desk, &id, |browser| confirm(browser, "Pause", ""));
    confirm(&browser, "Resume", "");
    desk.await_state(&id, "running");
    confirm(&browser, "Pause", "");
    assert_eq!(trail(&desk, &id), "submit pause resume pause");
    desk.await_state(&id, "paused");
}

#[test]
fn a_redeploy_for_another_reason_is_another_and_its_dialog_tells_of_the_first() {
    let desk = Desk::new(&["--simulate"]);
    let id = desk.submit(&fleet(1));
    let (browser, _relay) = lose_answer(&desk, &id, |browser| confirm(browser, "Redeploy", "go back"));
    open_dialog(&browser, "Redeploy");
    browser.await_text("dialog", "You have asked for this before");
    proceed(&browser, "once more");
    browser.await_text(ACTIONS, "once more");
    assert_eq!(desk.get("/deployments").expect(200)["items"].as_array().unwrap().len(), 3);
}

#[test]
fn variables_are_never_stored_and_signing_out_leaves_no_note() {
    let desk = desk_with(&local("web1"), "");
    let id = submit(&desk, "- {hosts: all, gather_facts: false, tasks: [command: 'false']}", &[]);
    let (browser, _relay) = lose_answer(&desk, &id, |browser| {
        open_dialog(browser, "Retry");
        browser.click("dialog summary", "More options");
        browser.enter("dialog [name=variables]", "password=plain-words");
        proceed(browser, "private reason");
    });
    browser.await_text("#outbox", "Send again");
    let stored = browser.evaluate(STORED).to_string();
    assert!(stored.contains("private reason") && !stored.contains("plain-words"), "{stored}");
    browser.reload();
    browser.await_text("#outbox", "variables were not kept");
    browser.await_exactly("#outbox button", "Dismiss");

    browser.click("#account button", "Sign out");
    browser.await_text("h1", "Sign in");
    assert!(!browser.evaluate(STORED).to_string().contains("private reason"));
    browser.press(&format!("{OPERATOR}{ENTER}"));
    browser.await_text("#account", "on-call");
    assert_eq!(browser.text("#outbox"), "");
}

#[test]
fn a_note_waits_out_a_refused_token_for_its_sender_and_for_nobody_else() {
    let desk = desk_with(&local("web1"), "");
    let id = submit(&desk, "- {hosts: all, gather_facts: false, tasks: [command: 'true']}", &[]);
    let (browser, _relay) = lose_answer(&desk, &id, |browser| confirm(browser, "Redeploy", "private reason"));
    browser.go("#token=a-token-that-was-withdrawn");
    browser.await_text("main", "not one that this daemon knows");
    assert_eq!(browser.text("#outbox"), "");
    browser.press(&format!("{OPERATOR}{ENTER}"));
    browser.await_text("#outbox", "Send again");

    browser.go(&format!("#token={APPROVER}"));
    browser.await_text("#account", "lead");
    assert_eq!(browser.text("#outbox"), "");
    assert_eq!(browser.evaluate("sessionStorage.getItem('drover.outbox')"), json!("[]"));
}
