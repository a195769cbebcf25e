//! Requests that are wrong, or that the settings do not allow, and what their receivers are told.

use drover_testkit::request::{deploy, envelope};
use drover_testkit::{Host, Scratch, Transcript};
use serde_json::{Value, json};

use crate::cluster::{Cluster, removal};
use crate::networks::{verification, verify};
use crate::provisioning::provisioning;
use crate::{DROVER, assert_fails, last, lists};

const OFF: &str = "fuel.lifecycle";

fn engine() -> Value {
    json!({"url": "http://127.0.0.1/cobbler_api", "username": "cobbler", "password": "never-shown"})
}

fn dump() -> Value {
    let settings = json!({"target": "/var/dump/snapshot", "lastdump": "/var/dump/last"});
    envelope("dump_environment", "dump_environment_resp", json!({"settings": settings}))
}

#[test]
fn without_the_setting_each_method_is_refused_in_the_shape_that_its_receiver_needs() {
    let master = Host::start();
    let mut cluster = Cluster::new(&master, 2);
    let _daemon = cluster.site.serve(&[]);
    let mut engine = engine();
    engine["url"] = format!("http://{}/", master.address().ip()).into();

    for method in ["remove_nodes", "reset_environment"] {
        let mut request = removal(&engine, &[1, 2]);
        request["method"] = method.into();
        let transcript = cluster.site.controller.deploy(&request);
        assert_fails(&transcript, OFF);
        assert_eq!(lists(&transcript), "removed:; inaccessible:; failed: 1 2");
    }
    assert_eq!(cluster.site.controller.deploy(&removal(&engine, &[])).status(), Some("ready"));

    let [dhcp, repositories, with_setup, networks] = verify(&mut cluster.site, &verification(&[1, 2]));
    for transcript in [&dhcp, &repositories, &with_setup, &networks] {
        assert_fails(transcript, OFF);
    }
    for transcript in [&repositories, &with_setup] {
        assert_eq!((transcript.reports.len(), &last(transcript)["nodes"][0]["status"]), (1, &json!(1)));
    }
    let graph = deploy(json!({"1": [{"id": "erase", "type": "erase_node"}]}));
    for request in [dump(), provisioning(&engine, &[1]), graph] {
        assert_fails(&cluster.site.controller.deploy(&request), OFF);
    }
    assert_eq!([&master, cluster.node(1), cluster.node(2)].map(Host::logins), [0; 3]);
}

/// Only simulated, so that a refusal which went missing could harm nothing.
fn simulate(request: &Value) -> Transcript {
    let home = Scratch::new();
    home.write("request.json", request.to_string());
    home.write(
        "hosts",
        "master ansible_host=127.0.0.5\n5 ansible_host=127.0.0.5\n6 ansible_connection=local\n",
    );
    let mut run = home.command(DROVER);
    let output =
        run.args(["run", "request.json", "-i", "hosts", "--simulate", "--reports", "-"]).output().unwrap();
    let shown = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(!shown.contains("never-shown"), "{shown}");
    Transcript::of_lines(&shown)
}

fn changed(mut request: Value, pointer: &str, value: Value) -> Value {
    let (parent, key) = pointer.rsplit_once('/').unwrap();
    request["args"].pointer_mut(parent).unwrap()[key] = value;
    request
}

#[test]
fn a_wrong_removal_names_its_cause_and_deletes_no_node() {
    for (pointer, value, cause) in [
        ("/nodes/1/uid", json!("master"), "must be the number of a node"),
        ("/nodes/1/uid", json!(1), "listed twice"),
        ("/nodes/1/uid", json!(5), "has the address of master"),
        ("/nodes/1/uid", json!(6), "not for a local node"),
        ("/nodes/1/slave_name", json!("node-*"), "slave_name"),
        ("/nodes/1/mclient_remove", json!("perhaps"), "mclient_remove"),
        ("/engine", Value::Null, "engine"),
        ("/engine/url", json!("http://cobbler:never-shown@127.0.0.1/"), "engine.url"),
        ("/dry_run", json!(true), "dry_run"),
    ] {
        let transcript = simulate(&changed(removal(&engine(), &[1, 2]), pointer, value));
        assert_fails(&transcript, cause);
        assert!(
            lists(&transcript).starts_with("removed:; inaccessible:; failed: 1"),
            "{}",
            lists(&transcript)
        );
    }
}

#[test]
fn any_other_wrong_request_names_its_cause() {
    let mut networks = verification(&[1, 2]);
    networks["subtasks"] = json!([]);
    let (provisioning, node) = (provisioning(&engine(), &[1]), "/provisioning_info/nodes/0");
    for (request, pointer, value, cause) in [
        (&networks, "/nodes/0/networks/0/vlans", json!([4095]), "vlans"),
        (&networks, "/nodes", json!([]), "no node to verify"),
        (&dump(), "/settings/target", json!("/var/.."), "target"),
        (&dump(), "/settings/target", json!("/"), "target"),
        (&dump(), "/settings/timeout", json!("soon"), "timeout"),
        (&provisioning, &format!("{node}/profile"), Value::Null, "profile"),
        (&provisioning, &format!("{node}/interfaces/eth0/mac_address"), json!("*"), "mac_address"),
        (&provisioning, &format!("{node}/uid"), json!(5), "has the address of master"),
    ] {
        assert_eq!(simulate(request).status(), Some("ready"));
        let transcript = simulate(&changed(request.clone(), pointer, value));
        assert_fails(&transcript, cause);
        assert_eq!(transcript.entries().count(), 0);
    }
}
