use std::num::NonZeroU32;

use drover_model::{Plan, Reporting, Role, TaskIx, Transitions, Work};
use drover_nailgun::limits;
use serde_json::{Map, Value, json};

use crate::{edges, graph, label, plan_of, plan_of_body, shell, with};

fn deploy(args: Value) -> Plan {
    plan_of("task_deploy", args).unwrap()
}

fn refusal(args: Value) -> String {
    plan_of("task_deploy", args).unwrap_err().message
}

fn after(task: Value, name: &str, node_id: &str) -> Value {
    with(task, "requires", json!([{"name": name, "node_id": node_id}]))
}

/// Nodes 1 to 4, each with the chain a, b, c.
fn chains(metadata: Value) -> Value {
    let chain = |uid: &str| json!([shell("a"), after(shell("b"), "a", uid), after(shell("c"), "b", uid)]);
    let nodes: Map<_, _> = ["1", "2", "3", "4"].into_iter().map(|uid| (uid.to_owned(), chain(uid))).collect();
    json!({"tasks_graph": nodes, "tasks_metadata": metadata})
}

#[test]
fn edges_come_from_both_ends_and_may_point_ahead() {
    let a = with(shell("a"), "required_for", json!([{"name": "b", "node_id": 2}, {"name": "s"}]));
    let b =
        with(shell("b"), "requires", json!([{"name": "a", "node_id": "1"}, {"name": "b", "node_id": "2"}]));
    let plan = deploy(json!({"tasks_graph": {"1": [a], "null": [{"id": "s"}], "2": [b], "3": null}}));
    assert_eq!(edges(&plan), ["a/1 > s/-", "a/1 > b/2"]);
    assert_eq!(plan.members().count(), 3);
}

#[test]
fn every_node_can_wait_for_every_other() {
    let all: Vec<_> = (0..50).map(|uid| json!({"name": "a", "node_id": uid})).collect();
    let tasks = json!([shell("a"), with(shell("b"), "requires", all.into())]);
    let nodes: Map<_, _> = (0..50).map(|uid| (uid.to_string(), tasks.clone())).collect();
    let expected = (0..50).flat_map(|from| (0..50).map(move |to| format!("a/{from} > b/{to}")));
    assert_eq!(edges(&deploy(json!({"tasks_graph": nodes}))), expected.collect::<Vec<_>>());
}

#[test]
fn equal_tasks_share_one_name_and_one_work() {
    let plan = deploy(chains(Value::Null));
    let runs = graph(&plan).works.iter().filter(|work| matches!(work, Work::Run(_))).count();
    assert_eq!((graph(&plan).tasks.len(), graph(&plan).names.len(), runs), (12, 3, 1));
}

#[test]
fn the_directory_supplies_only_the_keys_that_a_task_lacks() {
    let listed = json!({"type": "shell", "parameters": {"cmd": "listed"}, "fail_on_error": "False"});
    let tasks = json!({"1": [{"id": "a", "parameters": null}], "2": [with(shell("a"), "fail_on_error", json!(true))]});
    let plan = deploy(json!({"tasks_graph": tasks, "tasks_directory": {"a": listed}}));
    let seen = [0, 1].map(|task| match graph(&plan).work(TaskIx(task)) {
        Work::Run(job) => (job.action.parameters.get(), graph(&plan).task(TaskIx(task)).fail_on_error),
        other => panic!("{other:?}"),
    });
    assert_eq!(seen, [(r#"{"cmd":"listed"}"#, false), (r#"{"cmd":"true"}"#, true)]);
}

#[test]
fn the_strictest_strategy_of_a_name_holds() {
    let limit = |strategies: [Value; 2]| {
        let [one, two] = strategies
            .map(|strategy| [with(shell("a"), "parameters", json!({"cmd": "", "strategy": strategy}))]);
        graph(&deploy(json!({"tasks_graph": {"1": one, "2": two}}))).names[0].limit.map(NonZeroU32::get)
    };
    let parallel = |amount: Value| json!({"type": "parallel", "amount": amount});
    assert_eq!(limit([parallel(json!(0)), parallel(Value::Null)]), None);
    assert_eq!(limit([parallel(json!("3")), Value::Null]), Some(3));
    assert_eq!(limit([parallel(json!(3)), json!({"type": "one_by_one"})]), Some(1));
}

#[test]
fn budgets_count_only_the_graphs_nodes_and_the_rest_tolerate_nothing() {
    let plan = deploy(chains(json!({"fault_tolerance_groups": [
        {"name": "half", "node_ids": ["1", 2, "2", "3", "absent"], "fault_tolerance": "50%"},
        {"name": "gone", "node_ids": ["absent"], "fault_tolerance": 1},
        {"node_ids": ["3"], "fault_tolerance": "7"},
    ]})));
    let groups: Vec<_> =
        plan.groups.iter().map(|group| (&*group.name, group.members.len(), group.budget)).collect();
    assert_eq!(groups, [("half", 3, Some(1)), ("group-3", 1, Some(7)), ("ungrouped", 1, Some(0))]);
}

#[test]
fn transitions_replace_all_the_defaults() {
    let transitions = |metadata| match deploy(chains(metadata)).reporting {
        Reporting::Tasks(transitions) => *transitions,
        Reporting::Failures | Reporting::Own(_) => panic!("a graph reports its tasks"),
    };
    assert_eq!(transitions(json!({})), Transitions::default());
    let given = transitions(json!({"node_statuses_transitions": {"successful": {"status": "provisioned"}}}));
    assert_eq!((&given.ready["status"], given.error.len()), (&json!("provisioned"), 0));
}

#[test]
fn only_the_tasks_between_a_start_and_an_end_run() {
    let running = |subgraphs: Value| {
        let plan = deploy(chains(json!({"subgraphs": subgraphs})));
        let tasks = (0..12).map(TaskIx).filter(|&task| *graph(&plan).work(task) != Work::Nothing);
        tasks.map(|task| label(&plan, task)).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(running(json!([{"start": ["b/1,3-9"], "end": ["b"]}])), "b/1 b/3 b/4");
    assert_eq!(running(json!([{"start": [], "end": ["a/2"]}, {"start": "b/4"}])), "a/2 b/4 c/4");
    assert_eq!(running(json!([])), running(json!([{}])));
}

#[test]
fn a_node_that_is_only_run_on_or_touched_is_auxiliary() {
    let task = json!({"id": "a", "type": "master_shell", "parameters": {"cmd": "", "touches": ["1", "9"]}});
    let plan = deploy(json!({"tasks_graph": {"1": [task]}}));
    let nodes: Vec<_> = plan.nodes.iter().map(|node| (&*node.uid, node.role)).collect();
    assert_eq!(nodes, [("1", Role::Member), ("9", Role::Auxiliary), ("master", Role::Auxiliary)]);
    assert_eq!(plan.groups[0].members.len(), 1);
}

#[test]
fn a_dry_run_is_checked_in_full_and_then_holds_nothing() {
    let plan = deploy(with(chains(Value::Null), "dry_run", json!(true)));
    assert!(plan.nodes.is_empty() && plan.groups.is_empty() && graph(&plan).tasks.is_empty());
    assert!(refusal(json!({"dry_run": true, "tasks_graph": {"unlisted": []}})).contains("inventory"));
}

#[test]
fn in_a_noop_run_no_failure_blocks_anything_and_the_budget_stays_for_offline_nodes() {
    let plan = deploy(with(chains(Value::Null), "noop_run", json!(true)));
    assert!(!graph(&plan).failures_block && graph(&plan).tasks.iter().all(|task| !task.fail_on_error));
    assert_eq!(plan.groups[0].budget, Some(0));
    assert!(refusal(json!({"noop_run": true, "tasks_graph": {"null": [shell("s")]}})).contains("sync point"));
}

#[test]
fn a_wrong_task_is_refused_with_its_node_name_and_field() {
    let deep = (0..limits::NESTING).fold(json!([]), |inner, _| json!([inner]));
    for (key, value, expected) in [
        ("type", json!("frobnicate"), "type: is unknown"),
        ("type", Value::Null, "type: is required"),
        ("parameters", json!({}), "parameters.cmd: is required"),
        ("parameters", json!({"cmd": "", "x": deep}), "parameters: there are more than 64 levels of nesting"),
        ("parameters", json!({"cmd": "", "strategy": "secret"}), "parameters: strategy: must be an object"),
        (
            "parameters",
            json!({"cmd": "", "strategy": {"amount": -1}}),
            "parameters: strategy: amount: must be a whole",
        ),
        (
            "parameters",
            json!({"cmd": "", "strategy": {"type": "x"}}),
            "parameters: strategy: type: must be one_by_one",
        ),
        (
            "parameters",
            json!({"cmd": "", "touches": ["unlisted"]}),
            "node \"unlisted\": is not in the inventory",
        ),
        ("fail_on_error", json!("maybe"), "fail_on_error: must be true or false"),
        ("requires", json!("b"), "requires: must be a list"),
        ("requires", json!(["b"]), "requires: an edge: must be an object"),
        ("requires", json!([{}]), "requires: name: is required"),
        ("requires", json!([{"name": "b", "node_id": 1}]), "requires: node \"1\" has no task \"b\""),
        ("requires", json!([{"name": "a"}]), "requires: there is no sync point \"a\""),
        (
            "required_for",
            json!([{"name": "a", "node_id": 9}]),
            "required_for: task \"a\" is on node \"9\", which",
        ),
    ] {
        let message = refusal(json!({"tasks_graph": {"1": [with(shell("a"), key, value)]}}));
        assert!(message.starts_with(&format!("node \"1\", task \"a\": {expected}")), "{message}");
    }
}

#[test]
fn a_wrong_graph_is_refused_with_its_culprit() {
    let nodes = |graph: Value| json!({"tasks_graph": graph});
    for (args, expected) in [
        (json!({}), "tasks_graph: is required"),
        (nodes(json!([])), "tasks_graph: must be an object"),
        (nodes(json!({"1": {}})), "node \"1\": must be a list"),
        (nodes(json!({"1": [{}]})), "node \"1\", item 1: id: is required"),
        (
            nodes(json!({"1": [shell("a"), shell("a")]})),
            "node \"1\", task \"a\": id: is used twice on this node",
        ),
        (
            nodes(json!({"1": [after(shell("a"), "b", "2")], "2": [after(shell("b"), "a", "1")]})),
            "the graph has a cycle (task/node): b/2 -> a/1 -> b/2",
        ),
        (
            chains(json!({"subgraphs": [{"end": ["a/7"]}]})),
            "tasks_metadata: subgraphs: end: the selector \"a/7\" matches no task",
        ),
        (
            chains(json!({"fault_tolerance_groups": [{"name": "g", "fault_tolerance": -1}]})),
            "tasks_metadata: fault_tolerance_groups: group \"g\": fault_tolerance: expected a whole number",
        ),
        (
            chains(json!({"node_statuses_transitions": {"failed": {"uid": 1}}})),
            "tasks_metadata: node_statuses_transitions: failed: must",
        ),
    ] {
        let message = refusal(args);
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn a_refusal_points_to_its_line() {
    let body = |tasks: &str| {
        format!(
            "{{\"method\": \"task_deploy\", \"args\": {{\"task_uuid\": 1,\n\"tasks_graph\": {{\n{tasks}}}}}}}"
        )
    };
    let line = |tasks: &str| plan_of_body(&body(tasks)).unwrap_err().line;
    assert_eq!(line("\"1\": [{\"id\": 1, \"type\": \"shell\", \"parameters\": {\n\n\"cmd\": 5}}]"), 5);
    assert_eq!(line("\"1\": [{\"id\": 1, \"type\": \"skipped\"},\n7]"), 4);
    assert_eq!(line("\"1\": [],\n\"1\": []"), 4);
}

#[test]
fn the_directory_cannot_multiply_a_request_past_the_size_of_a_body() {
    let nodes: Map<_, _> = (0..600).map(|uid| (uid.to_string(), json!([{"id": "a"}]))).collect();
    let listed =
        json!({"type": "skipped", "requires": [{"name": "a", "node_id": 0, "note": "x".repeat(1 << 20)}]});
    assert!(
        refusal(json!({"tasks_graph": nodes, "tasks_directory": {"a": listed}}))
            .contains("from tasks_directory")
    );
}

#[test]
fn a_range_of_uids_goes_by_number() {
    let nodes: Map<_, _> = ["9", "10", "100", "9-10x", "1-2"]
        .map(|uid| (uid.into(), json!([shell("a/b")])))
        .into_iter()
        .collect();
    let running = |selector: &str| {
        let plan =
            deploy(json!({"tasks_graph": nodes, "tasks_metadata": {"subgraphs": [{"start": selector}]}}));
        (0..5).filter(|&task| *graph(&plan).work(TaskIx(task)) != Work::Nothing).collect::<Vec<_>>()
    };
    assert_eq!(running("a/b/2-99"), [0, 1]);
    assert_eq!(running("a/b/1-2, 100, 10-9"), [2, 4]);
    assert_eq!(running("a/b").len(), 5);
}

#[test]
fn one_node_too_many_is_refused() {
    let nodes: Map<_, _> = (0..=limits::NODES).map(|uid| (uid.to_string(), Value::Null)).collect();
    assert_eq!(refusal(json!({"tasks_graph": nodes})), "there are more than 250000 nodes");
}
