//! The HTTP API.

use drover_testkit::request::{after, deploy, shell, stop, uuid_of};
use drover_testkit::{Marks, Postgres, stays, wait_for};
use reqwest::Method;
use serde_json::json;

use crate::desk::{Desk, OPERATOR, each, fleet, serve};
use crate::http::{Events, request, send};

#[test]
fn a_running_task_shows_its_output_and_who_waits_for_it_on_any_daemon() {
    let mut desk = Desk::new(&[]);
    let id = desk.start_rollout();
    let other = serve(&desk.home, &[]);
    let _owner = std::mem::replace(&mut desk.daemon, other);

    let tasks = desk.get(&format!("/deployments/{id}/nodes/web-3/tasks")).expect(200);
    assert_eq!(each(&tasks, "name"), ["prepare", "install", "start"]);
    assert_eq!(each(&tasks, "state"), ["ready", "running", "pending"]);
    let output =
        format!("/deployments/{id}/nodes/web-3/attempts/{}/output", tasks[1]["attempts"][0]["number"]);
    assert_eq!(desk.await_value(&output, "/text", "unpacking\n")["complete"], false);
    let why = desk.get(&format!("/deployments/{id}/nodes/lb/why")).expect(200);
    assert_eq!(why["summary"], "waiting for task \"install\" on node web-1, which is running");

    desk.home.release("slow");
    assert_eq!(desk.await_value(&output, "/complete", true)["text"], "unpacking\nunpacked\n");
    desk.post(&format!("/deployments/{id}/kill"), &json!({})).expect(202);
    assert_eq!(desk.await_state(&id, "error")["reason"], "killed by on-call");
}

#[test]
fn the_attempts_of_a_task_stay_together_while_it_is_tried_again() {
    let desk = Desk::new(&[]);
    let mut flaky =
        shell("flaky", format!("test -e once || {{ touch once; exit 3; }}; {}", desk.home.held("second")));
    flaky["parameters"]["cwd"] = desk.home.folder().into();
    flaky["parameters"]["retries"] = 1.into();
    flaky["parameters"]["interval"] = 0.into();
    let id = desk.submit(&deploy(json!({"lb": [flaky]})));
    let tasks = format!("/deployments/{id}/nodes/lb/tasks");
    desk.home.await_mark("second");
    assert_eq!(each(&desk.get(&tasks).json()[0]["attempts"], "verdict"), ["failed", "null"]);
    desk.home.release("second");
    assert_eq!(
        each(&desk.await_value(&tasks, "/0/state", "ready")[0]["attempts"], "verdict"),
        ["failed", "passed"]
    );
    let failed = desk.get(&format!("/deployments/{id}/attempts?verdict=failed&node=lb")).expect(200);
    assert_eq!(failed["items"][0]["exit_status"], 3);
}

#[test]
fn a_stream_resumes_with_what_has_changed_and_closes_at_the_end() {
    let desk = Desk::new(&[]);
    let id = desk.start_rollout();
    let events = || desk.request(Method::GET, &format!("/deployments/{id}/events"));
    let (last_id, first) = Events::open(events()).next().unwrap();
    assert_eq!(first["nodes"].as_array().unwrap().len(), 4);

    desk.home.release("slow");
    desk.await_value(&format!("/deployments/{id}/nodes/web-3"), "/state", "ready");
    let mut resumed = Events::open(events().header("last-event-id", last_id));
    let (_, missed) = resumed.find(|(_, update)| update["nodes"] != json!([])).unwrap();
    assert_eq!(each(&missed["nodes"], "uid"), ["web-3"]);

    desk.home.release("breaking");
    assert_eq!(resumed.last().unwrap().1["deployment"]["state"], "error");
    send(events().header("last-event-id", "soon")).expect_error(400, "Last-Event-ID");
}

#[test]
fn viewers_that_read_nothing_hold_up_nothing_and_still_learn_the_end() {
    let desk = Desk::new(&["--simulate", "--task-seconds", "0.1"]);
    let id = desk.submit(&fleet(3000));
    let viewers: Vec<_> = (0..5)
        .map(|_| Events::open(desk.request(Method::GET, &format!("/deployments/{id}/events"))))
        .collect();
    desk.await_state(&id, "ready");
    let updates = viewers
        .into_iter()
        .next()
        .unwrap()
        .flat_map(|(_, update)| update["nodes"].as_array().unwrap().clone());
    let ready: std::collections::HashSet<_> =
        updates.filter(|node| node["state"] == "ready").map(|node| node["uid"].clone()).collect();
    assert_eq!(ready.len(), 3000);
}

#[test]
fn a_wrong_request_is_refused_whole_and_a_repeated_one_starts_nothing() {
    let desk = Desk::new(&["--simulate"]);
    let (good, bad) = (fleet(1), deploy(json!({"1": [after("1", "missing", shell("work", "true"))]})));
    desk.post("/deployments", &json!([good, bad])).expect_error(422, "missing");
    desk.post("/deployments", &stop(&good)).expect_error(422, "a stop is not submitted");
    desk.post("/deployments", &json!([])).expect_error(422, "");
    send(desk.request(Method::POST, "/deployments").body("{")).expect_error(422, "line 1");
    assert_eq!(desk.get("/deployments").expect(200)["items"], json!([]));

    let id = desk.submit(&good);
    let repeated = desk.post("/deployments", &good).expect(200);
    assert_eq!((&repeated["started"], each(&repeated["deployments"], "id")), (&json!(false), vec![&*id]));
    assert_eq!(desk.await_state(uuid_of(&good), "ready")["id"], id);
    assert_ne!(desk.post("/deployments?again=true", &good).expect(201)["deployments"][0]["id"], id);
}

#[test]
fn every_mistake_is_answered_in_json_by_its_name() {
    let desk = Desk::new(&["--simulate"]);
    let id = desk.submit(&fleet(1));
    desk.await_state(&id, "ready");
    for (path, status, complaint) in [
        ("/deployments/nothing", 404, "there is no deployment nothing"),
        ("/deployments/%00", 404, "there is no deployment"),
        ("/deployments?state=done", 400, "there is no state \"done\""),
        ("/deployments?limit=many", 400, "limit"),
        ("/deployments/ID/nodes/9", 404, "has no node 9"),
        ("/deployments/ID/nodes?group=web", 404, "has no group web"),
        ("/deployments/ID/nodes/1/attempts/9/output", 404, "node 1 has no attempt 9"),
        ("/deployments/ID/stop", 405, "Method Not Allowed"),
        ("/nodes/9", 404, "no deployment has a node 9"),
        ("/nowhere", 404, "Not Found"),
    ] {
        desk.get(&path.replace("ID", &id)).expect_error(status, complaint);
    }
    for (path, body, status, complaint) in [
        ("/deployments/ID/stop", json!({}), 409, "has ended"),
        ("/deployments/ID/stop", json!({"why": "typo"}), 422, "why"),
        ("/deployments/ID/stop", json!({"reason": "x".repeat(5000)}), 400, "longer than"),
        ("/deployments/ID/retry", json!({}), 409, "no work left"),
        ("/nodes/1/release", json!({}), 409, "is not held"),
    ] {
        desk.post(&path.replace("ID", &id), &body).expect_error(status, complaint);
    }
}

#[test]
fn a_prefix_that_fits_several_deployments_is_refused() {
    let desk = Desk::new(&["--simulate"]);
    let mut ids: Vec<_> = (0..17).map(|_| desk.submit(&fleet(1))).collect();
    ids.sort();
    let pair = ids.windows(2).find(|pair| pair[0][..1] == pair[1][..1]).unwrap();
    desk.post(&format!("/deployments/{}/stop", &pair[0][..1]), &json!({})).expect_error(400, &pair[1]);
}

#[test]
fn a_simulation_is_retried_only_as_one() {
    let mut desk = Desk::new(&["--simulate", "--fail", "web-1"]);
    let id = desk.submit(&desk.rollout());
    desk.await_value(&format!("/deployments/{id}"), "/progress", 100);
    let retry = desk.post(&format!("/deployments/{id}/retry"), &json!({})).expect(201);
    assert_eq!((&retry["simulated"], &retry["retry_of"]), (&json!(true), &json!(id)));

    let retry = format!("/deployments/{}", retry["id"].as_str().unwrap());
    desk.await_value(&retry, "/progress", 100);
    desk.daemon = serve(&desk.home, &[]);
    desk.post(&format!("{retry}/retry"), &json!({})).expect_error(409, "it was a simulation");
    stays("no task really runs", || desk.home.count("prepare") == 0);
}

#[test]
fn metrics_count_deployments_nodes_tasks_and_commits() {
    let desk = Desk::new(&[]);
    let await_lines = |lines: &[&str]| {
        for line in lines {
            wait_for(line, || metrics(&desk).lines().any(|known| known == *line));
        }
    };
    let id = desk.start_rollout();
    await_lines(&["drover_deployments{state=\"running\"} 1", "drover_nodes{state=\"running\"} 3"]);
    desk.fail_rollout(&id);
    await_lines(&[
        "drover_deployments_ended_total{state=\"error\"} 1",
        "drover_nodes{state=\"running\"} 0",
        "drover_task_duration_seconds_count{status=\"error\"} 2",
        "drover_task_duration_seconds_count{status=\"ready\"} 4",
        "drover_connection_up{service=\"database\"} 1",
        "drover_outbox_depth 0",
    ]);
    assert!(!metrics(&desk).contains("drover_commit_duration_seconds_count 0"));
}

#[test]
fn without_the_database_requests_say_so_and_metrics_go_on() {
    let (mut postgres, mut desk) = (Postgres::start(), Desk::new(&["--simulate"]));
    desk.daemon = serve(&desk.home, &["--simulate", "--database-url", postgres.database().url()]);
    desk.await_state(&desk.submit(&fleet(1)), "ready");
    postgres.crash();
    wait_for("the outage to show", || {
        metrics(&desk).contains("drover_connection_up{service=\"database\"} 0")
    });
    desk.get("/deployments").expect_error(503, "the database is unavailable");
}

fn metrics(desk: &Desk) -> String {
    send(request(Method::GET, &format!("{}/metrics", desk.daemon.url())).bearer_auth(OPERATOR)).text
}

#[test]
fn a_near_miss_of_a_key_is_refused() {
    let desk = Desk::new(&[]);
    let mut request =
        drover_testkit::request::deploy(json!({"lb": [drover_testkit::request::shell("a", "true")]}));
    request["args"]["dry-run"] = true.into();
    desk.post("/deployments", &request).expect_error(422, "did you mean `dry_run`?");
}
