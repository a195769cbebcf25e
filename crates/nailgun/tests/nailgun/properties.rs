//! Seeded, so that a run can be repeated. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` make a longer or another one.

use drover_model::{Plan, Work};
use drover_nailgun::{Request, read};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::{CONTEXT, graph, shell, with};

const SECRET: &str = "hunter2";

fn seeded() -> ProptestConfig {
    let config = ProptestConfig { failure_persistence: None, ..ProptestConfig::default() };
    let rng_seed = if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    ProptestConfig { rng_seed, cases: config.cases.max(2000), ..config }
}

/// Uses every field of both methods.
fn sound_requests() -> Value {
    let parameters = json!({"cmd": SECRET, "touches": ["2"], "strategy": {"type": "parallel", "amount": 2}});
    json!([
        {"method": "task_deploy", "respond_to": "resp", "args": {
            "task_uuid": "u", "noop_run": false, "dry_run": false,
            "tasks_graph": {
                "1": [{"id": "a", "required_for": [{"name": "s", "node_id": null}]}],
                "2": [with(shell("b"), "requires", json!([{"name": "a", "node_id": "1"}]))],
                "null": [{"id": "s", "type": "skipped"}],
            },
            "tasks_directory": {"a": {"type": "master_shell", "parameters": parameters, "fail_on_error": false}},
            "tasks_metadata": {
                "subgraphs": [{"start": ["a/1-2"], "end": ["b"]}],
                "fault_tolerance_groups": [{"name": "g", "node_ids": ["1"], "fault_tolerance": "50%"}],
                "node_statuses_transitions": {"successful": {"status": "ready"}},
            },
        }},
        {"method": "execute_tasks", "args": {
            "task_uuid": "v", "tasks": [{"type": "shell", "uids": [1, 2], "priority": 1, "parameters": parameters}],
        }},
    ])
}

fn pointers(value: &Value, path: &str) -> Vec<String> {
    let children: Vec<_> = match value {
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        Value::Object(entries) => entries.iter().map(|(key, item)| (key.clone(), item)).collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(key, child)| pointers(child, &format!("{path}/{key}")));
    below.chain([path.to_owned()]).collect()
}

fn assert_sound(plan: &Plan) {
    let graph = graph(plan);
    assert!(graph.edges.order().is_ok() && graph.edges.task_count() == graph.tasks.len());
    for task in &graph.tasks {
        assert!(task.node.is_none_or(|node| plan.node(node).is_member()));
        if let Work::Run(job) = &graph.works[task.work as usize] {
            assert!(task.node.is_some() && job.touches.iter().all(|uid| plan.find_node(uid).is_some()));
        }
    }
    assert!(plan.members().all(|(node, _)| plan.groups.iter().any(|group| group.members.contains(&node))));
}

/// Returns how many plans there were.
fn assert_sound_or_refused(body: &[u8]) -> usize {
    let mut plans = 0;
    for envelope in read(body).into_iter().flatten().flatten() {
        match envelope.request(&CONTEXT) {
            Ok(Request::Deploy(plan)) => {
                assert_sound(&plan);
                plans += 1;
            }
            Ok(Request::Stop { .. } | Request::Playbook(_) | Request::Launch(_)) => {}
            Err(refusal) => {
                assert!(!refusal.message.contains(SECRET), "{refusal}");
                assert!(refusal.line <= body.split(|&byte| byte == b'\n').count());
            }
        }
    }
    plans
}

#[test]
fn the_requests_that_are_damaged_below_start_out_sound() {
    assert_eq!(assert_sound_or_refused(sound_requests().to_string().as_bytes()), 2);
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_value_in_any_field_gives_a_sound_plan_or_a_refusal(
        changes in prop::collection::vec((any::<Index>(), any::<Index>()), 1..4),
    ) {
        let odd = json!([null, true, -1, 1.5, 1e300, "", "1", "a", "s", "null", "é\u{0}", "b/", [], [null], {},
                         [{"name": "b", "node_id": 2}], shell("a")]);
        let mut requests = sound_requests();
        for (place, value) in changes {
            let pointer = place.get(&pointers(&requests, "")).clone();
            *requests.pointer_mut(&pointer).unwrap() = value.get(odd.as_array().unwrap()).clone();
        }
        assert_sound_or_refused(format!("{requests:#}").as_bytes());
    }

    #[test]
    fn any_damage_to_the_bytes_gives_a_sound_plan_or_a_refusal(
        place in any::<Index>(),
        removed in 0..12_usize,
        inserted in select(&["", "\"", "\\", "\\ud800", "\\u0061", "é", "\n", ",", "]", "{", "\"id\":1,", "1e999"][..]),
    ) {
        let mut body = sound_requests().to_string().into_bytes();
        let start = place.index(body.len() - removed);
        body.splice(start..start + removed, inserted.bytes());
        assert_sound_or_refused(&body);
    }
}
