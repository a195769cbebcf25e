//! What the engine can tell of a graph's run: why a node is as it is, and what is left for a retry.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use drover_engine::Input;
use drover_model::TaskState;
use drover_model::{CommandKind, Group, NodeIx, Plan, Role, TaskIx};
use drover_testkit::graphs::PlanBuilder;

use crate::run::Run;

/// A task named `solo` runs on one node at a time, and every node may fail.
fn plan(chains: &[&str]) -> Plan {
    let plan = PlanBuilder::of(chains).limit("solo", 1).plan();
    let members = plan.members().map(|(node, _)| node).collect();
    Plan { groups: vec![Group { name: "all".into(), members, budget: Some(99) }], ..plan }
}

impl Run {
    fn why(&self, uid: &str) -> String {
        self.engine.why(self.node(uid)).summary
    }

    fn chain(&self, uid: &str) -> String {
        let steps = self.engine.why(self.node(uid)).chain.into_iter();
        let steps =
            steps.map(|step| format!("{}/{} {:?}", step.node.unwrap_or_default(), step.task, step.state));
        steps.collect::<Vec<_>>().join(", ")
    }
}

#[test]
fn a_wait_is_traced_through_sync_points_to_the_task_that_has_run_longest() {
    let mut run = Run::new(plan(&["a/first > a/second > /barrier > c/last", "b/slow > /barrier"]));
    run.exit("a", 0);
    assert_eq!(run.why("c"), "waiting for task \"slow\" on node b, which is running");
    assert_eq!(run.chain("c"), "c/last Pending, /barrier Pending, b/slow Running");
    assert_eq!(run.why("a"), "running task \"second\"");
}

#[test]
fn a_wait_names_the_limit_that_holds_a_task_back() {
    let run = Run::new(plan(&["a/solo", "b/solo > c/next"]));
    let limit = "needs a slot: its strategy allows 1 at a time, and it is running on a";
    assert_eq!(run.why("b"), format!("task \"solo\" {limit}"));
    assert_eq!(run.why("c"), format!("waiting for task \"solo\" on node b, which {limit}"));

    let run = Run::new(Plan { max_busy: NonZeroU32::new(1), ..plan(&["a/work", "b/work"]) });
    assert_eq!(run.why("b"), "task \"work\" needs a slot: the cap on busy nodes is 1");
}

#[test]
fn probes_pauses_and_stops_are_reasons_too() {
    let mut run = Run::unprobed(plan(&["a/first > b/second"]));
    assert_eq!(run.why("b"), "no task starts until every node has been probed; no answer yet from a, b");
    run.answer_probes();
    run.command(CommandKind::Pause);
    assert_eq!(run.why("b"), "no task may start: paused by on-call");
    run.command(CommandKind::Stop);
    assert_eq!(run.why("b"), "cut short: stopped by on-call");
}

#[test]
fn a_blocked_node_is_traced_to_the_task_that_failed() {
    let mut run = Run::new(plan(&["a/db > b/one > b/two > b/three > c/web"]));
    run.exit("a", 3);
    assert_eq!(run.why("c"), "blocked by node a: task \"db\" failed: exit status 3");
    assert_eq!(run.chain("c"), "c/web Blocked, b/three Blocked, b/one Blocked, a/db Error");
    assert_eq!(run.engine.unstarted(run.node("c")), [(TaskIx(4), TaskState::Blocked)]);
}

#[test]
fn a_node_that_needs_another_task_of_a_failed_node_is_traced_to_the_one_that_failed() {
    let mut run = Run::new(plan(&["a/bad", "b/gate > a/good > c/web"]));
    run.exit("a", 1);
    assert_eq!(run.chain("c"), "c/web Blocked, a/good Blocked, a/bad Error");
}

#[test]
fn a_node_behind_an_offline_one_says_so() {
    let mut run = Run::unprobed(plan(&["a/db > b/web"]));
    run.give(Input::Probed { node: run.node("a"), found: Err("connection refused".into()) });
    run.answer_probes();
    assert_eq!(run.why("b"), "blocked by node a: offline: connection refused");
}

#[test]
fn a_retry_leaves_out_what_passed_and_keeps_the_order_through_it() {
    let mut run = Run::new(plan(&["a/early > a/bad > /barrier > b/good > c/late"]));
    for (uid, status) in [("a", 0), ("a", 1), ("b", 0)] {
        run.exit(uid, status);
    }
    assert_eq!(run.engine.remainder(), None, "it has not ended");
    run.exit("c", 1);

    let left = run.engine.remainder().unwrap();
    assert_eq!(left.nodes.iter().map(|node| node.uid.as_str()).collect::<Vec<_>>(), ["a", "c"]);
    assert_eq!(
        left.groups,
        [Group { name: "all".into(), members: vec![NodeIx(0), NodeIx(1)], budget: Some(99) }]
    );
    let mut retry = Run::new(left);
    assert_eq!(retry.started, ["a/bad"]);
    retry.exit("a", 0);
    retry.exit("c", 0);
    assert_eq!(retry.started, ["a/bad", "c/late"]);
    assert_eq!(retry.engine.remainder(), None, "everything has passed");
}

#[test]
fn a_retry_can_still_reach_a_finished_node_that_a_task_touches() {
    let whole =
        PlanBuilder::of(&["a/done", "b/copy", "c/done"]).job("b/copy", |job| job.touches = vec!["a".into()]);
    let mut run = Run::new(whole.plan());
    for (uid, status) in [("a", 0), ("b", 1), ("c", 0)] {
        run.exit(uid, status);
    }
    let nodes = run.engine.remainder().unwrap().nodes;
    let roles: Vec<_> = nodes.iter().map(|node| (node.uid.as_str(), node.role)).collect();
    assert_eq!(roles, [("b", Role::Member), ("a", Role::Auxiliary)]);
}

#[test]
fn retries_of_any_graph_pass_each_task_exactly_once() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let labels: Vec<_> =
            (0..14).map(|n| format!("{}/t{n}", ["a", "b", "c", "d", ""][random.usize(..5)])).collect();
        let mut chains = labels.clone();
        chains.extend((0..18).map(|_| {
            let after = random.usize(1..labels.len());
            format!("{} > {}", labels[random.usize(..after)], labels[after])
        }));
        let mut left = Some(plan(&chains.iter().map(String::as_str).collect::<Vec<_>>()));
        let mut passed = BTreeSet::new();
        while let Some(plan) = left {
            let mut run = Run::new(plan);
            while let Some(uid) = random.choice(run.busy()) {
                let task = run.started.iter().rfind(|label| label.starts_with(&uid)).unwrap().clone();
                let fails = random.u8(..5) == 0;
                assert!(!passed.contains(&task), "seed {seed}: {task} ran after it had passed");
                passed.extend((!fails).then_some(task));
                run.exit(&uid, fails.into());
            }
            left = run.engine.remainder();
        }
        assert_eq!(
            passed,
            labels.into_iter().filter(|label| !label.starts_with('/')).collect(),
            "seed {seed}"
        );
    }
}
