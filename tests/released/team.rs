//! Encrypted databases with holds, broken hosts, a plugin at work and unsent notifications. `record_team.rs` made them.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use drover_testkit::{Daemon, Marks, Port, Site, wait_for};
use serde_json::{Value, json};

use crate::databases::{assert_contains, assert_tells_the_same, unpack};
use crate::files::{TEAM_NODES, serve_team};
use crate::{DROVER, releases};

/// The first release had none of this.
fn records(kind: &str) -> Vec<PathBuf> {
    let later = releases().into_iter().filter(|release| !release.ends_with("a0aa77d"));
    let records = Vec::from_iter(later.map(|release| release.join(kind)));
    assert!(!records.is_empty());
    records
}

#[test]
fn a_released_encrypted_postgresql_database_keeps_its_holds_and_goes_on() {
    records("team-postgres").iter().for_each(|record| go_on(&Site::new(DROVER), record));
}

#[test]
fn a_released_encrypted_sqlite_database_keeps_its_holds_and_goes_on() {
    records("team-sqlite").iter().for_each(|record| go_on(&Site::new(DROVER).on_sqlite(), record));
}

fn go_on(site: &Site, record: &Path) {
    site.list_local(TEAM_NODES);
    let (stories, receiver) = (unpack(site, record), Port::reserve());
    let listener = TcpListener::bind(receiver.address()).unwrap();
    let daemon = serve_team(site, &receiver);
    let id = |name: &str| stories[name].as_str().unwrap();

    assert_eq!(
        notifications_of(&listener, id("broken"), 2),
        ["deployment.started", "deployment.error"],
        "unsent notifications arrive, in order"
    );
    assert_tells_the_same(site, &daemon, &stories);
    assert_contains(
        &site.read(&daemon, &["guards"]),
        &without_what_is_not_stored(&stories["guards"]),
        "guards",
    );
    assert_contains(&site.read(&daemon, &["fleet", "w1"]), &stories["fleet"], "fleet");

    site.await_status(&daemon, id("talking"), "ready");
    assert_eq!(site.home.read("talked"), "one two three\n");
    assert_eq!(["one", "two", "three"].map(|step| site.home.count(&format!("step-{step}"))), [0, 0, 1]);

    the_grown_program_goes_on(site, &daemon, id("grown"));

    site.ask(&daemon, &["resume", id("undoable")]);
    site.await_status(&daemon, id("undoable"), "error");
    site.home.await_mark("undone-u1");

    site.home.write("mended", "");
    for (action, deployment) in [
        (["approve", "unapproved"], "unapproved"),
        (["thaw", "ice"], id("retry")),
        (["release", "w1"], id("crowded_out")),
    ] {
        assert_eq!(site.read(&daemon, &["status", deployment])["ended_at"], json!(null));
        site.ask(&daemon, &action);
        site.await_status(&daemon, deployment, "ready");
    }
    assert_eq!(site.home.read("ended-r1"), "kept-r1\n");
    let marks = ["approved", "began-r1", "restarted-r1", "began-w2", "began-s1"];
    assert_eq!(marks.map(|name| site.home.count(name)), [1, 0, 1, 1, 0]);

    site.ask(&daemon, &["stop", id("scheduled")]);
    site.await_status(&daemon, id("scheduled"), "error");
    site.await_status(&daemon, &site.ask(&daemon, &["redeploy", id("broken")]), "ready");
    assert_eq!(site.home.read("ended-w1"), "kept-w1\n");
}

/// Each release words a wait for room in its own way, and a deployment that is taken up asks for room anew.
fn without_what_is_not_stored(guards: &Value) -> Value {
    let mut guards = guards.clone();
    let lists =
        guards.as_array_mut().unwrap().iter_mut().map(|guard| guard["waiting"].as_array_mut().unwrap());
    for waiter in lists.flatten() {
        waiter["hold"].as_object_mut().unwrap().remove("reason");
        waiter.as_object_mut().unwrap().remove("since");
    }
    guards
}

/// Its canary, k1, has passed.
fn the_grown_program_goes_on(site: &Site, daemon: &Daemon, id: &str) {
    for hold in ["operator", "canary-1"] {
        site.ask(daemon, &["resume", id, "--hold", hold]);
    }
    site.await_status(daemon, id, "ready");
    let pages = ["front-k1", "front-k2", "back-k2", "back-k3"].map(|name| site.home.read(name));
    assert_eq!(pages, ["", "page front dark-k2\n", "page back dark-k2\n", "page back added\n"]);
    assert_eq!(["k1", "k2", "k3"].map(|host| site.home.count(&format!("reloaded-{host}"))), [0, 1, 1]);
    assert_eq!(site.home.read("secrets-k3"), "a secret token a value from vault\n");
    assert!(!site.ask(daemon, &["show", id]).contains("a secret token"));
}

/// Takes notifications until `count` have come for this deployment, and gives their types.
fn notifications_of(listener: &TcpListener, deployment: &str, count: usize) -> Vec<Value> {
    listener.set_nonblocking(true).unwrap();
    let receive = || {
        let (mut stream, _) = wait_for("a notification", || listener.accept().ok());
        let mut reader = BufReader::new(&stream);
        let headers = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty());
        let length = headers.filter_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).last();
        let body: Value = serde_json::from_reader(reader.take(length.unwrap())).unwrap();
        write!(stream, "HTTP/1.1 204 Taken\r\nconnection: close\r\n\r\n").unwrap();
        body
    };
    let own = std::iter::repeat_with(receive).filter(|body| body["data"]["deployment"]["id"] == deployment);
    own.take(count).map(|mut body| body["type"].take()).collect()
}
