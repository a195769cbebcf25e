//! examples/controller.py.

use drover_testkit::request::{chain, deploy, shell};
use drover_testkit::{Daemon, Marks, Postgres, Process, RabbitMq, Scratch, wait_for};
use serde_json::json;

use crate::DROVER;

#[test]
fn the_example_controller_follows_a_deployment_and_stops_one() {
    // No `Site`, whose own controller would take the reports.
    let (home, database, amqp_url) =
        (Scratch::new(), Postgres::shared().database(), RabbitMq::shared().vhost());
    let mut serve = home.command(DROVER);
    serve.args(["serve", "--database-url", database.url(), "--amqp-url", &amqp_url, "--inventory"]);
    serve.arg(home.write("inventory.ini", "1 ansible_connection=local\n"));
    let _daemon = Daemon::start(serve, &home);
    let tasks = chain("1", [shell("a", home.held("a")), shell("b", home.mark("b"))]);
    let request = home.write("request.json", deploy(json!({"1": tasks})).to_string());
    let mut python = home.command("/usr/bin/python3");
    python
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/controller.py"))
        .arg(&amqp_url)
        .arg(request);

    let mut controller = Process::spawn(python, home.join("controller.log"));
    controller.await_log("node 1: task a running");
    controller.ctrl_c();
    wait_for("the stop", || database.query("SELECT state FROM deployments") == ["stopping"]);
    home.release("a");
    assert_eq!(controller.await_exit().code(), Some(2));
    assert!(controller.log().contains("node 1: stopped"));

    controller.respawn();
    assert_eq!(controller.await_exit().code(), Some(0));
    assert!(controller.log().ends_with("deployment: ready\n"));
    assert_eq!(home.count("b"), 1);
}
