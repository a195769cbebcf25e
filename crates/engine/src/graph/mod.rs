//! The scheduler of task graphs.

mod dispatch;
mod flow;
mod remainder;
mod retries;
mod units;
mod why;

pub use self::remainder::part_of_graph;

use std::sync::{Arc, OnceLock};

use drover_guard::Guards;
use drover_model::snapshot::{SnapshotError, SnapshotReader, SnapshotWriter, absent_plan};
use drover_model::{
    Boot, Event, Graph, IllegalEvent, Ledger, MASTER, NodeIx, NodeState, Place, Plan, StopReason, TaskIx,
    TaskState, TaskStatus, Timestamp, Why, Work, ZoneIx,
};
use serde::{Deserialize, Serialize};

use self::dispatch::Dispatch;
use self::flow::{Effect, Flow, Standing};
use self::retries::{Course, Review};
use self::units::Units;
pub use self::units::units_of_graph;
use self::why::Map;
use crate::queue::{NodeQueue, Timers};
use crate::scheduler::{Decision, Question, Scheduler, Unit};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct GraphScheduler {
    #[serde(skip, default = "absent_plan")]
    plan: Arc<Plan>,
    #[serde(skip)]
    graph: Arc<Graph>,
    master: Option<NodeIx>,
    flow: Flow,
    dispatch: Dispatch,
    #[serde(skip)]
    units: Option<Units>,
    members: Vec<Member>,
    /// For each zone, how many of its members have not been probed. None starts a task before all have.
    unprobed: Vec<usize>,
    /// Until then not even a sync point opens.
    is_any_zone_probed: bool,
    /// How many of the nodes, in order, have been considered for a probe.
    #[serde(skip)]
    probes_asked: usize,
    /// Nodes whose running task may need an attempt, or an end.
    tasks_to_review: NodeQueue,
    /// Nodes that may need to be charged, or ended.
    nodes_to_review: NodeQueue,
    /// These are charged before the nodes that they block, so that a stop names the group where the trouble began.
    just_failed: NodeQueue,
    retry_timers: Timers,
    /// Only explanations need it.
    #[serde(skip)]
    map: OnceLock<Map>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Member {
    probed: bool,
    tasks_passed: u32,
    last_attempt_ended_at: Timestamp,
    trouble: Option<Trouble>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Trouble {
    Failed(Arc<str>),
    Blocked(Arc<str>),
}

impl Scheduler for GraphScheduler {
    fn apply(&mut self, ledger: &Ledger, at: Timestamp, event: &Event) -> Result<(), IllegalEvent> {
        self.check(event)?;
        match *event {
            Event::Admitted => self.follow_flow(ledger, None),
            Event::NodeReached { node, .. } => self.note_probe(ledger, node),
            Event::NodeOffline { node, ref cause } => {
                self.note_probe(ledger, node);
                self.fail_node(ledger, node, None, format!("offline: {cause}"));
            }
            Event::TaskStarted { node, task } => {
                self.flow.start(&self.graph, task);
                self.dispatch.take_slot(&self.graph, task);
                self.tasks_to_review.push_back(node);
            }
            Event::AttemptEnded { node, .. } => {
                self.members[node.index()].last_attempt_ended_at = at;
                self.tasks_to_review.push_back(node);
            }
            Event::TaskEnded { node, task, status, ref cause } => {
                self.note_end(ledger, node, task, status, cause.as_deref().unwrap_or_default());
            }
            Event::Commanded(_)
            | Event::Stopped(_)
            | Event::DrainExpired
            | Event::Readmitted
            | Event::ZonesAwaited { .. } => {
                for (node, _) in self.plan.members() {
                    self.tasks_to_review.push_back(node);
                    self.nodes_to_review.push_back(node);
                }
                self.dispatch.recall_deferred();
            }
            Event::RoomTaken { ref nodes, .. } => {
                for &node in nodes {
                    self.units.iter_mut().for_each(|units| units.note_room(node));
                    self.dispatch.recall(node);
                }
            }
            Event::NodeEnded { node, .. } => self.units.iter_mut().for_each(|units| units.note_end(node)),
            _ => {}
        }
        Ok(())
    }

    fn next(&mut self, ledger: &Ledger, now: Timestamp) -> Option<Decision> {
        self.next_event(ledger, now)
            .map(Decision::Record)
            .or_else(|| self.next_probe(ledger).map(Decision::Ask))
    }

    fn hear_probe(&mut self, ledger: &Ledger, node: NodeIx, found: &Result<Boot, String>) -> Option<Event> {
        self.awaits_probe(ledger, node).then(|| match found {
            Ok(boot) => Event::NodeReached { node, boot: Arc::new(boot.clone()) },
            Err(cause) => Event::NodeOffline { node, cause: cause.clone() },
        })
    }

    fn duplicate(&self) -> Box<dyn Scheduler> {
        Box::new(Self { probes_asked: 0, ..self.clone() })
    }

    fn save(&self, snapshot: &mut SnapshotWriter) -> Result<(), SnapshotError> {
        snapshot.put(self)
    }

    fn restored(
        &self,
        _ledger: &Ledger,
        snapshot: &mut SnapshotReader<'_>,
    ) -> Result<Box<dyn Scheduler>, SnapshotError> {
        Ok(Box::new(Self {
            plan: Arc::clone(&self.plan),
            graph: Arc::clone(&self.graph),
            ..snapshot.take()?
        }))
    }

    fn set_guards(&mut self, ledger: &Ledger, guards: &Arc<Guards>) {
        self.units = Units::new(&self.plan, &self.graph, guards).map(|units| units.caught_up_with(ledger));
        self.dispatch.recall_deferred();
    }

    fn wanted_room(&self, ledger: &Ledger) -> Vec<Unit> {
        self.units.as_ref().map_or_else(Vec::new, |units| units.wanted_room(ledger))
    }

    fn is_at_rest(&self, ledger: &Ledger) -> bool {
        let is_out = |node| !has_begun(ledger, node) || ledger.node(node).state.is_final();
        let is_unhindered = |node| match ledger.awaited_zone(node) {
            Some(_) => is_out(node),
            None => self.members[node.index()].probed,
        };
        let members = || self.plan.members().map(|(node, _)| node);
        ledger.busy_nodes() == 0
            && (ledger.may_advance() && members().all(is_unhindered) || members().all(is_out))
    }

    fn wake_at(&self) -> Option<Timestamp> {
        self.retry_timers.earliest()
    }

    fn error(&self, ledger: &Ledger) -> Option<String> {
        why::unexcused_failures(ledger)
    }

    fn wait(&self, ledger: &Ledger, node: NodeIx) -> Why {
        let has_startable_task = self.is_zone_probed(ledger, node)
            && self.flow.tasks_of(node).iter().any(|&task| self.flow.is_startable(task));
        let awaited = self.units.as_ref().and_then(|units| units.awaited(ledger, node, has_startable_task));
        awaited.map_or_else(|| self.trace_wait(ledger, node), |awaited| awaited.to_owned().into())
    }

    fn root_cause(&self, ledger: &Ledger, node: NodeIx) -> Option<Why> {
        self.trace_failure(ledger, node)
    }

    fn unstarted(&self, node: NodeIx) -> Vec<(TaskIx, TaskState)> {
        self.unstarted_in_order(node)
    }

    fn remainder(&self, ledger: &Ledger) -> Option<Plan> {
        remainder::plan(&self.plan, &self.graph, |task| self.has_passed(ledger, task))
    }
}

/// A unit has begun as a whole once it has its room.
fn has_begun(ledger: &Ledger, node: NodeIx) -> bool {
    ledger.node(node).state != NodeState::Pending || ledger.node(node).has_room()
}

impl GraphScheduler {
    pub(crate) fn new(ledger: &Ledger, graph: &Arc<Graph>) -> Self {
        let (plan, mut unprobed) = (ledger.plan(), vec![0; ledger.zones().len()]);
        plan.members().for_each(|(node, _)| unprobed[ledger.zone_of(node).index()] += 1);
        let node_count = plan.nodes.len();
        Self {
            plan: Arc::clone(plan),
            graph: Arc::clone(graph),
            master: plan.find_node(MASTER),
            flow: Flow::new(graph, node_count),
            dispatch: Dispatch::new(graph, node_count),
            units: None,
            members: vec![Member::default(); node_count],
            unprobed,
            is_any_zone_probed: plan.members().next().is_none(),
            probes_asked: 0,
            tasks_to_review: NodeQueue::new(node_count),
            nodes_to_review: NodeQueue::new(node_count),
            just_failed: NodeQueue::new(node_count),
            retry_timers: Timers::default(),
            map: OnceLock::new(),
        }
    }

    fn check(&self, event: &Event) -> Result<(), IllegalEvent> {
        let may_be = |node, task: TaskIx, may_have_started| {
            self.graph.tasks.get(task.index()).is_some_and(|planned| planned.node == node)
                && (self.flow.is_startable(task)
                    || may_have_started && self.flow.standing(task) == Standing::Started)
        };
        let is_next = match *event {
            Event::TaskStarted { node, task } => may_be(Some(node), task, false),
            Event::TaskEnded { node, task, .. } => may_be(node, task, true),
            Event::NodeReached { node, .. } | Event::NodeOffline { node, .. } => {
                self.plan.node(node).is_member() && !self.members[node.index()].probed
            }
            _ => true,
        };
        is_next.then_some(()).ok_or(IllegalEvent("it is not its node's next step"))
    }

    fn awaits_probe(&self, ledger: &Ledger, node: NodeIx) -> bool {
        ledger.is_admitted()
            && self.plan.node(node).is_member()
            && !ledger.node(node).state.is_final()
            && !self.members[node.index()].probed
    }

    fn is_zone_probed(&self, ledger: &Ledger, node: NodeIx) -> bool {
        self.unprobed[ledger.zone_of(node).index()] == 0
    }

    fn next_probe(&mut self, ledger: &Ledger) -> Option<Question> {
        while ledger.is_admitted() && self.probes_asked < self.members.len() {
            let node = NodeIx::new(self.probes_asked);
            self.probes_asked += 1;
            if self.awaits_probe(ledger, node) {
                return Some(Question::Probe { node, run_as: self.plan.node(node).target.run_as.clone() });
            }
        }
        None
    }

    fn next_event(&mut self, ledger: &Ledger, now: Timestamp) -> Option<Event> {
        while let Some(node) = self.retry_timers.pop_due(now) {
            self.tasks_to_review.push_back(node);
        }
        while let Some(node) = self.tasks_to_review.pop() {
            if let Some(event) = self.review_task(ledger, node, now) {
                return Some(event);
            }
        }
        while let Some(node) = self.just_failed.pop().or_else(|| self.nodes_to_review.pop()) {
            if let Some(event) = self.review_node(ledger, node) {
                return Some(event);
            }
        }
        if !self.is_any_zone_probed {
            return None;
        }
        let is_probed = |zone: ZoneIx| self.unprobed[zone.index()] == 0;
        let mut may_run = |node| {
            let lacks_room = self.units.as_mut().is_some_and(|units| units.holds_back(ledger, node));
            !lacks_room && (has_begun(ledger, node) || ledger.may_begin_hosts())
        };
        let task = self.dispatch.next(&self.graph, ledger, &self.flow, is_probed, &mut may_run)?;
        Some(match (self.graph.task(task).node, self.graph.work(task)) {
            (Some(node), Work::Run(_) | Work::Pretend) => Event::TaskStarted { node, task },
            (node, _) => Event::TaskEnded { node, task, status: TaskStatus::Skipped, cause: None },
        })
    }

    fn note_probe(&mut self, ledger: &Ledger, node: NodeIx) {
        self.members[node.index()].probed = true;
        self.unprobed[ledger.zone_of(node).index()] -= 1;
        self.is_any_zone_probed |= self.is_zone_probed(ledger, node);
        self.nodes_to_review.push_back(node);
    }

    fn note_end(
        &mut self,
        ledger: &Ledger,
        node: Option<NodeIx>,
        task: TaskIx,
        status: TaskStatus,
        cause: &str,
    ) {
        if let Some(node) = node {
            self.members[node.index()].tasks_passed += u32::from(status.passed());
            self.nodes_to_review.push_back(node);
            self.dispatch.free_node(node);
        }
        if self.flow.standing(task) == Standing::Started {
            self.dispatch.free_slot(&self.graph, ledger, task);
        }
        if status.passed() {
            self.flow.pass(&self.graph, task);
            self.follow_flow(ledger, None);
        } else if let (Some(node), TaskStatus::Error) = (node, status) {
            let cause = format!("task \"{}\" failed: {cause}", self.plan.task_name(task));
            self.fail_node(ledger, node, Some(task), cause);
        }
    }

    fn fail_node(&mut self, ledger: &Ledger, node: NodeIx, task: Option<TaskIx>, cause: String) {
        let blockage = format!("blocked by node {}: {cause}", self.plan.node(node).uid);
        self.members[node.index()].trouble = Some(Trouble::Failed(cause.into()));
        self.just_failed.push_back(node);
        self.flow.fail_node(&self.graph, node, task);
        self.follow_flow(ledger, Some(Trouble::Blocked(blockage.into())));
    }

    fn follow_flow(&mut self, ledger: &Ledger, blockage: Option<Trouble>) {
        for effect in self.flow.take_effects() {
            match effect {
                Effect::Startable(task) => self.dispatch.offer(&self.graph, ledger, task),
                Effect::Blocked(node) => {
                    let trouble = &mut self.members[node.index()].trouble;
                    *trouble = trouble.take().or_else(|| blockage.clone());
                    self.nodes_to_review.push_back(node);
                }
            }
        }
    }

    fn review_task(&mut self, ledger: &Ledger, node: NodeIx, now: Timestamp) -> Option<Event> {
        let run =
            ledger.node(node).running_task().filter(|_| ledger.node(node).running_attempt().is_none())?;
        let ended =
            |status, cause| Some(Event::TaskEnded { node: Some(node), task: run.task, status, cause });
        let Work::Run(job) = self.graph.work(run.task) else {
            return ended(TaskStatus::Ready, None);
        };
        let fail_on_error = self.graph.task(run.task).fail_on_error;
        let idle_since = self.members[node.index()].last_attempt_ended_at;
        let review = Review { ledger, job, fail_on_error, run, idle_since };
        match review.course(now) {
            Course::End(status, cause) => ended(status, cause),
            Course::Attempt(due) if due > now => {
                self.retry_timers.set(due, node);
                None
            }
            Course::Attempt(_) => {
                let Some(on) = (if job.place == Place::Master { self.master } else { Some(node) }) else {
                    return ended(
                        TaskStatus::Error,
                        Some("the plan does not say how to reach master".to_owned()),
                    );
                };
                let run_as = self.plan.node(on).target.run_as.clone();
                Some(Event::AttemptStarted {
                    node,
                    on,
                    deadline: Some(review.deadline()),
                    action: None,
                    run_as,
                    only_looks: false,
                    blobs: Vec::new(),
                    is_unstamped: false,
                })
            }
        }
    }

    fn review_node(&mut self, ledger: &Ledger, node: NodeIx) -> Option<Event> {
        let (member, status) = (&self.members[node.index()], ledger.node(node));
        if status.state.is_final() {
            return None;
        }
        let is_offline = member.probed && status.boot.is_none();
        if let (Some(Trouble::Failed(cause) | Trouble::Blocked(cause)), false) =
            (&member.trouble, status.charged)
            && (self.graph.failures_block || is_offline)
        {
            self.nodes_to_review.push_back(node);
            return Some(Event::NodeCharged { node, cause: Arc::clone(cause) });
        }
        // A probe may yet show that the node is offline. An operator does not wait to hear it, and no stop waits for a worker.
        let hurried = ledger.stop().is_some_and(|stop| {
            stop.kills
                || matches!(stop.reason, StopReason::Operator(_))
                || ledger.awaited_zone(node).is_some()
        });
        if status.running_task().is_some() || !(member.probed || hurried) {
            return None;
        }
        let (state, cause) = match &member.trouble {
            Some(Trouble::Failed(cause)) => (NodeState::Error, Some(Arc::clone(cause))),
            None if member.tasks_passed == status.tasks_total => (NodeState::Ready, None),
            _ if ledger.stop().is_none() && self.flow.has_waiting_tasks(node) => return None,
            Some(Trouble::Blocked(cause)) => (NodeState::Stopped, Some(Arc::clone(cause))),
            None => (NodeState::Stopped, None),
        };
        Some(Event::NodeEnded { node, state, cause })
    }
}
