//! `stop_deploy_task`.

use drover_testkit::request::{chain, deploy, shell, stop, uuid_of};
use drover_testkit::{Marks, Queue, Site, stays, wait_for};
use serde_json::{Value, json};

use crate::{marking, site};

#[test]
fn a_stop_awaits_running_tasks_and_is_answered_after_the_final_report() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let request = deploy(json!({
        "1": chain("1", [shell("a", site.home.held("a")), shell("b", site.home.mark("b"))]),
        "2": [shell("a", "true")],
    }));
    site.controller.send(&request);
    site.controller.await_task(&request, "2", "a", "ready");
    site.home.await_mark("a");

    let stop = site.controller.stop(&request);
    site.await_state(&request, "stopping");
    stays("the stop is unanswered", || site.controller.transcript(&stop).status().is_none());
    site.home.release("a");

    let answer = site.controller.await_end(&stop);
    assert_eq!((answer.method.as_str(), answer.outcome().as_str()), ("stop_deployment_resp", "ready:"));
    assert!(answer.reports.iter().all(|report| report.get("nodes").is_none()));
    assert!(site.controller.ended_in_order(&request, &stop));
    assert_eq!(site.controller.transcript(&request).outcome(), "error: 1=stopped 2=ready");
    assert_eq!((site.home.runs("a"), site.home.count("b")), ((1, 1), 0));
}

#[test]
fn a_stop_after_the_end_is_answered_and_changes_nothing() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let request = marking(&site, "done");
    site.controller.deploy(&request);
    assert_eq!(site.controller.deploy(&stop(&request)).status(), Some("ready"));
    assert_eq!(site.stored(&request, "state").unwrap(), "ready");
}

#[test]
fn a_stop_that_overtakes_its_request_still_holds() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let request = marking(&site, "late");
    assert_eq!(site.controller.deploy(&stop(&request)).status(), Some("ready"));
    assert_eq!(site.controller.deploy(&request).status(), Some("error"));
    assert_eq!(site.home.count("late"), 0);
}

#[test]
fn two_stops_that_share_a_uuid_both_act() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let tasks = |uid| chain(uid, [shell("a", site.home.held(uid)), shell("b", site.home.mark("b"))]);
    let requests = ["1", "2"].map(|uid| (uid, deploy(json!({uid: tasks(uid)}))));
    for (uid, request) in &requests {
        site.controller.send(request);
        site.home.await_mark(uid);
        let mut stop = stop(request);
        stop["args"]["task_uuid"] = "one-click".into();
        site.controller.send(&stop);
        site.await_state(request, "stopping");
    }
    for (uid, request) in &requests {
        site.home.release(uid);
        assert_eq!(site.controller.await_end(request).outcome(), format!("error: {uid}=stopped"));
    }
    assert_eq!(site.home.count("b"), 0);
}

#[test]
fn only_the_first_start_on_a_database_parks_the_backlog_of_stops() {
    let mut site = site();
    let request = marking(&site, "spared");
    let old = [(); 3].map(|()| site.controller.stop(&request));

    let mut daemon = site.serve(&[]);
    assert_eq!(site.database.query("SELECT count(*) FROM parked"), ["3"]);
    assert_eq!(site.controller.backlog(Queue::Stops), 0);
    assert_eq!(site.controller.deploy(&request).outcome(), "ready: 1=ready");

    daemon.crash();
    let fresh = site.controller.stop(&request);
    daemon.restart();
    assert_eq!(site.controller.await_end(&fresh).status(), Some("ready"));
    assert!(old.iter().all(|stop| site.controller.transcript(stop).reports.is_empty()));
}

/// A graph whose receiver sends the next one when it has passed.
fn link(site: &Site, uid: &str, mark: &str) -> Value {
    let mut request = deploy(json!({uid: [shell("mark", site.home.mark(mark))]}));
    request["respond_to"] = "transaction_resp".into();
    request
}

#[test]
fn a_stop_for_a_graph_that_has_passed_ends_its_chain_and_nothing_else() {
    let mut site = site();
    // The test could not wait this out.
    let mut daemon = site.serve_with("lease_seconds = 2\nfuel.chain_seconds = 600");
    let [first, unrelated, next, later] = [("1", "first"), ("3", "unrelated"), ("2", "next"), ("1", "later")]
        .map(|(uid, mark)| link(&site, uid, mark));
    site.controller.deploy(&first);
    let mut stop = stop(&first);
    stop["args"]["nodes"] = json!([{"uid": "2"}]);
    site.controller.send(&stop);
    wait_for("the stop to be stored", || site.database.query("SELECT count(*) FROM stops") == ["1"]);
    daemon.restart();

    assert_eq!(site.controller.deploy(&unrelated).status(), Some("ready"));
    stays("the stop is unanswered", || site.controller.transcript(&stop).status().is_none());
    assert_eq!(site.controller.deploy(&next).status(), Some("error"));
    assert_eq!(site.controller.await_end(&stop).status(), Some("ready"));
    assert!(site.controller.ended_in_order(&next, &stop));
    assert_eq!(site.controller.deploy(&later).status(), Some("ready"));
    assert_eq!(["next", "later"].map(|mark| site.home.count(mark)), [0, 1]);
}

#[test]
fn a_stop_reaches_the_next_graph_of_its_chain_if_that_is_here_already() {
    let mut site = site().on_sqlite();
    let daemon = site.serve_with("fuel.chain_seconds = 600");
    let (first, mut next) = (link(&site, "1", "first"), link(&site, "1", "next"));
    let tasks = chain("1", [shell("a", site.home.held("a")), shell("b", site.home.mark("b"))]);
    next["args"]["tasks_graph"]["1"] = tasks.into();
    site.controller.deploy(&first);
    site.controller.send(&next);
    site.home.await_mark("a");

    let stop = site.controller.stop(&first);
    site.await_status(&daemon, uuid_of(&next), "stopping");
    site.home.release("a");
    assert_eq!(site.controller.await_end(&stop).status(), Some("ready"));
    assert_eq!(site.controller.transcript(&next).outcome(), "error: 1=stopped");
}

#[test]
fn a_stop_after_the_last_graph_of_a_chain_is_answered_in_the_end() {
    let mut site = site();
    let _daemon = site.serve_with("fuel.chain_seconds = 1");
    let (last, later) = (link(&site, "1", "last"), link(&site, "1", "later"));
    site.controller.deploy(&last);
    // Its controller has not read yet that the node is deployed.
    let mut stop = stop(&last);
    stop["args"]["nodes"] = json!([{"uid": "1"}]);
    assert_eq!(site.controller.deploy(&stop).status(), Some("ready"));
    assert_eq!(site.controller.deploy(&later).status(), Some("ready"));
}

#[test]
fn a_stop_between_two_graphs_holds_however_late_the_second_comes() {
    let mut site = site();
    let _daemon = site.serve_with("fuel.chain_seconds = 1");
    let [mut provision, next, later] = ["provision", "next", "later"].map(|mark| link(&site, "1", mark));
    provision["args"]["tasks_metadata"]["node_statuses_transitions"] =
        json!({"successful": {"status": "provisioned"}});
    site.controller.deploy(&provision);
    let mut stop = stop(&provision);
    stop["args"]["nodes"] = json!([{"uid": "1"}]);
    assert_eq!(site.controller.deploy(&stop).status(), Some("ready"));

    assert!(site.controller.deploy(&next).error().contains("came between two graphs"));
    assert_eq!(site.controller.deploy(&later).status(), Some("ready"));
    assert_eq!(["next", "later"].map(|mark| site.home.count(mark)), [0, 1]);
}

#[test]
fn two_messages_of_one_stop_get_one_answer_after_the_running_request() {
    let mut site = site();
    let _daemon = site.serve(&[]);
    let [old, running] =
        [site.home.mark("old"), site.home.held("a")].map(|it| deploy(json!({"1": [shell("a", it)]})));
    site.controller.deploy(&old);
    site.controller.send(&running);
    site.home.await_mark("a");
    let mut stop = site.controller.stop(&old);
    stop["args"]["stop_task_uuid"] = uuid_of(&running).into();
    site.controller.send(&stop);
    site.await_state(&running, "stopping");
    let gathered = "SELECT count(*) FROM stops WHERE received_at < (SELECT now FROM clock) - 3000000";
    wait_for("both to be older than an answer waits", || site.database.query(gathered) == ["2"]);
    assert!(site.controller.transcript(&stop).status().is_none());

    site.home.release("a");
    site.controller.await_end(&stop);
    assert!(site.controller.ended_in_order(&running, &stop));
    stays("there is one answer", || site.controller.transcript(&stop).reports.len() == 1);
}

#[test]
fn a_noop_run_fails_for_offline_nodes_beyond_their_tolerance_and_for_no_failed_task() {
    let mut site = site();
    let _daemon = site.serve(&["--simulate", "--offline", "2", "--fail", "1"]);
    let puppet =
        json!([{"id": "a", "type": "puppet", "parameters": {"puppet_manifest": "a.pp", "retries": 0}}]);
    let [failing, offline] =
        [json!({"1": puppet, "3": puppet}), json!({"2": puppet, "3": puppet})].map(|graph| {
            let mut request = deploy(graph);
            request["args"]["noop_run"] = true.into();
            site.controller.deploy(&request)
        });
    assert_eq!([failing.status(), offline.status()], [Some("ready"), Some("error")]);
    assert!(offline.error().contains("node 2: offline"), "{}", offline.error());
}
