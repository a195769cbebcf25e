//! A database that an earlier version left behind.
//!
//! format_1.sql is a dump from version 0.1, taken on another machine. Never change it: make each version read it.
//! It holds a graph and a playbook, both paused half-way, and reports that the broker had not yet taken. Each of
//! their tasks marks its own name in `$HOME`.

use drover_testkit::{Marks, Site};
use serde_json::json;

use crate::DROVER;

const FIRST_SCHEMA: &str = include_str!("../../migrations/postgres/0001_initial.sql");

#[test]
fn deployments_stored_in_format_1_are_opened_and_resumed() {
    let mut site = Site::new(DROVER);
    site.database.query(FIRST_SCHEMA);
    site.database.query(include_str!("format_1.sql"));
    site.database.query(&format!(
        "UPDATE _sqlx_migrations SET checksum = sha384(convert_to($file${FIRST_SCHEMA}$file$, 'UTF8'))"
    ));
    let daemon = site.serve(&[]);
    let operate = |command: &str, id: &str| {
        let output = site.drover(&[command, id]).env("DROVER_SERVER", daemon.url()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    let ids = site.database.query("SELECT id FROM deployments WHERE state = 'paused'");
    assert_eq!(ids.len(), 2);
    for id in &ids {
        operate("resume", id);
        operate("watch", id);
    }

    let graph = site.controller.await_end(&json!({"args": {"task_uuid": "stored-graph"}}));
    assert_eq!(graph.outcome(), "ready: 1=ready 2=error 3=stopped");
    assert_eq!(graph.task("1", "before"), Some("ready"));
    let marks = ["before", "after", "blocked", "play-before", "play-after-kept", "handler"];
    assert_eq!(marks.map(|name| site.home.count(name)), [0, 1, 0, 0, 2, 2]);
}
