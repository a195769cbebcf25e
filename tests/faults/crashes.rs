//! One daemon that dies or is restarted.

use drover_testkit::request::{chain, deploy, shell};
use drover_testkit::{Host, Marks, Signal, Site, wait_for};
use serde_json::json;

use crate::campaign::Campaign;
use crate::{DROVER, SHORT_LEASE, assert_both_ran_once, site, two_steps};

#[test]
fn no_task_is_lost_or_repeated_however_often_the_daemon_is_killed() {
    let mut site = site();
    let mut daemon = site.serve(&SHORT_LEASE);
    let mut campaign = Campaign::begin(&site, 8);
    for _ in 0..8 {
        campaign.stir(&site);
        daemon.signal(Signal::KILL);
        daemon.restart();
    }
    campaign.conclude(&mut site);
}

#[test]
fn a_result_that_came_while_the_daemon_was_dead_is_collected_over_ssh() {
    let (mut site, host) = (Site::new(DROVER), Host::start());
    site.list_host("1", &host);
    let mut daemon = site.serve(&SHORT_LEASE);
    let request = deploy(json!({"1": [shell("a", host.held("a") + "; echo last words; exit 42")]}));
    site.controller.send(&request);
    host.await_mark("a");

    daemon.crash();
    host.finish("a");
    daemon.restart();

    let transcript = site.controller.await_end(&request);
    assert_eq!(transcript.outcome(), "error: 1=error");
    assert!(transcript.cause("1").contains("42"), "{}", transcript.cause("1"));
    assert!(transcript.entries().any(|entry| entry["summary"].to_string().contains("last words")));
    assert_eq!(host.runs("a"), (1, 1));
}

#[test]
fn sigterm_leaves_tasks_running_and_hands_the_lease_back() {
    let mut site = site();
    // The test could not wait this lease out.
    let mut daemon = site.serve(&["--lease-seconds", "600"]);
    let request = two_steps(&site.home);
    site.controller.send(&request);
    site.home.await_mark("first");
    // On a slow machine, one that is on its way can miss the deadline of the hand-over, and is rightly repeated.
    wait_for("the reports to be sent", || site.database.query("SELECT count(*) FROM outbox") == ["0"]);

    daemon.signal(Signal::TERM);
    assert_eq!(daemon.await_exit().code(), Some(0));
    site.home.finish("first");
    let _successor = site.serve(&[]);

    let transcript = site.controller.await_end(&request);
    assert_eq!((transcript.outcome().as_str(), transcript.repeats), ("ready: 1=ready", 0));
    assert_both_ran_once(&site.home);
}

#[test]
fn a_stop_survives_a_crash() {
    let mut site = site();
    let mut daemon = site.serve(&SHORT_LEASE);
    let request = two_steps(&site.home);
    site.controller.send(&request);
    site.home.await_mark("first");
    let stop = site.controller.stop(&request);
    site.await_state(&request, "stopping");

    daemon.crash();
    site.home.finish("first");
    daemon.restart();

    assert_eq!(site.controller.await_end(&stop).status(), Some("ready"));
    assert!(site.controller.ended_in_order(&request, &stop));
    assert_eq!(site.controller.transcript(&request).outcome(), "error: 1=stopped");
    assert_eq!((site.home.runs("first"), site.home.count("second")), ((1, 1), 0));
}

#[test]
fn a_lost_attempt_is_repeated_only_by_retries_that_the_request_states() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let cases = [
        ("lost", "kill -9 $PPID", json!(null), 1),
        ("killed", "kill -9 0", json!(null), 1),
        ("lost-but-wanted", "kill -9 $PPID", json!(1), 2),
        ("failed", "exit 1", json!(null), 2),
    ];
    for (name, end, retries, runs) in cases {
        let mut task = shell(
            "a",
            format!("{}; [ -e ~/{name}.again ] || {{ touch ~/{name}.again; {end}; }}", site.home.mark(name)),
        );
        task["parameters"]["retries"] = retries;
        let outcome = site.controller.deploy(&deploy(json!({"1": [task]}))).outcome();
        assert_eq!((site.home.count(name), outcome.ends_with("ready")), (runs, runs == 2), "{name}");
    }
}

#[test]
fn what_a_task_had_on_its_node_is_gone_after_a_restart_just_behind_it() {
    for signal in [Signal::TERM, Signal::KILL] {
        let mut site = site();
        let mut daemon = site.serve(&SHORT_LEASE);
        let tasks = [shell("secret", "echo hunter2"), shell("held", site.home.held("held"))];
        let request = deploy(json!({"1": chain("1", tasks)}));
        site.controller.send(&request);
        site.controller.await_task(&request, "1", "held", "running");
        daemon.signal(signal);
        daemon.await_exit();
        daemon.restart();
        let mut search = site.home.command("grep");
        search.args(["-rqD", "skip", "hunter2", ".local/state/drover/records"]);
        wait_for("the secret to go", || search.status().unwrap().code() == Some(1));
    }
}
