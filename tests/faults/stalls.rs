//! A log that nobody reads, a clock that jumps, and a message that no daemon survives.

use std::path::PathBuf;

use drover_testkit::request::{chain, deploy, shell};
use drover_testkit::{Daemon, Marks, Site, stays, wait_for};
use serde_json::json;

use crate::{DROVER, SHORT_LEASE, site};

#[test]
fn a_log_that_nobody_reads_stalls_nothing() {
    let mut site = site();
    let fifo = site.home.join("log");
    assert!(site.home.command("mkfifo").arg(&fifo).status().unwrap().success());
    let _unread = std::fs::File::options().read(true).write(true).open(&fifo).unwrap();
    let (serve, mut logged) = (site.serve_command(), site.home.command("sh"));
    logged.args(["-c", "exec \"$@\" 2> log", "sh", DROVER]).args(serve.get_args());
    logged.envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let _daemon = Daemon::start(logged, &site.home);
    let filled =
        site.home.command("dd").args(["if=/dev/zero", "of=log", "bs=1", "oflag=nonblock"]).output().unwrap();
    assert!(!filled.status.success(), "it writes until the pipe is full");
    let request = deploy(json!({"1": chain("1", [shell("a", "true"), shell("b", "true")])}));
    assert_eq!(site.controller.deploy(&request).outcome(), "ready: 1=ready");
}

/// A daemon on SQLite whose wall clock is off by what the file `offset` says.
fn serve_with_a_false_clock(site: &Site) -> Daemon {
    let folders = std::fs::read_dir("/usr/lib").unwrap().map(|entry| entry.unwrap().path());
    let library: PathBuf = folders
        .map(|folder| folder.join("faketime/libfaketimeMT.so.1"))
        .find(|path| path.exists())
        .expect("the package libfaketime");
    let mut serve = site.serve_command();
    serve
        .args(SHORT_LEASE)
        .env("LD_PRELOAD", library)
        .env("FAKETIME_TIMESTAMP_FILE", site.home.write("offset", "+0"));
    serve.envs(["FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT"].map(|name| (name, "1")));
    Daemon::start(serve, &site.home)
}

#[test]
fn a_clock_that_is_set_back_stops_no_timeout_and_delays_no_takeover() {
    let mut site = site().on_sqlite();
    let mut daemon = serve_with_a_false_clock(&site);
    let mut late = shell("late", "sleep 600");
    late["parameters"]["timeout"] = 2.into();
    let [first, second] = ["first", "second"].map(|name| shell(name, site.home.held(name)));
    let request = deploy(json!({"1": chain("1", [first, late.clone()]), "2": chain("2", [second, late])}));
    site.controller.send(&request);
    ["first", "second"].iter().for_each(|name| site.home.await_mark(name));
    site.home.write("offset", "-1h");
    site.home.release("first");
    site.controller.await_task(&request, "1", "late", "error");

    site.home.write("offset", "+0");
    stays("the other task runs", || site.home.runs("second") == (1, 0));
    daemon.crash();
    site.home.write("offset", "-2h");
    daemon.restart();
    site.home.release("second");
    assert_eq!(site.controller.await_end(&request).status(), Some("error"));
}

#[test]
fn a_clock_that_jumps_ahead_cuts_no_task_short() {
    let mut site = site().on_sqlite();
    let _daemon = serve_with_a_false_clock(&site);
    let mut held = shell("held", site.home.held("held"));
    held["parameters"]["timeout"] = 600.into();
    let request = deploy(json!({"1": [held]}));
    site.controller.send(&request);
    site.home.await_mark("held");
    site.home.write("offset", "+1h");
    let other = deploy(json!({"2": [shell("other", "true")]}));
    assert_eq!(site.controller.deploy(&other).outcome(), "ready: 2=ready");
    site.home.release("held");
    assert_eq!(site.controller.await_end(&request).outcome(), "ready: 1=ready");
}

#[test]
fn a_message_is_parked_once_three_daemons_have_died_over_it() {
    let mut site = site();
    let mut daemon = site.serve(&SHORT_LEASE);
    // This keeps each daemon at the message until it is killed.
    site.database.query(
        "CREATE SEQUENCE tries;
         CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
             $$ BEGIN PERFORM nextval('tries'); RAISE disk_full; END $$;
         CREATE TRIGGER refusal BEFORE INSERT ON deployments FOR EACH ROW EXECUTE FUNCTION refuse()",
    );
    site.controller.send(&deploy(json!({"1": [shell("a", site.home.mark("a"))]})));
    wait_for("the first delivery", || site.database.query("SELECT is_called FROM tries") == ["t"]);
    for noted in ["1", "2"] {
        daemon.restart();
        wait_for("the next delivery", || site.database.query("SELECT count(*) FROM redeliveries") == [noted]);
    }
    assert_eq!(site.database.query("SELECT count(*) FROM parked"), ["0"]);
    daemon.restart();
    let cause = wait_for("it to be parked", || site.database.query("SELECT cause FROM parked").pop());
    assert!(cause.contains("3 daemons in a row"), "{cause}");
    site.database.query("DROP TRIGGER refusal ON deployments");
    assert_eq!(
        site.controller.deploy(&deploy(json!({"1": [shell("b", "true")]}))).outcome(),
        "ready: 1=ready"
    );
    assert_eq!(site.home.count("a"), 0);
}

#[test]
fn the_api_is_unavailable_until_its_tables_exist() {
    let site = site();
    // A table of that name keeps the migrations waiting for as long as its transaction is open.
    let mut blocker = site.home.command("psql");
    blocker.args([site.database.url(), "-c", "BEGIN; CREATE TABLE owners (); SELECT pg_sleep(600)"]);
    let _blocker = drover_testkit::Process::spawn(blocker, site.home.join("psql.log"));
    let sleepers =
        "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()";
    let pid = wait_for("the table", || site.database.query(sleepers).pop());
    let mut daemon = Daemon::spawn(site.serve_command(), &site.home);
    daemon.await_unready("database");
    let complaint = String::from_utf8(site.try_ask(&daemon, &["list"]).stderr).unwrap();
    assert!(complaint.contains("the database is unavailable"), "{complaint}");
    site.database.query(&format!("SELECT pg_terminate_backend({pid})"));
    daemon.await_ready();
    site.ask(&daemon, &["list"]);
}
