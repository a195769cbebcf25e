//! A daemon that is lost is said to be, and an action that meets an outage is neither lost in silence nor doubled.

use std::time::Duration;

use drover_testkit::{Marks, Postgres, Signal, stays, wait_within};
use reqwest::Method;
use serde_json::json;

use super::proxies::{Fault, Nginx, Relay};
use super::{
    ACTIONS, BADGE, BUTTONS, NOTICES, OUTPUT, address_of, confirm, open_dialog, proceed, signed_in, trail,
    watching,
};
use crate::browser::{Browser, ENTER};
use crate::desk::{Desk, OPERATOR, fleet, serve};
use crate::http::{Events, request};

/// The page takes up to 6 s. The rest is for a busy machine, and still less than a request's deadline.
#[track_caller]
fn await_loss(browser: &Browser, cause: &str) {
    wait_within(Duration::from_secs(25), "the page to tell of the loss", || {
        let banner = browser.text("#connection");
        banner.contains("Connection lost") && banner.contains(cause)
    });
}

#[test]
fn every_page_tells_of_a_frozen_daemon() {
    let mut desk = Desk::new(&[]);
    let browser = signed_in(&desk, OPERATOR);
    for (page, shown) in [("#/", "No deployments yet."), ("#/fleet", "web-1"), ("#/guards", "no guards")] {
        browser.go(page);
        browser.await_text("main", shown);
        desk.daemon.signal(Signal::STOP);
        await_loss(&browser, "does not answer");
        desk.daemon.signal(Signal::CONT);
        browser.await_exactly("#connection", "");
    }
    browser.assert_no_complaints();
}

#[test]
fn signing_in_outlasts_a_daemon_that_is_down() {
    let mut desk = Desk::new(&[]);
    let browser = Browser::open(&desk.daemon.url());
    browser.await_text("h1", "Sign in");
    desk.daemon.crash();
    browser.press(&format!("{OPERATOR}{ENTER}"));
    await_loss(&browser, "does not answer");
    browser.await_exactly("main", "Signing in…");
    desk.daemon.restart();
    browser.await_text("main", "No deployments yet.");
}

#[test]
fn behind_nginx_a_dead_daemon_is_told_of_and_the_clocks_stand_still() {
    let mut desk = Desk::new(&["--lease-seconds", "2"]);
    let (id, nginx) = (desk.start_rollout(), Nginx::before(&[desk.daemon.url()]));
    let stream = request(Method::GET, &format!("{}/api/v1/deployments/{id}/events", nginx.url()));
    let (_, update) = Events::open(stream.bearer_auth(OPERATOR)).next().unwrap();
    assert_eq!(update["deployment"]["state"], "running", "nginx must not hold the stream back");
    let browser = Browser::open(&address_of(&nginx.url(), &id));
    browser.await_text(".facts", "running for");

    desk.daemon.crash();
    await_loss(&browser, "A proxy answers 502");
    let facts = browser.text(".facts");
    stays("the clock stands", || browser.text(".facts") == facts);
    confirm(&browser, "Pause", "");
    browser.await_text("#outbox", "outcome unknown A proxy answers 502");

    desk.daemon.restart();
    browser.await_exactly("#connection", "");
    browser.click("#outbox button", "Send again");
    browser.await_text(BADGE, "paused");
    assert_eq!(trail(&desk, &id), "submit pause");
    browser.assert_no_complaints();
}

#[test]
fn a_stop_for_a_frozen_daemon_cannot_be_cancelled_and_its_outcome_is_shown_when_it_comes() {
    let mut desk = Desk::new(&[]);
    let id = desk.start_rollout();
    let browser = watching(&desk, &id);
    open_dialog(&browser, "Stop");
    desk.daemon.signal(Signal::STOP);
    // In one step, because the page shows this for only a few seconds.
    let sending = browser.evaluate(
        "(document.querySelector('dialog form').requestSubmit(),
          [...document.querySelectorAll('dialog button, #outbox p')].map((it) => it.innerText))",
    );
    let slip = format!("Stop task_deploy ({}): being sent…", &id[..8]);
    assert_eq!(sending, json!([slip, "Close", "Sending…"]));
    browser.await_text("dialog", "The outcome is unknown.");
    browser.click("dialog button", "Close");
    browser.await_text("#outbox", "outcome unknown");
    desk.daemon.signal(Signal::CONT);
    browser.await_text("#outbox", "accepted");
    browser.await_exactly(BADGE, "stopping");
    assert_eq!(trail(&desk, &id), "submit stop");
}

#[test]
fn an_action_whose_answer_is_lost_is_unknown_even_after_a_reload_and_is_recorded_once() {
    let desk = Desk::new(&[]);
    let (id, relay) = (desk.start_rollout(), Relay::before(&desk.daemon.url()));
    let browser = Browser::open(&address_of(&relay.url(), &id));
    relay.mistreat("POST ", Fault::LoseAnswer);
    confirm(&browser, "Pause", "lunch");
    browser.await_text("#outbox", "outcome unknown");
    desk.await_state(&id, "paused");
    desk.post(&format!("/deployments/{id}/resume"), &json!({})).expect(202);
    desk.await_state(&id, "running");

    relay.heal();
    browser.reload();
    browser.click("#outbox button", "Send again");
    browser.await_text("#outbox", "accepted");
    assert_eq!(trail(&desk, &id), "submit pause resume");
}

#[test]
fn a_redeploy_that_is_asked_for_again_after_nginx_lost_its_answer_runs_once() {
    let desk = Desk::new(&["--simulate"]);
    let (id, relay) = (desk.submit(&fleet(1)), Relay::before(&desk.daemon.url()));
    let nginx = Nginx::before(&[relay.url()]);
    let browser = Browser::open(&address_of(&nginx.url(), &id));
    relay.mistreat("POST ", Fault::LoseAnswer);
    confirm(&browser, "Redeploy", "go back");
    browser.await_text("#outbox", "outcome unknown A proxy answers 502");
    relay.heal();
    confirm(&browser, "Redeploy", "go back");
    browser.await_text(ACTIONS, "redeploy by on-call");
    assert_eq!(desk.get("/deployments").expect(200)["items"].as_array().unwrap().len(), 2);
}

#[test]
fn a_stop_is_sent_from_the_eighth_window_on_a_running_deployment() {
    let desk = Desk::new(&[]);
    let id = desk.start_rollout();
    let browser = watching(&desk, &id);
    for _ in 1..8 {
        browser.await_text(BADGE, "running");
        browser.open_window(&address_of(&desk.daemon.url(), &id));
    }
    confirm(&browser, "Stop", "");
    browser.await_exactly(BADGE, "stopping");
}

#[test]
fn a_stop_holds_at_once_while_a_dead_daemons_lease_lasts() {
    let mut desk = Desk::new(&["--lease-seconds", "600"]);
    let id = desk.start_rollout();
    let browser = watching(&desk, &id);
    open_dialog(&browser, "Stop");
    desk.daemon.restart();
    proceed(&browser, "");
    browser.await_exactly(BADGE, "stopping");
    browser.await_exactly(BUTTONS, "Kill");
}

#[test]
fn a_pause_shows_at_once_while_a_dead_daemons_lease_lasts() {
    let mut desk = Desk::new(&["--lease-seconds", "600"]);
    let id = desk.start_rollout();
    desk.daemon.restart();
    let browser = watching(&desk, &id);
    open_dialog(&browser, "Pause");
    browser.await_text("dialog", "goes through the rest of its loop");
    proceed(&browser, "lunch");
    browser.await_exactly(BUTTONS, "Resume Stop");
    browser.await_text(NOTICES, "paused by on-call: lunch");
    assert!(desk.drover(0, &["status", &id]).contains("paused by on-call: lunch"));
    confirm(&browser, "Resume", "");
    browser.await_exactly(BUTTONS, "Pause Stop");
}

#[test]
fn the_page_works_behind_tls_http_2_and_a_charset_that_nginx_adds() {
    let desk = Desk::new(&[]);
    let (id, nginx) = (desk.start_rollout(), Nginx::elaborately_before(desk.daemon.url()));
    let browser = Browser::open(&address_of(&nginx.url(), &format!("{id}/nodes/web-3")));
    browser.await_exactly(OUTPUT, "unpacking");
    confirm(&browser, "Pause", "");
    browser.await_text("#outbox", "accepted");
    assert_eq!(browser.evaluate("performance.getEntriesByType('navigation')[0].nextHopProtocol"), "h2");
    let content_type = browser.evaluate("fetch('api/v1/me').then((it) => it.headers.get('content-type'))");
    assert_eq!(content_type, "application/json; charset=utf-8");
}

#[test]
fn with_two_daemons_on_postgresql_the_page_outlasts_one_and_tells_of_a_lost_database() {
    let mut postgres = Postgres::start();
    let database = postgres.database();
    let flags = ["--database-url", database.url(), "--lease-seconds", "2"];
    let mut desk = Desk::new(&flags);
    let id = desk.start_rollout();
    let second = serve(&desk.home, &flags);
    let nginx = Nginx::before(&[desk.daemon.url(), second.url()]);
    let browser = Browser::open(&address_of(&nginx.url(), &format!("{id}/nodes/web-3")));
    browser.await_exactly(OUTPUT, "unpacking");

    desk.daemon.crash();
    confirm(&browser, "Pause", "lunch");
    browser.await_text(NOTICES, "paused by on-call: lunch");
    postgres.crash();
    await_loss(&browser, "");
    postgres.restart();
    browser.await_exactly("#connection", "");

    desk.home.release("fixed");
    desk.home.release("breaking");
    desk.home.release("slow");
    browser.await_exactly(OUTPUT, "unpacking unpacked");
    confirm(&browser, "Resume", "");
    browser.await_text(".progress", "4 of 4 nodes ready");
    assert_eq!(browser.text(&format!("{ACTIONS} b")), "submit pause resume");
    browser.assert_no_complaints();
}
