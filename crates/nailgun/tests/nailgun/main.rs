//! The wire format, from bodies to plans and from events to reports.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod bodies;
mod graphs;
mod hooks;
mod properties;
mod reports;

use std::sync::Arc;
use std::time::Duration;

use drover_model::{
    Action, Circumstances, Graph, Job, Place, Plan, Program, Target, TaskFault, TaskIx, TaskTypes, Work,
};
use drover_nailgun::{Context, Refusal, Request};
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// `skipped`, and `shell` and `master_shell`, which need a `cmd` and touch the nodes in `touches`.
struct Shells;

impl TaskTypes for Shells {
    fn check(
        &self,
        task_type: &str,
        parameters: Option<&RawValue>,
        under: Circumstances,
    ) -> Result<Work, TaskFault> {
        let fault =
            |field: &str, problem: &str| Err(TaskFault { field: field.into(), problem: problem.into() });
        let values: Value =
            parameters.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default();
        let place = match task_type {
            "skipped" => return Ok(Work::Nothing),
            "shell" => Place::Node,
            "master_shell" => Place::Master,
            _ => return fault("type", "is unknown"),
        };
        match parameters.filter(|_| values["cmd"].is_string()) {
            None => fault("parameters.cmd", "is required"),
            Some(_) if under.noop => Ok(Work::Nothing),
            Some(parameters) => Ok(Work::Run(Job {
                retries_are_stated: false,
                action: Arc::new(Action { task_type: task_type.into(), parameters: parameters.to_owned() }),
                place,
                touches: serde_json::from_value(values["touches"].clone()).unwrap_or_default(),
                timeout: Duration::from_secs(1),
                retries: 0,
                repeats: 0,
                interval: Duration::ZERO,
            })),
        }
    }
}

const CONTEXT: Context<'static> = Context {
    task_types: &Shells,
    target_of: &|uid| {
        if uid == "unlisted" { Err("is not in the inventory".into()) } else { Ok(Target::ssh(uid)) }
    },
    simulated: false,
    lifecycle: false,
    max_busy: None,
};

fn plan_of_body(body: &str) -> Result<Plan, Refusal> {
    let envelope = drover_nailgun::read(body.as_bytes()).unwrap().remove(0).unwrap();
    envelope.request(&CONTEXT).map(|request| match request {
        Request::Deploy(plan) => *plan,
        Request::Stop { .. } | Request::Playbook(_) | Request::Launch(_) => panic!("not a graph"),
    })
}

fn plan_of(method: &str, mut args: Value) -> Result<Plan, Refusal> {
    args["task_uuid"] = "u".into();
    plan_of_body(&json!({"method": method, "args": args}).to_string())
}

fn shell(id: &str) -> Value {
    json!({"id": id, "type": "shell", "parameters": {"cmd": "true"}})
}

fn with(mut object: Value, key: &str, value: Value) -> Value {
    object[key] = value;
    object
}

fn graph(plan: &Plan) -> &Graph {
    let Program::Graph(graph) = &plan.program else { panic!("not a graph") };
    graph
}

/// Such as `a/1`, or `s/-` for a sync point.
fn label(plan: &Plan, task: TaskIx) -> String {
    let uid = graph(plan).task(task).node.map_or("-", |node| &plan.node(node).uid);
    format!("{}/{uid}", plan.task_name(task))
}

fn edges(plan: &Plan) -> Vec<String> {
    let edge = |(before, after)| format!("{} > {}", label(plan, before), label(plan, after));
    graph(plan).edges.pairs().map(edge).collect()
}
