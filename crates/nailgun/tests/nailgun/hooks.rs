use serde_json::{Value, json};

use crate::{edges, graph, plan_of, shell, with};

fn hook(id: &str, uids: Value) -> Value {
    with(shell(id), "uids", uids)
}

#[test]
fn hooks_run_by_priority_and_then_in_list_order_each_on_all_its_nodes() {
    let tasks = [
        with(hook("same", json!([1])), "priority", json!("100")),
        hook("same", json!([1, "2", 2])),
        hook("nowhere", json!([])),
        with(hook("", json!(["master"])), "id", Value::Null),
    ];
    let plan = plan_of("execute_tasks", json!({"tasks": tasks})).unwrap();
    assert_eq!(
        edges(&plan),
        [
            "after 2. same/- > 4. shell/master",
            "2. same/1 > after 2. same/-",
            "2. same/2 > after 2. same/-",
            "after 4. shell/- > 1. same/1",
            "4. shell/master > after 4. shell/-",
            "1. same/1 > after 1. same/-",
        ]
    );
    assert_eq!((plan.groups[0].members.len(), plan.groups[0].budget), (3, Some(0)));
    assert!(graph(&plan).tasks.iter().all(|task| task.fail_on_error));
}

#[test]
fn a_wrong_hook_is_refused_with_its_name_and_field() {
    for (task, expected) in [
        (shell("a"), "task \"1. a\": uids: is required"),
        (json!({"uids": [1]}), "tasks: item 1: type: is required"),
        (hook("a", json!(["unlisted"])), "task \"1. a\": node \"unlisted\": is not in the inventory"),
        (with(hook("a", json!([])), "type", json!("x")), "task \"1. a\": type: is unknown"),
        (
            with(hook("a", json!([1])), "parameters", json!({})),
            "node \"1\", task \"1. a\": parameters.cmd: is required",
        ),
        (with(hook("a", json!([1])), "priority", json!("high")), "tasks: item 1: priority: must be a number"),
    ] {
        assert_eq!(plan_of("execute_tasks", json!({"tasks": [task]})).unwrap_err().message, expected);
    }
}
