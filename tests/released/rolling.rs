//! A rolling upgrade beside the last release's own binary, which `RELEASED_DROVER` names.
#![cfg(test)]

use std::path::PathBuf;

use drover_testkit::request::{chain, deploy, shell, uuid_of};
use drover_testkit::{Daemon, Marks, Signal, Site, stays};
use serde_json::{Value, json};

const LEASE: [&str; 2] = ["--lease-seconds", "2"];

fn site_with_a_released_daemon() -> (Site, Daemon) {
    let released = PathBuf::from(std::env::var_os("RELEASED_DROVER").expect("run `make rolling-upgrade`"));
    let mut site = Site::new(released);
    site.list_local(["1", "2", "3"]);
    let mut serve = site.serve_command();
    serve.args(LEASE);
    let daemon = Daemon::start(serve, &site.home);
    site.binary = env!("CARGO_BIN_EXE_drover").into();
    (site, daemon)
}

fn three_steps(site: &Site, uid: &str) -> Value {
    let steps = ["a", "b", "c"].map(|step| shell(step, site.home.held(&format!("{step}{uid}"))));
    deploy(json!({uid: chain(uid, steps)}))
}

fn let_through(site: &mut Site, request: &Value, uid: &str) {
    let names = ["a", "b", "c"].map(|step| format!("{step}{uid}"));
    names.iter().for_each(|name| site.home.release(name));
    assert_eq!(site.controller.await_end(request).outcome(), format!("ready: {uid}=ready"));
    assert_eq!(names.map(|name| site.home.runs(&name)), [(1, 1); 3]);
}

/// A daemon that leaves the queues to the released one.
fn serve_http(site: &Site) -> Daemon {
    let mut serve = site.drover(&["serve", "--inventory", "inventory.ini"]);
    serve.args(LEASE);
    Daemon::start(serve, &site.home)
}

#[test]
fn the_released_daemon_goes_on_beside_the_new_one_and_then_hands_over() {
    let (mut site, mut released) = site_with_a_released_daemon();
    let [early, late] = ["1", "2"].map(|uid| three_steps(&site, uid));
    site.controller.send(&early);
    site.home.await_mark("a1");
    let new = serve_http(&site);
    site.controller.send(&late);
    site.home.await_mark("a2");
    site.ask(&new, &["pause", uuid_of(&early)]);
    site.await_state(&early, "paused");
    site.ask(&new, &["resume", uuid_of(&early)]);
    let_through(&mut site, &early, "1");

    let _successor = site.serve(&LEASE);
    released.signal(Signal::TERM);
    let_through(&mut site, &late, "2");
}

#[test]
fn the_released_daemon_takes_nothing_that_the_new_one_has_written() {
    let (mut site, mut released) = site_with_a_released_daemon();
    let continued = three_steps(&site, "1");
    site.controller.send(&continued);
    site.home.await_mark("a1");
    released.signal(Signal::STOP);
    let mut new = site.serve(&LEASE);
    site.home.release("a1");
    site.home.await_mark("b1");
    let fresh = three_steps(&site, "2");
    site.home.write("fresh.json", fresh.to_string());
    site.ask(&new, &["submit", "fresh.json"]);
    site.home.await_mark("a2");

    new.signal(Signal::TERM);
    new.await_exit();
    let epochs = || site.database.query("SELECT epoch FROM deployments ORDER BY arrival");
    let before = epochs();
    released.signal(Signal::CONT);
    ["b1", "a2"].into_iter().for_each(|name| site.home.finish(name));
    let own = deploy(json!({"3": [shell("a", "sleep 5")]}));
    site.controller.send(&own);
    site.await_state(&own, "ready");
    stays("it adopts neither", || epochs()[..2] == before);
    assert_eq!((site.home.count("c1"), site.home.count("b2")), (0, 0));

    new.restart();
    let_through(&mut site, &continued, "1");
    ["b2", "c2"].into_iter().for_each(|name| site.home.release(name));
    site.await_state(&fresh, "ready");
}

#[test]
fn the_released_daemon_runs_no_simulation_for_real() {
    let (site, _released) = site_with_a_released_daemon();
    let mut serve = site.drover(&["serve", "--simulate", "--task-seconds", "600"]);
    serve.args(LEASE);
    let (mut rehearser, rehearsal) = (Daemon::start(serve, &site.home), three_steps(&site, "1"));
    site.home.write("rehearsal.json", rehearsal.to_string());
    site.ask(&rehearser, &["submit", "rehearsal.json"]);
    site.await_state(&rehearsal, "running");
    rehearser.signal(Signal::TERM);
    rehearser.await_exit();
    stays("nobody adopts it", || {
        site.stored(&rehearsal, "epoch").unwrap() == "1" && site.home.count("a1") == 0
    });
}
