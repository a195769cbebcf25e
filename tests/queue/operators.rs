//! What comes over the queue is there for operators too.

use drover_testkit::request::{deploy, shell, uuid_of};
use drover_testkit::{Marks, Queue, wait_for};
use serde_json::{Value, json};

use crate::{marking, site};

#[test]
fn an_operator_can_read_a_parked_body_and_stop_a_controllers_request() {
    let mut site = site();
    let daemon = site.serve(&[]);
    let drover = |arguments: &[&str]| {
        let output = site.try_ask(&daemon, arguments);
        assert!(output.status.success(), "{output:?}");
        output.stdout
    };
    let request = deploy(json!({"1": [shell("hold", site.home.held("hold"))]}));
    site.controller.send_bytes(Queue::Requests, b"\xffnot json", false);
    site.controller.send(&request);
    site.home.await_mark("hold");

    let parked: Value = serde_json::from_slice(&drover(&["parked", "--json"])).expect("JSON");
    assert_eq!(drover(&["parked", &parked[0]["id"].to_string()]), b"\xffnot json");
    drover(&["stop", "--kill", uuid_of(&request), "--reason", "wrong release"]);
    assert_eq!(site.controller.await_end(&request).error(), "killed by local: wrong release");
}

#[test]
fn a_request_whose_task_uuid_an_operator_has_used_is_parked() {
    let site = site();
    let daemon = site.serve(&[]);
    let request = marking(&site, "once");
    site.home.write("request.json", request.to_string());
    site.ask(&daemon, &["submit", "request.json", "--watch"]);

    site.controller.send(&request);
    let cause =
        wait_for("the request to be parked", || site.database.query("SELECT cause FROM parked").pop());
    assert!(cause.ends_with("which reports to no queue"), "{cause}");
    assert_eq!(site.home.count("once"), 1);
}
