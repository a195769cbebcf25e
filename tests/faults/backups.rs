//! Databases that are behind their nodes, and copies of a database's file.

use drover_testkit::request::{chain, deploy, shell, uuid_of};
use drover_testkit::{Daemon, Marks, Signal, Site, wait_for};
use serde_json::{Value, json};

use crate::{SHORT_LEASE, await_set_aside, site};

const STEPS: [&str; 3] = ["a", "b", "c"];

/// Backs the database up while step `a` runs on three nodes, and lets `passing` go on to step `c`.
fn roll_on_after_a_backup(site: &Site, passing: &[&str]) -> (Value, String) {
    let steps = |uid| chain(uid, STEPS.map(|step| shell(step, site.home.held(&format!("{step}{uid}")))));
    let request = deploy(json!({"1": steps("1"), "2": steps("2"), "3": steps("3")}));
    site.controller.send(&request);
    ["a1", "a2", "a3"].into_iter().for_each(|name| site.home.await_mark(name));
    let backup = site.database.dump();
    for uid in passing {
        ["a", "b"].into_iter().for_each(|step| site.home.release(&format!("{step}{uid}")));
        site.home.await_mark(&format!("c{uid}"));
    }
    (request, backup)
}

#[test]
fn a_restored_backup_starts_nothing_and_can_only_be_abandoned() {
    let site = site();
    let mut daemon = site.serve(&SHORT_LEASE);
    let (request, backup) = roll_on_after_a_backup(&site, &["3", "2"]);
    daemon.crash();
    site.home.finish("a1");
    site.database.restore(&backup);
    daemon.restart();

    assert!(await_set_aside(&site, &request).contains("backup"));
    let refused = site.try_ask(&daemon, &["resume", uuid_of(&request)]);
    assert!(
        refused.status.code() == Some(4)
            && String::from_utf8_lossy(&refused.stderr).contains("could repeat tasks")
    );
    site.ask(&daemon, &["abandon", uuid_of(&request)]);
    assert_eq!(site.database.query("SELECT DISTINCT state FROM nodes"), ["error"]);
    wait_for("its commands to be put down", || site.database.query("SELECT count(*) FROM claims") == ["0"]);
    assert_eq!(
        ["b1", "b2", "b3", "c2", "c3"].map(|name| site.home.runs(name)),
        [(0, 0), (1, 1), (1, 1), (1, 0), (1, 0)]
    );
}

#[test]
fn a_backup_that_its_nodes_have_not_outrun_goes_on() {
    let site = site();
    let mut daemon = site.serve(&SHORT_LEASE);
    let (request, backup) = roll_on_after_a_backup(&site, &[]);
    daemon.crash();
    site.database.restore(&backup);
    daemon.restart();
    let names = Vec::from_iter(STEPS.iter().flat_map(|step| (1..=3).map(move |uid| format!("{step}{uid}"))));
    names.iter().for_each(|name| site.home.release(name));
    site.await_state(&request, "ready");
    assert!(names.iter().all(|name| site.home.runs(name) == (1, 1)));
}

#[test]
fn a_database_that_forgets_commits_under_a_running_daemon_starts_nothing() {
    let site = site();
    let _daemon = site.serve(&[]);
    let (request, _) = roll_on_after_a_backup(&site, &["1"]);
    site.database.query(
        "DELETE FROM journal WHERE position = (SELECT max(position) FROM journal); UPDATE deployments SET position = position - 1",
    );
    site.home.release("a2");
    assert!(await_set_aside(&site, &request).contains("lost commits"));
    assert_eq!((site.home.count("b2"), site.home.runs("c1")), (0, (1, 0)));
}

#[test]
fn after_a_clean_end_the_sqlite_file_alone_holds_everything() {
    let mut site = site().on_sqlite();
    let copied = |site: &Site, name: &str| {
        std::fs::copy(site.home.join("drover.db"), site.home.join(name)).unwrap();
        let mut serve = site.drover(&["serve"]);
        serve.env("DROVER_DATABASE_URL", format!("sqlite:{name}"));
        site.read(&Daemon::start(serve, &site.home), &["list"]).as_array().unwrap().len()
    };
    let (mut daemon, request) = (site.serve(&[]), deploy(json!({"1": [shell("a", "true")]})));
    site.controller.deploy(&request);
    daemon.signal(Signal::TERM);
    assert!(daemon.await_exit().success());
    assert_eq!(copied(&site, "served.db"), 1);

    site.home.write("request.json", request.to_string());
    assert!(site.drover(&["run", "request.json", "-i", "inventory.ini"]).output().unwrap().status.success());
    assert_eq!(copied(&site, "run.db"), 2);
}
