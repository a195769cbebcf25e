//! A final report is sent once, whatever happens between the broker's confirm and the database's mark.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use drover_testkit::request::{deploy, shell, stop, uuid_of};
use drover_testkit::{Daemon, Marks, RabbitMq, Signal, Site, wait_for};
use serde_json::{Value, json};

use crate::relay::Relay;
use crate::{SHORT_LEASE, site, two_steps};

/// The method `queue.purge` of AMQP, as far as the queue's name.
const PURGE_OF_RECEIPTS: &[u8] = b"\0\x32\0\x1e\0\0\x0enaily.receipts";

fn limit_queue(site: &Site, queue: &str, length: u32) {
    let policy = json!({"max-length": length, "overflow": "reject-publish"}).to_string();
    RabbitMq::shared().administer(&site.amqp_url, &["set_policy", "full", &format!("^{queue}$"), &policy]);
}

fn lift_limit(site: &Site) {
    RabbitMq::shared().administer(&site.amqp_url, &["clear_policy", "full"]);
}

/// Its final report is its only one.
fn refused_request() -> Value {
    deploy(json!({"unknown": [shell("a", "true")]}))
}

fn refuse_marks(site: &Site) {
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
}

/// Runs a deployment whose final report reaches the controller, while the database refuses to mark it as sent.
fn send_unmarked(site: &mut Site) -> (Daemon, Value) {
    let (daemon, request) = (site.serve(&SHORT_LEASE), two_steps(&site.home));
    refuse_marks(site);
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
fn a_final_report_that_is_refused_at_first_comes_once_even_if_its_sender_dies_before_the_mark() {
    let mut site = site();
    let (mut daemon, request) = (site.serve(&SHORT_LEASE), refused_request());
    refuse_marks(&site);
    limit_queue(&site, "nailgun", 0);
    site.controller.send(&request);
    daemon.await_log("refused a report");
    lift_limit(&site);
    assert_eq!(site.controller.await_end(&request).status(), Some("error"));
    wait_for("its receipt", || {
        let queues = RabbitMq::shared().administer(&site.amqp_url, &["list_queues", "name", "messages"]);
        queues.contains("naily.receipts\t1")
    });
    daemon.restart();
    assert_settles_without_a_repeat(&mut site, &request);
}

#[test]
fn a_refused_report_is_not_lost_when_the_link_drops_before_its_receipt_is_withdrawn() {
    for is_a_stop in [false, true] {
        let (mut site, broker, has_cut) = (site(), RabbitMq::shared().port().address(), Arc::default());
        let relay = Relay::cutting_once(broker, PURGE_OF_RECEIPTS, Arc::clone(&has_cut));
        let mut serve = site.serve_command();
        serve
            .env("DROVER_AMQP_URL", site.amqp_url.replace(&broker.to_string(), &relay.address().to_string()));
        let _daemon = Daemon::start(serve, &site.home);
        limit_queue(&site, "nailgun", 0);
        let request = if is_a_stop { stop(&refused_request()) } else { refused_request() };
        site.controller.send(&request);
        wait_for("the cut", || AtomicBool::load(&has_cut, Ordering::SeqCst));
        lift_limit(&site);
        site.controller.await_end(&request);
    }
}

#[test]
fn a_report_queue_with_room_for_one_gets_each_final_report_once() {
    let site = site();
    let _daemon = site.serve_with("[queues]\nreport_queue = 'slow'\nreport_key = 'slow'");
    limit_queue(&site, "slow", 1);
    let requests = [(); 4].map(|()| refused_request());
    requests.iter().for_each(|request| site.controller.send(request));
    let count = |rows: &str| site.database.query(&format!("SELECT count(*) FROM {rows}")).concat();
    wait_for("three to be refused", || count("outbox_cursors WHERE refused") == "3");
    let take = || site.controller.take_from("slow").map(|report| uuid_of(&report).to_owned());
    let mut taken = requests.each_ref().map(|_| wait_for("a report", take));
    wait_for("all to settle", || count("deployments WHERE settled") == "4");
    let mut sent = requests.each_ref().map(uuid_of);
    taken.sort_unstable();
    sent.sort_unstable();
    assert_eq!((taken, take()), (sent.map(str::to_owned), None));
}

#[test]
fn a_queue_of_receipts_that_refuses_them_costs_one_repeat() {
    let site = site();
    let _daemon = site.serve_with("[queues]\nreport_queue = 'slow'\nreport_key = 'slow'");
    limit_queue(&site, "naily.receipts", 0);
    for copies in [2, 1] {
        let request = refused_request();
        site.controller.send(&request);
        wait_for("it to settle", || site.stored(&request, "settled").is_some_and(|settled| settled == "t"));
        assert_eq!(std::iter::from_fn(|| site.controller.take_from("slow")).count(), copies);
    }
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
