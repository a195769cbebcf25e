use std::sync::Arc;

use drover_model::{
    DeploymentId, Event, Ledger, NodeIx, NodeState, Outcome, PartKind, Plan, Recipient, ReportPart, Reporter,
    TaskIx, TaskStatus, Timestamp,
};
use drover_nailgun::Reports;
use serde_json::{Value, json};

use crate::{plan_of, shell, with};

/// Each event comes a second after the one before.
fn parts(plan: Plan, events: impl IntoIterator<Item = Event>) -> Vec<ReportPart> {
    let (mut ledger, mut parts) = (Ledger::new(DeploymentId::random(), Arc::new(plan)), Vec::new());
    for (second, event) in (0..).zip([Event::Began, Event::Admitted].into_iter().chain(events)) {
        let at = Timestamp(second * 1_000_000);
        ledger.apply(at, &event).unwrap();
        Reports.observe(&ledger, at, &event, &mut parts);
    }
    parts
}

fn compose(parts: &[ReportPart]) -> Value {
    let report = Reports.compose(&Recipient { respond_to: "resp".into(), task_uuid: "u\"".into() }, 7, parts);
    assert!(report.len() <= 1 << 20);
    serde_json::from_slice(&report).unwrap()
}

fn run(node: u32, task: u32, outcome: Outcome, status: TaskStatus) -> [Event; 4] {
    let (node, task, cause) = (NodeIx(node), TaskIx(task), outcome.cause.clone());
    [
        Event::TaskStarted { node, task },
        Event::AttemptStarted {
            node,
            on: node,
            deadline: None,
            action: None,
            run_as: None,
            blobs: Vec::new(),
            is_unstamped: false,
            only_looks: false,
        },
        Event::AttemptEnded { node, outcome },
        Event::TaskEnded { node: Some(node), task, status, cause },
    ]
}

fn node_ended(node: u32, state: NodeState, cause: Option<&str>) -> Event {
    Event::NodeEnded { node: NodeIx(node), state, cause: cause.map(Into::into) }
}

#[test]
fn a_graph_reports_its_start_its_tasks_and_nodes_in_order_and_its_end() {
    let tasks = json!({"1": [shell("a"), shell("b")], "null": [{"id": "s"}], "2": [shell("a")]});
    let data = json!({"resources": {"failed": 1}, "attempts": "not the task type's to say"});
    let failure =
        Outcome {
            output: "é\0".into(), data: data.as_object().cloned().map(Arc::new), ..Outcome::exited(3)
        };
    let events = run(0, 0, Outcome::exited(1), TaskStatus::Ignored)
        .into_iter()
        .chain([Event::TaskEnded { node: None, task: TaskIx(2), status: TaskStatus::Skipped, cause: None }])
        .chain(run(0, 1, failure, TaskStatus::Error))
        .chain([node_ended(0, NodeState::Error, Some("b failed")), node_ended(1, NodeState::Stopped, None)])
        .chain([Event::Ended { error: Some("café\0".into()) }]);
    let parts = parts(plan_of("task_deploy", json!({"tasks_graph": tasks})).unwrap(), events);
    let reports: Vec<_> = parts.chunks(1).map(compose).collect();

    let task = |uid: Option<&str>, progress, name, status, summary: Value| {
        json!({"uid": uid, "progress": progress, "deployment_graph_task_name": name, "task_status": status,
               "summary": summary})
    };
    let ignored = json!({"exit_status": 1, "attempts": 1, "duration": 3.0, "error": "exit status 1"});
    let failed = json!({"exit_status": 3, "attempts": 1, "duration": 3.0, "error": "exit status 3",
                        "output": "é\u{fffd}", "resources": {"failed": 1}});
    let nodes = json!([
        task(Some("1"), 0, "a", "running", json!({})),
        task(Some("1"), 50, "a", "skipped", ignored),
        task(None, 33, "s", "skipped", json!({})),
        task(Some("1"), 50, "b", "running", json!({})),
        task(Some("1"), 99, "b", "error", failed),
        {"uid": "1", "progress": 100, "status": "error", "error_type": "deploy", "error_msg": "b failed"},
        {"uid": "2", "progress": 100, "status": "stopped"},
    ]);
    let report = |args: Value| json!({"method": "resp", "args": with(with(args, "seq", json!(7)), "task_uuid", json!("u\""))});
    assert_eq!(
        reports,
        [
            report(json!({"progress": 0, "status": "running"})),
            report(json!({"progress": 99, "nodes": nodes})),
            report(json!({"progress": 100, "status": "error", "error": "caf\\u{e9}\\u{fffd}"})),
        ]
    );
}

#[test]
fn no_entry_is_lost_or_too_large_however_much_tasks_say() {
    let tasks: Vec<_> = (0..50).map(|task| shell(&task.to_string())).collect();
    let data = json!({"large": "x".repeat(2 << 20)}).as_object().cloned().map(Arc::new);
    let noisy = Outcome { cause: Some("\u{1}".repeat(1 << 20)), data, ..Outcome::exited(1) };
    let events = (0..50).flat_map(|task| run(0, task, noisy.clone(), TaskStatus::Ignored));
    let parts = parts(plan_of("task_deploy", json!({"tasks_graph": {"1": tasks}})).unwrap(), events);
    let entries = parts[1..].chunks(1).map(|part| compose(part)["args"]["nodes"].as_array().unwrap().len());
    assert_eq!(entries.sum::<usize>(), 100);
    assert!(parts.len() > 2 && parts.iter().all(|part| part.body.len() <= ReportPart::MAX_BYTES));
}

#[test]
fn waiting_parts_join_into_one_report_with_the_latest_progress() {
    let part = |progress, body: &str| ReportPart { kind: PartKind::Entries, progress, body: body.into() };
    let args = &compose(&[part(1, "{},{}"), part(2, "{}")])["args"];
    assert_eq!((&args["progress"], &args["nodes"]), (&json!(2), &json!([{}, {}, {}])));
}

#[test]
fn hooks_report_only_the_nodes_that_failed() {
    let hooks = [with(shell("first"), "uids", json!([1, 2, 3]))];
    let events = run(0, 1, Outcome::exited(0), TaskStatus::Ready)
        .into_iter()
        .chain(run(1, 2, Outcome::exited(1), TaskStatus::Error))
        .chain([
            node_ended(0, NodeState::Ready, None),
            node_ended(1, NodeState::Error, Some("exit status 1")),
        ])
        .chain([
            node_ended(2, NodeState::Error, Some("offline")),
            Event::Ended { error: Some("stopped".into()) },
        ]);
    let parts = parts(plan_of("execute_tasks", json!({"tasks": hooks})).unwrap(), events);
    let failed = |uid, cause| {
        json!({"uid": uid, "progress": 100, "status": "error", "error_type": "execute_tasks", "role": "hook",
               "hook": "first", "error_msg": cause})
    };
    assert_eq!(
        compose(&parts[1..2])["args"]["nodes"],
        json!([failed("2", "exit status 1"), failed("3", "offline")])
    );
    assert_eq!(compose(&parts[2..])["args"]["error"], "stopped; node 2: exit status 1");
}

#[test]
fn the_answer_to_a_stop_lists_no_nodes() {
    let answer = compose(&[Reports.final_part(None)]);
    assert_eq!(answer["args"], json!({"task_uuid": "u\"", "seq": 7, "progress": 100, "status": "ready"}));
}
