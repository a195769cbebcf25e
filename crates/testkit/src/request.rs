//! Requests, as a controller writes them.

use serde_json::{Value, json};

/// An envelope with a new `task_uuid` among its `args`.
pub fn envelope(method: &str, respond_to: &str, mut args: Value) -> Value {
    args["task_uuid"] = uuid::Uuid::new_v4().to_string().into();
    json!({"api_version": "1", "method": method, "respond_to": respond_to, "args": args})
}

/// A `task_deploy` of `graph`, which maps each node's uid to its tasks.
pub fn deploy(graph: Value) -> Value {
    let mut request = envelope("task_deploy", "deploy_resp", json!({}));
    request["args"]["tasks_graph"] = graph;
    request
}

/// `request`, with one more group of which `tolerance` nodes may fail.
pub fn tolerating(mut request: Value, group: &str, uids: &[&str], tolerance: usize) -> Value {
    let group = json!({"name": group, "node_ids": uids, "fault_tolerance": tolerance});
    push(&mut request["args"]["tasks_metadata"]["fault_tolerance_groups"], group);
    request
}

pub fn stop(target: &Value) -> Value {
    envelope("stop_deploy_task", "stop_deployment_resp", json!({"stop_task_uuid": uuid_of(target)}))
}

/// A shell task that is tried once, with time enough for any test.
pub fn shell(id: &str, command: impl AsRef<str>) -> Value {
    json!({"id": id, "type": "shell", "parameters": {"cmd": command.as_ref(), "timeout": 600, "retries": 0}})
}

/// `task`, which now also requires the task `id` of the node `uid`. The uid `null` names the virtual node.
pub fn after(uid: &str, id: &str, mut task: Value) -> Value {
    push(&mut task["requires"], json!({"node_id": Some(uid).filter(|&uid| uid != "null"), "name": id}));
    task
}

/// The tasks of the node `uid`, each requiring the one before it.
pub fn chain(uid: &str, tasks: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let mut chained: Vec<Value> = Vec::new();
    for task in tasks {
        let previous = chained.last().and_then(|previous| previous["id"].as_str());
        chained.push(match previous {
            Some(id) => after(uid, id, task),
            None => task,
        });
    }
    chained
}

pub fn uuid_of(request: &Value) -> &str {
    request["args"]["task_uuid"].as_str().expect("a request has a task_uuid")
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}
