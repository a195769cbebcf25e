//! What Nailgun's receivers need of a graph's reports, beyond the states of its nodes.

use drover_testkit::Marks;
use drover_testkit::request::{after, deploy, envelope, shell, tolerating};
use serde_json::{Value, json};

use crate::site;

#[test]
fn a_graph_that_runs_nothing_still_moves_its_nodes_on() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let request = |task: Value| deploy(json!({"1": [task], "2": [], "master": [], "null": []}));
    let mut dry_run = request(shell("a", site.home.mark("a")));
    dry_run["args"]["dry_run"] = true.into();
    let refused = request(json!({"id": "a", "type": "unheard_of"}));

    for (request, outcome) in [(dry_run, "ready:"), (refused, "error:")] {
        let transcript = site.controller.deploy(&request);
        assert_eq!(transcript.outcome(), outcome);
        let entries = Value::from_iter(transcript.entries().cloned());
        assert_eq!(entries, json!([{"uid": "1", "progress": 100}, {"uid": "2", "progress": 100}]));
    }
    assert_eq!(site.home.count("a"), 0);
}

#[test]
fn hooks_without_a_uuid_run_each_time_and_are_answered_with_none() {
    let site = site();
    let _daemon = site.serve(&[]);
    let hook = json!({"type": "shell", "uids": ["1"], "parameters": {"cmd": site.home.mark("removed")}});
    let mut request = envelope("execute_tasks", "remove_images_resp", json!({"tasks": [hook]}));
    request["args"]["task_uuid"] = Value::Null;

    for runs in [1, 2] {
        site.controller.send(&request);
        for status in ["running", "ready"] {
            let report: Value = serde_json::from_slice(&site.controller.next_unread().body).unwrap();
            assert_eq!(
                (report["args"].get("task_uuid"), &report["args"]["status"]),
                (Some(&Value::Null), &json!(status))
            );
        }
        assert_eq!(site.home.count("removed"), runs);
    }
}

#[test]
fn a_budget_that_a_blocked_node_exceeds_names_the_failure_behind_it() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let request = deploy(json!({"1": [shell("a", "exit 42")], "2": [after("1", "a", shell("b", "true"))]}));
    let transcript = site.controller.deploy(&tolerating(request, "spare", &["1"], 1));
    assert_eq!(transcript.outcome(), "error: 1=error 2=stopped");
    assert!(["node 1", "42"].iter().all(|part| transcript.error().contains(part)), "{}", transcript.error());
}

#[test]
fn a_task_that_fails_in_a_noop_run_is_an_error_and_stops_nothing() {
    let mut site = site();
    let _daemon = site.serve(&["--simulate", "--fail", "task:a"]);
    let puppet = |id| json!({"id": id, "type": "puppet", "parameters": {"puppet_manifest": "/site.pp"}});
    let mut request = deploy(json!({"1": [puppet("a"), after("1", "a", puppet("b"))]}));
    request["args"]["noop_run"] = true.into();
    let transcript = site.controller.deploy(&request);
    assert_eq!(transcript.outcome(), "ready: 1=ready");
    assert_eq!(["a", "b"].map(|id| transcript.task("1", id)), [Some("error"), Some("ready")]);
}
