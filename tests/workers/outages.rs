//! A zone whose workers go away at a chosen moment.

use drover_testkit::request::{chain, deploy, shell, uuid_of};
use drover_testkit::{Daemon, Host, Marks, Signal, Site, stays, wait_for};
use serde_json::{Value, json};

use crate::{list_local_in_eu, serve, site};

fn await_hold(site: &Site, daemon: &Daemon, request: &Value) {
    wait_for("the hold", || {
        site.ask(daemon, &["status", uuid_of(request)]).contains("zone eu has no worker")
    });
}

fn count(site: &Site, rows: &str) -> String {
    site.database.query(&format!("SELECT count(*) FROM {rows}")).concat()
}

#[test]
fn a_start_that_reaches_its_worker_after_another_has_run_it_and_the_node_has_rebooted_runs_nothing() {
    let (mut site, host) = (site(), Host::start());
    site.list([host.inventory_line("1") + " drover_zone=eu"]);
    let (daemon, mut late) =
        (site.serve(&["--config", "drover.toml", "--lease-seconds", "8"]), site.worker("eu", "late", &[]));
    let tasks = [("first", host.held("first")), ("once", host.held("once")), ("last", host.mark("last"))];
    let request = deploy(json!({"1": chain("1", tasks.map(|(name, command)| shell(name, command)))}));
    let order = |site: &Site, word| site.ask(&daemon, &[word, uuid_of(&request)]);
    let finish_and_pause = |site: &mut Site, task| {
        host.await_mark(task);
        order(site, "pause");
        site.await_state(&request, "paused");
        host.release(task);
        site.controller.await_task(&request, "1", task, "ready");
    };
    site.controller.send(&request);
    finish_and_pause(&mut site, "first");

    late.signal(Signal::STOP);
    order(&site, "resume");
    site.controller.await_task(&request, "1", "once", "running");
    assert_eq!(host.count("once"), 0);
    let mut other = site.worker("eu", "other", &[]);
    finish_and_pause(&mut site, "once");
    other.signal(Signal::TERM);
    site.await_workers(&daemon, 0);
    host.reboot();
    late.signal(Signal::CONT);
    order(&site, "resume");

    assert_eq!(site.controller.await_end(&request).outcome(), "ready: 1=ready");
    assert_eq!((host.runs("once"), host.count("last")), ((1, 1), 1));
}

#[test]
fn a_stop_needs_no_worker_for_what_has_not_begun() {
    let mut site = site();
    list_local_in_eu(&site, ["1"]);
    site.home.write("site.yml", "- {hosts: all, gather_facts: false, tasks: [command: 'true']}");
    let daemon = serve(&site);
    let request = deploy(json!({"1": [shell("a", "true")]}));
    site.controller.send(&request);
    site.await_state(&request, "running");
    await_hold(&site, &daemon, &request);
    site.ask(&daemon, &["stop", uuid_of(&request)]);
    assert_eq!(site.controller.await_end(&request).outcome(), "error: 1=stopped");

    let id = site.ask(&daemon, &["submit", "site.yml"]);
    wait_for("the hold", || site.ask(&daemon, &["status", &id]).contains("zone eu has no worker"));
    site.ask(&daemon, &["stop", &id]);
    assert_eq!(site.await_status(&daemon, &id, "error")["nodes"]["stopped"], 1);
    assert_eq!(count(&site, "strays"), "0");
}

#[test]
fn a_kill_that_no_worker_confirms_holds_the_node_until_one_does() {
    let mut site = site();
    list_local_in_eu(&site, ["1"]);
    let (daemon, mut worker) = (serve(&site), site.worker("eu", "one", &[]));
    let request = deploy(json!({"1": [shell("a", site.home.held("gate"))]}));
    site.controller.send(&request);
    site.home.await_mark("gate");
    worker.signal(Signal::KILL);
    await_hold(&site, &daemon, &request);
    site.ask(&daemon, &["stop", "--kill", uuid_of(&request)]);
    assert_eq!(site.controller.await_end(&request).outcome(), "error: 1=error");
    assert_eq!([count(&site, "strays"), count(&site, "claims")], ["1", "1"]);

    worker.restart();
    wait_for("the node to be free", || count(&site, "claims") == "0");
    site.home.release("gate");
    stays("the command is dead", || site.home.runs("gate") == (1, 0));
}

#[test]
fn a_task_that_has_ended_in_time_passes_however_late_a_worker_collects_it() {
    let mut site = site();
    list_local_in_eu(&site, ["1"]);
    let (daemon, mut worker) = (serve(&site), site.worker("eu", "one", &[]));
    let mut task = shell("a", site.home.held("gate"));
    task["parameters"]["timeout"] = 15.into();
    let request = deploy(json!({"1": chain("1", [task, shell("b", site.home.mark("next"))])}));
    site.controller.send(&request);
    site.home.await_mark("gate");
    worker.signal(Signal::TERM);
    assert!(worker.await_exit().success());
    site.home.finish("gate");
    await_hold(&site, &daemon, &request);
    wait_for("its time to have run out", || {
        count(&site, "journal HAVING max(decided_at) < (SELECT now FROM clock) - 15000000")
            .parse::<u32>()
            .is_ok()
    });

    worker.restart();
    assert_eq!(site.controller.await_end(&request).outcome(), "ready: 1=ready");
    assert_eq!((site.home.runs("gate"), site.home.count("next")), ((1, 1), 1));
}
