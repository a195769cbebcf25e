//! Deployments that cannot be run, and databases that cannot be written.

use drover_testkit::request::{after, chain, deploy, shell, uuid_of};
use drover_testkit::{Daemon, Marks, Site, stays, wait_for};
use serde_json::{Value, json};

use crate::{SHORT_LEASE, assert_both_ran_once, await_set_aside, site, two_steps};

/// Node 1 runs `first`, node 2 waits for it, and node 3 is ready. Then the daemon meets `damage`.
fn damaged(site: &mut Site, damage: &str) -> (Daemon, Value) {
    let mut daemon = site.serve(&SHORT_LEASE);
    let mut request = two_steps(&site.home);
    request["args"]["tasks_graph"]["2"] = json!([after("1", "second", shell("later", "true"))]);
    request["args"]["tasks_graph"]["3"] = chain("3", [shell("quick", "true")]).into();
    site.controller.send(&request);
    site.home.await_mark("first");
    site.controller.await_task(&request, "3", "quick", "ready");
    daemon.crash();
    site.database.query(damage);
    daemon.restart();
    (daemon, request)
}

#[test]
fn a_deployment_with_a_damaged_journal_is_set_aside_and_abandoned_truthfully() {
    let mut site = site();
    let (daemon, request) = damaged(&mut site, r"UPDATE journal SET body = '\x00ff00ff'");
    let name = uuid_of(&request);
    assert!(await_set_aside(&site, &request).contains("damaged"));
    assert!(site.ask(&daemon, &["why", name, "2"]).contains("set aside"));
    assert!(site.ask(&daemon, &["tasks", name, "3"]).contains("quick"));
    assert!(daemon.get("/metrics", &site.token()).contains("drover_set_aside_deployments 1"));
    let (stop, next) = (site.controller.stop(&request), deploy(json!({"1": [shell("a", "true")]})));
    site.controller.send(&next);
    wait_for("the next to say why it waits", || {
        site.stored(&next, "waiting_reason").is_some_and(|it| it.contains("set aside"))
    });

    site.ask(&daemon, &["abandon", name, "--server", &daemon.url(), "--reason", "beyond repair"]);
    let transcript = site.controller.await_end(&request);
    assert_eq!(transcript.outcome(), "error: 1=error 2=stopped 3=ready");
    assert!(transcript.error().contains("beyond repair") && transcript.error().contains("damaged"));
    assert_eq!(site.controller.await_end(&stop).status(), Some("ready"));
    assert_eq!(site.controller.await_end(&next).outcome(), "ready: 1=ready");
    site.home.release("first");
    stays("the abandoned command is dead", || site.home.runs("first") == (1, 0));
    assert_eq!(site.try_ask(&daemon, &["retry", name]).status.code(), Some(4));
}

#[test]
fn without_its_plan_a_busy_node_is_held_until_an_operator_releases_it() {
    let mut site = site();
    let (daemon, request) = damaged(&mut site, r"UPDATE plans SET body = '\x00'");
    await_set_aside(&site, &request);
    site.ask(&daemon, &["abandon", uuid_of(&request)]);
    assert_eq!(site.controller.await_end(&request).status(), Some("error"));
    assert_eq!(site.database.query("SELECT uid FROM claims"), ["1"]);
    site.ask(&daemon, &["release", "1"]);
}

#[test]
fn a_deployment_that_is_mended_and_resumed_goes_on() {
    let mut site = site();
    let (daemon, request) = damaged(
        &mut site,
        "CREATE TABLE kept AS SELECT * FROM journal; DELETE FROM journal WHERE position = 1",
    );
    assert!(await_set_aside(&site, &request).contains("lacks commit 1"));
    site.database.query("INSERT INTO journal SELECT * FROM kept WHERE position = 1");
    site.ask(&daemon, &["resume", uuid_of(&request)]);
    site.home.release("first");
    assert_eq!(site.controller.await_end(&request).outcome(), "ready: 1=ready 2=ready 3=ready");
    assert_both_ran_once(&site.home);
}

#[test]
fn every_kind_of_damage_sets_a_deployment_aside() {
    for (damage, cause) in [
        ("UPDATE journal SET format = 99", "needs a newer drover"),
        ("UPDATE deployments SET position = position + 1", "lacks commit"),
        ("UPDATE deployments SET commands = 1", "command"),
        ("INSERT INTO outbox SELECT id, 1e9, 'odd', 0, 0, '', 0 FROM deployments", "odd"),
    ] {
        let mut site = site();
        let (_daemon, request) = damaged(&mut site, damage);
        let found = await_set_aside(&site, &request);
        assert!(found.contains(cause), "{damage}: {found}");
    }
}

#[test]
fn a_deployment_that_can_be_run_is_abandoned_only_by_force_and_only_without_an_owner() {
    let mut site = site();
    let (mut daemon, request) = (site.serve(&SHORT_LEASE), two_steps(&site.home));
    site.controller.send(&request);
    site.home.await_mark("first");
    let abandon = |flags: &[&str]| {
        site.drover(&["abandon", uuid_of(&request)]).args(flags).output().unwrap().status.success()
    };
    assert!(!abandon(&[]) && !abandon(&["--force"]) && !abandon(&["--server", &daemon.url()]));
    daemon.crash();
    wait_for("the lease to run out", || abandon(&["--force"]));
    daemon.restart();
    assert_eq!(site.controller.await_end(&request).outcome(), "error: 1=error");
}

#[test]
fn a_database_that_cannot_be_written_fails_readiness_until_it_can() {
    let mut site = site();
    let (mut daemon, request) = (site.serve(&[]), two_steps(&site.home));
    site.controller.send(&request);
    site.home.await_mark("first");
    let set_read_only = |value| {
        let name = site.database.query("SELECT current_database()").remove(0);
        site.database.query(&format!(
            "SET transaction_read_only = off; ALTER DATABASE {name} SET default_transaction_read_only = {value}"
        ));
        site.database.query("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()");
    };
    set_read_only("on");
    site.home.finish("first");
    daemon.await_unready("cannot be written");
    assert!(daemon.get("/metrics", &site.token()).contains("drover_database_writable 0"));
    assert_eq!(site.home.count("second"), 0);

    set_read_only("off");
    assert_eq!(site.controller.await_end(&request).outcome(), "ready: 1=ready");
    assert_both_ran_once(&site.home);
    daemon.await_ready();
    // The second cut of the connections is an outage of its own if a commit gets through just before it.
    let warnings = daemon.log().matches("a commit failed").count();
    assert!((1..=2).contains(&warnings), "{warnings} warnings, and not one for each outage");
}
