//! What the engine can tell of a graph's run: why a node is as it is, and what is left for a retry.
#![cfg(test)]

use std::collections::BTreeSet;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use drover_api::TaskState;
use drover_engine::{Engine, Input};
use drover_model::{
    Action, Boot, Command, CommandKind, DeploymentId, Edges, Event, Graph, Group, Job, Node, NodeIx, Outcome,
    Place, Plan, Program, Reporting, Role, Target, Task, TaskIx, TaskName, Timestamp, Work,
};

/// Chains such as `a/install > /barrier > b/start`, in which a task without a node is a sync point. A task named
/// `solo` runs on one node at a time, and every node may fail.
fn plan(chains: &[&str]) -> Plan {
    fn place<'a>(list: &mut Vec<&'a str>, item: &'a str) -> u32 {
        if !list.contains(&item) {
            list.push(item);
        }
        list.iter().position(|&known| known == item).unwrap() as u32
    }
    let (mut labels, mut uids, mut names, mut pairs) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for chain in chains {
        let tasks: Vec<_> = chain.split(" > ").map(|label| TaskIx(place(&mut labels, label))).collect();
        pairs.extend(tasks.windows(2).map(|pair| (pair[0], pair[1])));
    }
    let tasks = labels.iter().map(|label| {
        let (uid, name) = label.split_once('/').unwrap();
        let node = (!uid.is_empty()).then(|| NodeIx(place(&mut uids, uid)));
        Task { node, name: place(&mut names, name), work: node.is_some().into(), fail_on_error: true }
    });
    let parameters = serde_json::value::to_raw_value(&()).unwrap();
    let job = Job {
        action: Arc::new(Action { task_type: "shell".into(), parameters }),
        place: Place::Node,
        touches: Vec::new(),
        timeout: Duration::from_secs(60),
        retries: 0,
        repeats: 0,
        interval: Duration::ZERO,
    };
    let name = |&text: &&str| TaskName { text: text.into(), limit: NonZeroU32::new((text == "solo").into()) };
    let graph = Graph {
        tasks: tasks.collect(),
        names: names.iter().map(name).collect(),
        works: vec![Work::Nothing, Work::Run(job)],
        edges: Edges::new(labels.len(), pairs),
        failures_block: true,
    };
    let members = (0..uids.len()).map(NodeIx::new).collect();
    Plan {
        nodes: uids
            .iter()
            .map(|&uid| Node { uid: uid.into(), target: Target::ssh(uid), role: Role::Member })
            .collect(),
        groups: vec![Group { name: "all".into(), members, budget: Some(99) }],
        program: Program::Graph(Arc::new(graph)),
        max_busy: None,
        reporting: Reporting::Failures,
    }
}

struct Run {
    engine: Engine,
    turns: i64,
    /// As `node/task`, in the order of their starts.
    started: Vec<String>,
}

impl Run {
    fn unprobed(plan: Plan) -> Self {
        let engine = Engine::new(DeploymentId::random(), Arc::new(plan));
        let mut run = Self { engine, turns: 0, started: Vec::new() };
        run.give(Input::Admit);
        run
    }

    fn new(plan: Plan) -> Self {
        let mut run = Self::unprobed(plan);
        run.answer_probes();
        run
    }

    fn answer_probes(&mut self) {
        for node in self.engine.unprobed() {
            self.give(Input::Probed {
                node,
                found: Ok(Boot { machine_id: "m".into(), boot_id: "b".into() }),
            });
        }
    }

    fn give(&mut self, input: Input) {
        self.turns += 1;
        let decided = self.engine.decide(Timestamp(self.turns), &[input], &mut |ledger, event| {
            if let Event::TaskStarted { node, task } = event {
                self.started.push(format!(
                    "{}/{}",
                    ledger.plan().node(node).uid,
                    ledger.plan().task_name(task)
                ));
            }
        });
        decided.unwrap();
    }

    fn node(&self, uid: &str) -> NodeIx {
        self.engine.ledger().plan().find_node(uid).unwrap()
    }

    fn exit(&mut self, uid: &str, status: i32) {
        let node = self.node(uid);
        let number = self.engine.ledger().node(node).in_flight().unwrap().number;
        self.give(Input::AttemptEnded { node, number, outcome: Outcome::exited(status) });
    }

    fn command(&mut self, kind: CommandKind) {
        let number = self.engine.ledger().commands_applied() + 1;
        self.give(Input::Command {
            number,
            command: Command { kind, actor: "on-call".into(), reason: None },
        });
    }

    fn busy(&self) -> Vec<String> {
        let ledger = self.engine.ledger();
        let busy = ledger.plan().members().filter(|&(node, _)| ledger.node(node).in_flight().is_some());
        busy.map(|(_, node)| node.uid.clone()).collect()
    }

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
    let mut whole = plan(&["a/done", "b/copy", "c/done"]);
    let Program::Graph(graph) = &mut whole.program else { panic!() };
    let Work::Run(job) = &mut Arc::make_mut(graph).works[1] else { panic!() };
    job.touches = vec!["a".into()];
    let mut run = Run::new(whole);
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
