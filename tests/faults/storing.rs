//! A request is stored for good, or answered, or left in its queue.

use drover_testkit::request::{deploy, shell};
use drover_testkit::{Daemon, Marks, Postgres, Queue, RabbitMq, Site, wait_for};
use serde_json::{Value, json};

use crate::{site, site_on};

fn marking(site: &Site, mark: &str) -> Value {
    deploy(json!({"1": [shell("a", site.home.mark(mark))]}))
}

fn parked(site: &Site) -> String {
    site.database.query("SELECT count(*) FROM parked").concat()
}

/// Makes the database raise `code` at each new deployment that is not a refusal.
fn refuse_deployments(site: &Site, code: &str) {
    site.database.query(&format!(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
             $$ BEGIN RAISE 'not this one' USING ERRCODE = '{code}'; END $$;
         CREATE TRIGGER refuse BEFORE INSERT ON deployments FOR EACH ROW WHEN (NEW.refusal IS NULL)
             EXECUTE FUNCTION refuse()"
    ));
}

#[test]
fn a_server_that_commits_asynchronously_loses_no_accepted_request_in_a_crash() {
    for is_off_at_the_start in [true, false] {
        let mut postgres = Postgres::start();
        let site = site_on(&postgres, RabbitMq::shared());
        let turn_off = || {
            site.database.query("ALTER SYSTEM SET wal_writer_delay = '10s'");
            site.database.query("ALTER SYSTEM SET synchronous_commit = off");
            site.database.query("SELECT pg_reload_conf()");
            wait_for("the reload", || site.database.query("SHOW synchronous_commit") == ["off"]);
        };
        is_off_at_the_start.then(turn_off);
        let mut daemon = site.serve(&["--simulate"]);
        (!is_off_at_the_start).then(turn_off);
        site.database.query("CHECKPOINT");
        let request = marking(&site, "a");
        site.home.write("request.json", request.to_string());
        site.ask(&daemon, &["submit", "request.json"]);
        postgres.crash();
        daemon.crash();
        postgres.restart();
        assert!(site.stored(&request, "id").is_some());
    }
}

#[test]
fn without_its_key_a_daemon_is_not_ready_leaves_requests_in_the_queue_and_still_takes_stops() {
    let mut site = site();
    let mut serve = site.serve_command();
    serve.env("DROVER_SECRETS_KEY_FILE", "keys");
    let mut daemon = Daemon::spawn(serve, &site.home);
    assert!(site.drover(&["key", "new", "kept"]).status().unwrap().success());
    for mark in ["first", "later"] {
        let request = marking(&site, mark);
        site.controller.send(&request);
        site.controller.send_bytes(Queue::Requests, b"unreadable, with a password", false);
        daemon.await_unready("keys, is missing");
        wait_for("both to be in the queue", || site.controller.backlog(Queue::Requests) == 2);
        daemon.await_log("database is up");
        wait_for("stops to count", || site.database.query("SELECT name FROM milestones").len() == 1);
        let stop = site.controller.stop(&marking(&site, "unknown"));
        site.controller.await_end(&stop);

        let before = parked(&site);
        site.home.write("keys", site.home.read("kept"));
        assert_eq!(site.controller.await_end(&request).outcome(), "ready: 1=ready");
        wait_for("the other to be parked", || parked(&site) != before);
        daemon.await_ready();
        std::fs::remove_file(site.home.join("keys")).unwrap();
        daemon.await_unready("none is taken");
    }
    assert_eq!(site.database.query("SELECT position('password' IN body) FROM parked"), ["0", "0"]);
}

#[test]
fn a_request_waits_for_the_repair_of_a_database_that_refuses_it() {
    let mut site = site();
    let (mut daemon, request) = (site.serve(&[]), marking(&site, "a"));
    refuse_deployments(&site, "P0001");
    site.controller.send(&request);
    daemon.await_unready("not this one");
    site.database.query("DROP TRIGGER refuse ON deployments");
    assert_eq!(site.controller.await_end(&request).outcome(), "ready: 1=ready");
    daemon.await_ready();
    assert_eq!(parked(&site), "0");
}

#[test]
fn a_request_that_the_database_can_never_hold_is_answered() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    refuse_deployments(&site, "54000");
    let answer = site.controller.deploy(&marking(&site, "a"));
    assert!(answer.error().contains("cannot be stored"), "{answer:?}");
    assert_eq!((site.home.count("a"), parked(&site).as_str()), (0, "0"));
}
