//! The databases and the nodes' records that releases left behind. `record.rs` says what is in them.

use std::path::Path;

use drover_testkit::{Daemon, Marks, Site};
use flate2::read::GzDecoder;
use serde_json::{Value, json};

use crate::files::{NODES, RECORDS, SETTINGS, below, drained, story};
use crate::{DROVER, releases};

#[test]
fn a_released_postgresql_database_opens_whole_resumes_and_retries() {
    releases().iter().for_each(|release| go_on(Site::new(DROVER), &release.join("postgres")));
}

#[test]
fn a_released_sqlite_database_opens_whole_resumes_and_retries() {
    releases().iter().for_each(|release| go_on(Site::new(DROVER).on_sqlite(), &release.join("sqlite")));
}

fn go_on(site: Site, record: &Path) {
    site.list_local(NODES);
    let stories = unpack(&site, record);
    let daemon = site.serve_with(SETTINGS);
    assert_tells_the_same(&site, &daemon, &stories);
    let id = |name: &str| stories[name].as_str().unwrap();

    let reports =
        std::iter::repeat_with(|| serde_json::from_slice::<Value>(&site.controller.next_unread().body));
    let mut unsent =
        reports.map(|report| report.unwrap()["args"].take()).filter(|it| it["task_uuid"] == "unsent");
    assert_eq!(
        unsent.find(|report| report["progress"] == 100 && report["status"].is_string()).unwrap()["status"],
        "ready"
    );
    attempts_in_flight_are_collected(&site, &daemon, id("flying"));
    pauses_end_and_the_waiting_follow(&site, &daemon, id("paused"), id("waiting"));
    failures_are_retried(&site, &daemon, id("ended"));

    assert_eq!(site.read(&daemon, &["history", "e1"])["claims"][0]["needs_release"], true);
    site.ask(&daemon, &["release", "e1"]);
    assert_eq!(site.read(&daemon, &["history", "e1"])["claims"], json!([]));

    let done_before =
        ["passes", "before", "flying", "flying-g1", "unsent", "stray", "restarted-b1", "restarted-c1"];
    assert_eq!(done_before.map(|name| site.home.count(name)), [0; 8]);
}

/// Gives the record's stories.
pub(crate) fn unpack(site: &Site, record: &Path) -> Value {
    for file in below(record) {
        let content = drained(GzDecoder::new(&std::fs::read(record.join(&file)).unwrap()[..]));
        site.home.write(file.with_extension(""), content);
    }
    if site.home.join("dump.sql").exists() {
        site.database.restore(&site.home.read("dump.sql"));
    }
    let read = |name| serde_json::from_str::<Value>(&site.home.read(name)).unwrap();
    for (path, content) in read("records.json").as_object().unwrap() {
        site.home.write(Path::new(RECORDS).join(path), content.as_str().unwrap());
    }
    read("stories.json")
}

#[track_caller]
pub(crate) fn assert_tells_the_same(site: &Site, daemon: &Daemon, stories: &Value) {
    for (deployment, told) in stories["told"].as_object().unwrap() {
        assert_contains(&story(site, daemon, deployment), told, deployment);
    }
}

/// Fields may have been added.
#[track_caller]
pub(crate) fn assert_contains(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            fields.iter().for_each(|(key, then)| assert_contains(&now[key], then, &format!("{place}.{key}")))
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_contains(now, then, &format!("{place}[]")))
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}

fn attempts_in_flight_are_collected(site: &Site, daemon: &Daemon, playbook: &str) {
    site.await_status(daemon, "flying-graph", "ready");
    assert!(site.ask(daemon, &["logs", "flying-graph", "f1", "flying"]).contains("flying said so"));
    assert_eq!(site.home.count("landed"), 1);
    site.await_status(daemon, playbook, "ready");
    assert_eq!(
        ["heard-g1", "heard-g2"].map(|name| site.home.read(name)),
        ["flying-g1 said so", "flying-g2 said so"]
    );
}

fn pauses_end_and_the_waiting_follow(site: &Site, daemon: &Daemon, paused: &str, waiting: &str) {
    for (first, second) in [(paused, "waiting-graph"), ("paused-graph", waiting)] {
        site.ask(daemon, &["resume", first]);
        [first, second].into_iter().for_each(|deployment| _ = site.await_status(daemon, deployment, "ready"));
    }
    assert_eq!(["after-pause", "waited"].map(|name| site.home.count(name)), [1, 1]);
    assert_played_once(site, "c2", "said c1");
    assert_played_once(site, "d1", "said d1");
}

fn failures_are_retried(site: &Site, daemon: &Daemon, playbook: &str) {
    site.home.write("mended", "");
    for deployment in ["ended-graph", playbook] {
        site.await_status(daemon, &site.ask(daemon, &["retry", deployment]), "ready");
    }
    assert_eq!(["fails", "on-master", "met"].map(|name| site.home.count(name)), [1, 1, 1]);
    assert_eq!(
        ["one", "two", "three"].map(|name| site.home.read(format!("synced/{name}"))),
        ["one", "two", "one"]
    );
    assert!(site.home.read("stamped").contains(r#""colour":"green""#));
    assert_played_once(site, "b2", "said b2");
}

#[track_caller]
fn assert_played_once(site: &Site, host: &str, first_said: &str) {
    let marks = ["restarted", "one", "two", "scripted"];
    assert_eq!(marks.map(|name| site.home.count(&format!("{name}-{host}"))), [1; 4]);
    assert!(site.home.join(format!("base-{host}")).is_dir());
    assert_eq!(site.home.read(format!("rescued-{host}")), "1\n");
    assert_eq!(std::fs::read(site.home.join(format!("copied-{host}"))).unwrap(), b"\0\xff\xfebytes\n");
    assert_eq!(site.home.read(format!("page-{host}")), format!("green blue,{host} {first_said} Linux\n"));
}
