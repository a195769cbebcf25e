//! What comes over the queue is there for operators too.

use drover_testkit::request::{deploy, shell, uuid_of};
use drover_testkit::{Marks, Queue};
use serde_json::{Value, json};

use crate::site;

#[test]
fn an_operator_can_read_a_parked_body_and_stop_a_controllers_request() {
    let mut site = site();
    let daemon = site.serve(&[]);
    let drover = |arguments: &[&str]| {
        let output = site.drover(arguments).env("DROVER_SERVER", daemon.url()).output().expect("drover runs");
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
