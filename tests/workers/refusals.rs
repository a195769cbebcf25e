//! What cannot work through a worker is refused, with its cause.

use drover_testkit::request::{deploy, shell, tolerating, uuid_of};
use drover_testkit::{Daemon, Marks, wait_for};
use serde_json::json;

use crate::{list_local_in_eu, printed, serve, site};

#[test]
fn a_request_is_refused_for_a_zone_that_is_unknown_or_a_task_that_spans_two() {
    let mut site = site();
    list_local_in_eu(&site, ["1"]);
    site.list(["2 ansible_connection=local drover_zone=ue", "3 drover_zone=a/b"].map(String::from));
    let _daemon = serve(&site);
    let copy =
        json!({"id": "a", "type": "copy_files", "parameters": {"files": [{"src": "/a", "dst": "/b"}]}});
    for (graph, cause) in [
        (
            json!({"2": [shell("a", "true")]}),
            "the drover_zone of 2 is `ue`, and the settings have no such zone; they have eu",
        ),
        (json!({"3": [shell("a", "true")]}), "drover_zone: a zone's name has"),
        (json!({"1": [copy]}), "cannot work both on 1 in zone eu and on master, which is in no zone"),
    ] {
        let transcript = site.controller.deploy(&deploy(graph));
        assert!(transcript.error().contains(cause), "{}", transcript.error());
    }
}

#[test]
fn zones_need_a_broker_and_keys_of_their_own() {
    let site = site();
    list_local_in_eu(&site, ["h1"]);
    site.home.write("site.yml", "- {hosts: all, gather_facts: false, tasks: [ping:]}");
    let run =
        site.drover(&["run", "site.yml", "--config", "drover.toml", "-i", "inventory.ini"]).output().unwrap();
    assert!(printed(4, run).contains("h1 is in zone eu: workers are reached through the broker"));
    let alone = site.drover(&["serve", "--config", "drover.toml"]).output().unwrap();
    assert!(printed(1, alone).contains("the settings have no amqp_url"));
    let shared = site
        .serve_command()
        .args(["--config", "drover.toml"])
        .env("DROVER_ZONES__US__KEY_FILE", "eu.key")
        .output();
    assert!(printed(1, shared.unwrap()).contains("zones.us.key_file: it has a key of zones.eu.key_file"));
    assert!(printed(1, site.worker_command("us").output().unwrap()).contains("us.key"));
}

#[test]
fn a_worker_with_another_key_or_mode_runs_nothing_and_both_sides_say_why() {
    let mut site = site();
    list_local_in_eu(&site, ["1"]);
    site.list_local(["2"]);
    let mut daemon = serve(&site);
    site.zone("wrong");
    let mut wrong = site.home.command(&site.binary);
    wrong.args(["worker", "--zone", "eu", "--key-file", "wrong.key", "--amqp-url", &site.amqp_url]);
    let (mut wrong, mut simulating) =
        (Daemon::spawn(wrong, &site.home), site.worker("eu", "idle", &["--simulate"]));
    let graph =
        json!({"1": [shell("a", site.home.mark("there"))], "2": [shell("a", site.home.mark("here"))]});
    let request = tolerating(deploy(graph), "all", &["1", "2"], 0);
    site.controller.send(&request);

    wrong.await_unready("it has another key for this zone");
    simulating.await_log("it does real work, and this simulates");
    ["it has another key for this zone", "it simulates, and this does not"]
        .iter()
        .for_each(|why| daemon.await_log(why));
    site.home.await_mark("here");
    wait_for("the hold", || {
        site.read(&daemon, &["status", uuid_of(&request)])["holds"][0]["name"] == "zone-eu"
    });
    assert!(site.ask(&daemon, &["why", uuid_of(&request), "1"]).contains("waiting for a worker in zone eu"));
    assert!(site.ask(&daemon, &["workers"]).contains("refused: it has another key"));
    assert!(site.ask(&daemon, &["workers"]).contains("Zone eu has no worker"));
    assert_eq!(site.home.count("there"), 0);

    let _worker = site.worker("eu", "one", &[]);
    assert_eq!(site.controller.await_end(&request).outcome(), "ready: 1=ready 2=ready");
    assert_eq!(site.home.count("there"), 1);
}

#[test]
fn a_daemon_that_simulates_gets_only_workers_that_do() {
    let mut site = site();
    list_local_in_eu(&site, ["1"]);
    let daemon = site.serve(&["--config", "drover.toml", "--simulate"]);
    let (_real, simulating) = (site.worker("eu", "real", &[]), site.worker("eu", "idle", &["--simulate"]));
    site.await_workers(&daemon, 1);
    let transcript = site.controller.deploy(&deploy(json!({"1": [shell("a", site.home.mark("ran"))]})));
    assert_eq!((transcript.outcome().as_str(), site.home.count("ran")), ("ready: 1=ready", 0));
    assert!(simulating.get("/metrics", "").contains("drover_worker_attempts_total 1\n"));
}
