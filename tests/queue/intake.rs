//! What becomes of each kind of message on the request queue.

use drover_testkit::request::{after, deploy, envelope, shell};
use drover_testkit::{Marks, Queue, deflate, stays, wait_for};
use serde_json::json;

use crate::{marking, site};

#[test]
fn a_body_need_not_be_deflated() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let request = marking(&site, "plain");
    site.controller.send_bytes(Queue::Requests, request.to_string().as_bytes(), false);
    assert_eq!(site.controller.await_end(&request).outcome(), "ready: 1=ready");
}

#[test]
fn a_repeated_request_starts_nothing_and_reports_nothing() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let request = deploy(json!({"1": [shell("a", site.home.held("a"))]}));
    site.controller.send(&request);
    site.home.await_mark("a");
    site.controller.send(&request);
    site.home.release("a");
    site.controller.await_end(&request);
    site.controller.send(&request);

    // This one is behind the repeats in the queue, and would be behind them on the node.
    site.controller.deploy(&marking(&site, "later"));
    assert_eq!(site.home.runs("a"), (1, 1));
    assert_eq!(site.controller.transcript(&request).repeats, 0);
}

#[test]
fn a_list_runs_in_order_and_ends_at_its_first_error() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let first = deploy(json!({"1": [shell("a", site.home.held("first"))]}));
    let second = deploy(json!({"2": [shell("a", site.home.mark("second") + "; exit 1")]}));
    let third = marking(&site, "third");

    site.controller.send(&json!([first, second, third]));
    site.home.await_mark("first");
    stays("the second waits for the first", || site.home.count("second") == 0);
    site.home.release("first");

    let outcomes = [&first, &second, &third].map(|request| site.controller.await_end(request).outcome());
    assert_eq!(outcomes, ["ready: 1=ready", "error: 2=error", "error:"]);
    assert!(
        site.controller.ended_in_order(&first, &second) && site.controller.ended_in_order(&second, &third)
    );
    assert_eq!((site.home.count("second"), site.home.count("third")), (1, 0));
}

#[test]
fn a_wrong_request_is_refused_by_name_and_touches_no_node() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let innocent = shell("innocent", site.home.mark("touched"));
    let cases = [
        (envelope("image_provision", "provision_resp", json!({})), "image_provision"),
        (deploy(json!({"1": [innocent], "stranger": [shell("a", "true")]})), "stranger"),
        (deploy(json!({"1": [innocent], "2": [{"id": "odd", "type": "teleport"}]})), "teleport"),
        (deploy(json!({"1": [innocent], "2": [after("1", "missing", shell("a", "true"))]})), "missing"),
    ];
    for (request, culprit) in cases {
        let transcript = site.controller.deploy(&request);
        assert_eq!(transcript.outcome(), "error:");
        assert_eq!(transcript.method, request["respond_to"]);
        assert!(transcript.error().contains(culprit), "{}", transcript.error());
    }
    assert_eq!(site.home.count("touched"), 0);
}

#[test]
fn a_body_with_nobody_to_answer_is_kept_and_blocks_nothing() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let whole = deflate(marking(&site, "truncated").to_string().as_bytes());
    let deep = "[".repeat(200_000);
    let bodies: [(&[u8], bool); 8] = [
        (&whole[..whole.len() / 2], true),
        (b"not zlib", true),
        (b"", false),
        (b"42", false),
        (b"{\"args\": ", false),
        (b"\x00\xc3\x28", false),
        (deep.as_bytes(), false),
        (br#"{"method": "task_deploy", "args": {"task_uuid": "unanswerable"}}"#, false),
    ];
    for (body, deflated) in bodies {
        site.controller.send_bytes(Queue::Requests, body, deflated);
    }
    site.controller.send_bytes(Queue::Stops, b"halt", false);

    assert_eq!(site.controller.deploy(&marking(&site, "sound")).outcome(), "ready: 1=ready");
    let kept = "SELECT count(*) FROM parked WHERE cause <> ''";
    wait_for("every body to be kept", || site.database.query(kept) == [(bodies.len() + 1).to_string()]);
    assert_eq!(site.database.query("SELECT queue FROM parked WHERE body = 'halt'"), ["naily_service"]);
    assert_eq!(site.database.query("SELECT count(*) FROM deployments"), ["1"]);
}
