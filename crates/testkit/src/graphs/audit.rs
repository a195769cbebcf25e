//! Holds a graph's events to the promises. It shares no logic with the engine: where that counts and caches, this
//! works everything out afresh from the definitions, which only small graphs can afford.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::{
    CommandKind, Edges, Event, Graph, NodeIx, NodeState, Plan, Program, TaskIx, TaskStatus, Verdict, Work,
};

pub struct Audit {
    plan: Arc<Plan>,
    graph: Arc<Graph>,
    predecessors: Edges,
    order: Vec<TaskIx>,
    probed: BTreeSet<NodeIx>,
    failed: BTreeSet<NodeIx>,
    running: BTreeMap<NodeIx, TaskIx>,
    ended: BTreeMap<TaskIx, TaskStatus>,
    verdicts: BTreeMap<TaskIx, Vec<Verdict>>,
    final_states: BTreeMap<NodeIx, NodeState>,
    awaited_zones: Vec<String>,
    is_admitted: bool,
    is_paused: bool,
    is_told_to_stop: bool,
    has_ended: bool,
}

impl Audit {
    pub fn new(plan: Arc<Plan>) -> Self {
        let Program::Graph(graph) = &plan.program else { panic!("only a graph can be audited") };
        Self {
            predecessors: graph.edges.reversed(),
            order: graph.edges.order().expect("the graph has no cycle"),
            graph: Arc::clone(graph),
            plan,
            probed: BTreeSet::new(),
            failed: BTreeSet::new(),
            running: BTreeMap::new(),
            ended: BTreeMap::new(),
            verdicts: BTreeMap::new(),
            final_states: BTreeMap::new(),
            awaited_zones: Vec::new(),
            is_admitted: false,
            is_paused: false,
            is_told_to_stop: false,
            has_ended: false,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// Panics if the event breaks a promise.
    pub fn see(&mut self, event: &Event) {
        assert!(!self.has_ended, "{event:?} came after the end");
        match *event {
            Event::Admitted => self.is_admitted = true,
            Event::ZonesAwaited { ref zones } => self.awaited_zones.clone_from(zones),
            Event::NodeReached { node, .. } => _ = self.probed.insert(node),
            Event::NodeOffline { node, .. } => _ = (self.probed.insert(node), self.failed.insert(node)),
            Event::TaskStarted { node, task } => {
                assert!(self.startable().contains(&task), "{task:?} started out of turn");
                self.running.insert(node, task);
            }
            Event::AttemptStarted { node, .. } => self.check_attempt(self.running[&node]),
            Event::AttemptEnded { node, ref outcome } if outcome.verdict != Verdict::WrongBoot => {
                self.verdicts.entry(self.running[&node]).or_default().push(outcome.verdict);
            }
            Event::TaskEnded { node, task, status, .. } => self.end_task(node, task, status),
            Event::NodeEnded { node, state, .. } => self.end_node(node, state),
            Event::Commanded(ref command) => match command.kind {
                CommandKind::Pause | CommandKind::Resume => {
                    self.is_paused = command.kind == CommandKind::Pause
                }
                CommandKind::Stop | CommandKind::Kill | CommandKind::Reject => self.is_told_to_stop = true,
                other => panic!("the audit does not know {other:?}"),
            },
            Event::Ended { ref error } => {
                assert_eq!(self.final_states.len(), self.plan.members().count(), "a node has no final state");
                assert_eq!(error.is_some(), self.is_stopped(), "only a stop is an error: {error:?}");
                assert_eq!(self.startable(), [], "work was left undone");
                self.has_ended = true;
            }
            _ => {}
        }
    }

    /// The tasks that may start, or end without running, at this moment.
    pub fn startable(&self) -> Vec<TaskIx> {
        let is_any_probed = self.plan.members().any(|(node, _)| self.is_zone_probed(node));
        let is_prepared = self.is_admitted && (is_any_probed || self.plan.members().next().is_none());
        if !is_prepared || self.is_stopped() || self.is_paused {
            return Vec::new();
        }
        let blocked = self.blocked();
        let may_go = |&task: &TaskIx| match self.graph.task(task).node {
            _ if self.has_started(task) || blocked.contains(&task) => false,
            None => self.before(task).all(|before| self.is_spent(before, &blocked)),
            Some(node) => {
                let has_passed = |before| self.ended.get(&before).is_some_and(|status| status.passed());
                self.before(task).all(has_passed)
                    && !self.running.contains_key(&node)
                    && self.is_zone_open(node)
                    && self.has_slot(task)
            }
        };
        self.order.iter().copied().filter(may_go).collect()
    }

    fn neighbours(&self, node: NodeIx) -> impl Iterator<Item = NodeIx> {
        let zone = &self.plan.node(node).target.zone;
        self.plan.members().filter(move |(_, other)| other.target.zone == *zone).map(|(other, _)| other)
    }

    fn is_zone_probed(&self, node: NodeIx) -> bool {
        self.neighbours(node).all(|other| self.probed.contains(&other))
    }

    fn is_zone_open(&self, node: NodeIx) -> bool {
        let (zone, busy) = (
            &self.plan.node(node).target.zone,
            self.neighbours(node).filter(|it| self.running.contains_key(it)),
        );
        self.is_zone_probed(node)
            && !self.awaited_zones.iter().any(|awaited| Some(awaited.as_str()) == zone.as_deref())
            && self.plan.max_busy.is_none_or(|cap| busy.count() < cap.get() as usize)
    }

    fn check_attempt(&self, task: TaskIx) {
        let Work::Run(job) = self.graph.work(task) else { panic!("{task:?} has nothing to attempt") };
        let verdicts = self.verdicts.get(&task).map_or(&[][..], Vec::as_slice);
        let passes = verdicts.iter().filter(|&&verdict| verdict == Verdict::Passed).count();
        assert!(passes <= job.repeats as usize, "{task:?} ran again after it had passed");
        assert!(
            verdicts.len() - passes <= job.retries as usize,
            "{task:?} ran more often than its retries allow"
        );
    }

    fn end_task(&mut self, node: Option<NodeIx>, task: TaskIx, status: TaskStatus) {
        if status == TaskStatus::Skipped {
            assert!(self.startable().contains(&task), "{task:?} was skipped out of turn");
            assert_eq!(self.graph.work(task), &Work::Nothing, "{task:?} had work to do");
        } else {
            assert_eq!(
                node.and_then(|node| self.running.remove(&node)),
                Some(task),
                "{task:?} was not running"
            );
            let last = self.verdicts.get(&task).and_then(|verdicts| verdicts.last());
            let has_passed = last == Some(&Verdict::Passed) || self.graph.work(task) == &Work::Pretend;
            assert_eq!(status == TaskStatus::Ready, has_passed, "{task:?} is {status:?} after {last:?}");
        }
        assert!(
            status != TaskStatus::Ignored || !self.graph.task(task).fail_on_error,
            "a failure was ignored"
        );
        self.failed.extend(node.filter(|_| status == TaskStatus::Error));
        self.ended.insert(task, status);
    }

    fn end_node(&mut self, node: NodeIx, state: NodeState) {
        let own = || self.order.iter().filter(|&&task| self.graph.task(task).node == Some(node));
        let all_passed = own().all(|task| self.ended.get(task).is_some_and(|status| status.passed()));
        let truth = match (self.failed.contains(&node), all_passed) {
            (true, _) => NodeState::Error,
            (false, true) => NodeState::Ready,
            (false, false) => NodeState::Stopped,
        };
        assert_eq!(state, truth, "the final state of {node:?}");
        let blocked = self.blocked();
        let has_no_more = own().all(|task| self.ended.contains_key(task) || blocked.contains(task));
        assert!(
            !self.running.contains_key(&node) && (has_no_more || self.is_stopped()),
            "{node:?} ended early"
        );
        assert_eq!(self.final_states.insert(node, state), None, "{node:?} ended twice");
    }

    fn before(&self, task: TaskIx) -> impl Iterator<Item = TaskIx> {
        self.predecessors.successors(task).iter().copied()
    }

    fn has_started(&self, task: TaskIx) -> bool {
        self.ended.contains_key(&task) || self.running.values().any(|&running| running == task)
    }

    fn has_slot(&self, task: TaskIx) -> bool {
        let name = self.graph.name(task);
        let taken = self.running.values().filter(|&&running| self.graph.name(running) == name).count();
        self.graph.work(task) == &Work::Nothing || name.limit.is_none_or(|limit| taken < limit.get() as usize)
    }

    fn blocked(&self) -> BTreeSet<TaskIx> {
        let mut blocked = BTreeSet::new();
        for &task in self.order.iter().filter(|&&task| !self.has_started(task)) {
            let dooms =
                |before| blocked.contains(&before) || self.ended.get(&before) == Some(&TaskStatus::Error);
            if self
                .graph
                .task(task)
                .node
                .is_some_and(|node| self.failed.contains(&node) || self.before(task).any(dooms))
            {
                blocked.insert(task);
            }
        }
        blocked
    }

    /// It has ended, or is blocked with nothing upstream that runs or still can.
    fn is_spent(&self, task: TaskIx, blocked: &BTreeSet<TaskIx>) -> bool {
        let upstream = self.predecessors.reachable_from([task]);
        let is_over = |task: &TaskIx| self.ended.contains_key(task) || blocked.contains(task);
        self.order.iter().filter(|task| upstream[task.index()]).all(is_over)
    }

    fn is_stopped(&self) -> bool {
        let blocked_nodes = self.blocked().into_iter().filter_map(|task| self.graph.task(task).node);
        let charged: BTreeSet<_> = blocked_nodes.chain(self.failed.iter().copied()).collect();
        let spent = |members: &[NodeIx]| members.iter().filter(|node| charged.contains(node)).count() as u32;
        let mut groups = self.plan.groups.iter();
        self.is_told_to_stop
            || groups.any(|group| group.budget.is_some_and(|budget| spent(&group.members) > budget))
    }
}
