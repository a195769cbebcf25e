//! A final report is sent once, whatever happens between the broker's confirm and the database's mark.

use drover_testkit::request::{deploy, shell};
use drover_testkit::{Daemon, Marks, RabbitMq, Signal, Site, wait_for};
use serde_json::{Value, json};

use crate::{SHORT_LEASE, site, two_steps};

/// Runs a deployment whose final report reaches the controller, while the database refuses to mark it as sent.
fn send_unmarked(site: &mut Site) -> (Daemon, Value) {
    let (daemon, request) = (site.serve(&SHORT_LEASE), two_steps(&site.home));
    site.database.query(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             IF EXISTS (SELECT 1 FROM outbox WHERE kind = 'final' AND number <= NEW.sent_through) THEN
                 PERFORM pg_sleep(1);
                 RAISE 'not now' USING ERRCODE = '40001';
             END IF;
             RETURN NEW;
         END $$;
         CREATE TRIGGER refuse BEFORE UPDATE ON outbox_cursors FOR EACH ROW EXECUTE FUNCTION refuse()",
    );
    site.controller.send(&request);
    site.home.release("first");
    assert_eq!(site.controller.await_end(&request).outcome(), "ready: 1=ready");
    (daemon, request)
}

/// Reports arrive in order, so a repeat would have come by the end of a later deployment.
fn assert_settles_without_a_repeat(site: &mut Site, request: &Value) {
    site.database.query("DROP TRIGGER IF EXISTS refuse ON outbox_cursors");
    wait_for("it to settle", || site.stored(request, "settled").unwrap() == "t");
    site.controller.deploy(&deploy(json!({"2": [shell("a", "true")]})));
    assert_eq!(site.controller.transcript(request).repeats, 0);
}

#[test]
fn a_daemon_that_is_killed_before_the_mark_has_no_final_report_repeated() {
    let mut site = site();
    let (mut daemon, request) = send_unmarked(&mut site);
    daemon.restart();
    assert_settles_without_a_repeat(&mut site, &request);
}

#[test]
fn a_daemon_that_freezes_before_the_mark_has_no_final_report_repeated() {
    let mut site = site();
    let (mut frozen, request) = send_unmarked(&mut site);
    frozen.signal(Signal::STOP);
    let _successor = site.serve(&SHORT_LEASE);
    assert_settles_without_a_repeat(&mut site, &request);
    frozen.signal(Signal::CONT);
    frozen.await_ready();
    assert_settles_without_a_repeat(&mut site, &request);
}

#[test]
fn a_final_report_that_the_broker_rejects_is_not_taken_for_sent() {
    let mut site = site();
    let mut daemon = site.serve(&[]);
    let administer = |arguments: &[&str]| RabbitMq::shared().administer(&site.amqp_url, arguments);
    administer(&["set_policy", "full", "^nailgun$", r#"{"max-length": 0, "overflow": "reject-publish"}"#]);
    let refused = deploy(json!({"unknown": [shell("a", "true")]}));
    site.controller.send(&refused);
    daemon.await_log("(final reports) is down");
    administer(&["clear_policy", "full"]);
    assert_eq!(site.controller.await_end(&refused).status(), Some("error"));
    assert_settles_without_a_repeat(&mut site, &refused);
}

#[test]
fn the_documented_permissions_suffice_and_narrower_ones_are_named() {
    let mut site = site();
    let permit = |names| {
        RabbitMq::shared().administer(&site.amqp_url, &["set_permissions", "drover", names, names, names])
    };
    permit("^(naily|naily_service|nailgun)$");
    let mut daemon = Daemon::spawn(site.serve_command(), &site.home);
    daemon.await_unready("naily.receipts");

    let page = include_str!("../../docs/guides/installation.md");
    permit(page.lines().find(|line| line.contains("names='")).unwrap().split('\'').nth(1).unwrap());
    daemon.await_ready();
    assert_eq!(site.controller.deploy(&deploy(json!({"1": [shell("a", "true")]}))).status(), Some("ready"));
}
