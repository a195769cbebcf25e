//! The state of a deployment, as its events tell it. Both schedulers, the reports and the store read it.

mod apply;
mod holds;
mod node;
mod room;
mod zones;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::playbook::{PlaybookEvent, Recap, Stage};
use crate::snapshot::{SnapshotError, SnapshotReader, absent_plan};
use crate::{
    Attempt, AttemptId, DeploymentId, DeploymentState, Group, GroupIx, Hold, HoldKind, Mask, NodeIx, Plan,
    StopReason, Timestamp, ZoneIx, text,
};
pub use apply::IllegalEvent;
pub use node::{AttemptRun, NodeStatus, TaskRun};
pub use room::Room;
pub use zones::ZoneStatus;

/// Enough to recognise a failure in a message, however many nodes it took.
const NODES_NAMED_IN_A_STOP: usize = 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ledger {
    id: DeploymentId,
    #[serde(skip, default = "absent_plan")]
    plan: Arc<Plan>,
    /// The events that have added to the plan, or to the mask. A snapshot has these in place of both.
    additions: rpds::VectorSync<PlaybookEvent>,
    began: bool,
    admitted: bool,
    has_started_a_task: bool,
    /// While other deployments may have its nodes: the units that wait for a repair.
    yielded: Option<Vec<Vec<NodeIx>>>,
    ending: Option<Result<(), String>>,
    /// Oldest first.
    holds: Vec<Hold>,
    /// How many holds the plan has asked for.
    holds_numbered: u32,
    /// The guards whose approval it has, or awaits.
    guards_consulted: Vec<String>,
    /// The stop that follows once the hosts that have begun have finished.
    closing: Option<StopReason>,
    stop: Option<Stop>,
    /// How often the guards have made room.
    grants: u32,
    /// The batch of a playbook that began last.
    batch: Option<usize>,
    commands_applied: u32,
    /// The last command has ended the last hold.
    has_just_resumed: bool,
    nodes: Vec<NodeStatus>,
    /// For each node, the groups that it is in.
    groups_of: Vec<Vec<GroupIx>>,
    /// For each group, its charged members.
    spent: Vec<u32>,
    breached: Option<GroupIx>,
    zones: Vec<ZoneStatus>,
    /// For each node, the zone that it is in.
    zone_of: Vec<ZoneIx>,
    open_nodes: usize,
    busy_nodes: u32,
    attempts_started: u64,
    tasks_total: u64,
    /// Tasks that have ended, or never will because their node has.
    tasks_behind: u64,
    recap: Recap,
    #[serde(skip)]
    mask: Arc<Mask>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stop {
    /// The first reason given. A later one can only add a kill.
    pub reason: StopReason,
    pub at: Timestamp,
    pub kills: bool,
}

impl Ledger {
    pub fn new(id: DeploymentId, plan: Arc<Plan>) -> Self {
        let mut ledger = Self {
            id,
            additions: rpds::Vector::new_sync(),
            began: false,
            admitted: false,
            has_started_a_task: false,
            yielded: None,
            ending: None,
            holds: Vec::new(),
            holds_numbered: 0,
            guards_consulted: plan.terms.approved_guards.clone(),
            closing: None,
            stop: None,
            grants: 0,
            batch: None,
            commands_applied: 0,
            has_just_resumed: false,
            nodes: Vec::new(),
            groups_of: Vec::new(),
            spent: Vec::new(),
            breached: None,
            zones: Vec::new(),
            zone_of: Vec::new(),
            open_nodes: 0,
            busy_nodes: 0,
            attempts_started: 0,
            tasks_total: 0,
            tasks_behind: 0,
            recap: Recap::default(),
            mask: Arc::new(Mask::new(&plan.secrets())),
            plan,
        };
        ledger.take_stock();
        let plan = Arc::clone(&ledger.plan);
        ledger.nodes.iter_mut().for_each(|node| node.is_exposed = plan.playbook().is_none());
        for quorum in &plan.terms.quorums {
            ledger.hold(HoldKind::Approval, quorum.describe(), Some(quorum));
        }
        ledger
    }

    /// The later state that a snapshot has. This one must know no event.
    pub fn restored(&self, snapshot: &mut SnapshotReader<'_>) -> Result<Self, SnapshotError> {
        let (saved, mut plan, mut secrets) = (snapshot.take::<Self>()?, Arc::clone(&self.plan), Vec::new());
        for event in &saved.additions {
            plan.follow(event).map_err(|_| SnapshotError::Unreadable)?;
            if let PlaybookEvent::Concealed(more) = event {
                secrets.extend_from_slice(more);
            }
        }
        match saved.id == self.id && saved.nodes.len() == plan.nodes.len() {
            true => Ok(Self { plan, mask: Arc::new(self.mask.and(&secrets)), ..saved }),
            false => Err(SnapshotError::Unreadable),
        }
    }

    /// Works out all that follows from who the plan's members are.
    fn take_stock(&mut self) {
        self.nodes.resize_with(self.plan.nodes.len(), NodeStatus::default);
        (self.tasks_total, self.tasks_behind) = (0, 0);
        for (node, total) in self.nodes.iter_mut().zip(self.plan.tasks_per_node()) {
            node.tasks_total = total;
            self.tasks_total += u64::from(total);
            self.tasks_behind +=
                u64::from(if node.state.is_final() { total } else { node.tasks_ended.min(total) });
        }
        self.open_nodes = self.plan.members().filter(|&(node, _)| !self.node(node).state.is_final()).count();
        self.groups_of = vec![Vec::new(); self.nodes.len()];
        for (ix, group) in self.plan.groups.iter().enumerate() {
            group.members.iter().for_each(|node| self.groups_of[node.index()].push(GroupIx::new(ix)));
        }
        let charged =
            |group: &Group| group.members.iter().filter(|&&node| self.node(node).charged).count() as u32;
        self.spent = self.plan.groups.iter().map(charged).collect();
        self.sort_into_zones();
    }

    /// Hides the deployment's secrets.
    pub fn mask(&self) -> &Arc<Mask> {
        &self.mask
    }

    pub fn id(&self) -> DeploymentId {
        self.id
    }

    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    pub fn node(&self, node: NodeIx) -> &NodeStatus {
        &self.nodes[node.index()]
    }

    pub fn state(&self) -> DeploymentState {
        match &self.ending {
            Some(Ok(())) => DeploymentState::Ready,
            Some(Err(_)) => DeploymentState::Error,
            None if self.stop.is_some() => DeploymentState::Stopping,
            None if self.holds.iter().any(|hold| self.pauses(hold)) => DeploymentState::Paused,
            None if self.closing.is_some() => DeploymentState::Stopping,
            None if self.admitted => DeploymentState::Running,
            None => DeploymentState::Waiting,
        }
    }

    pub fn has_begun(&self) -> bool {
        self.began
    }

    /// How many of a playbook's tasks have changed something there. A harmless play changes nothing, although Ansible counts
    /// each of its commands as a change.
    pub fn changes_on(&self, node: NodeIx) -> Option<u32> {
        self.recap.counts(node).map(|counts| if self.node(node).is_exposed { counts.changed } else { 0 })
    }

    /// After it, no host begins.
    pub fn last_moment_to_begin(&self) -> Option<Timestamp> {
        let terms = &self.plan.terms;
        terms.not_after.into_iter().chain(terms.begin_by.filter(|_| !self.has_started_a_task)).min()
    }

    /// Whether a schedule's deployment has ended because no task had begun in time.
    pub fn has_ended_for_lateness(&self) -> bool {
        let reason = self.stop.as_ref().map(|stop| &stop.reason).or(self.closing.as_ref());
        self.has_ended() && self.plan.terms.begin_by.is_some() && reason == Some(&StopReason::Overdue)
    }

    pub fn is_admitted(&self) -> bool {
        self.admitted
    }

    /// Whether it has yet to get its nodes, or to get them back.
    pub fn lacks_nodes(&self) -> bool {
        !self.admitted || self.yielded.is_some()
    }

    /// Set while other deployments may have its nodes. It has the units that wait for a repair.
    pub fn yielded(&self) -> Option<&[Vec<NodeIx>]> {
        self.yielded.as_deref()
    }

    pub fn has_ended(&self) -> bool {
        self.ending.is_some()
    }

    pub fn stop(&self) -> Option<&Stop> {
        self.stop.as_ref()
    }

    /// A stop or the end makes them moot.
    pub fn holds(&self) -> &[Hold] {
        if self.stop.is_none() && !self.has_ended() { &self.holds } else { &[] }
    }

    pub fn is_killing(&self) -> bool {
        self.stop.as_ref().is_some_and(|stop| stop.kills)
    }

    /// The first group to have spent more than its budget.
    pub fn breached(&self) -> Option<GroupIx> {
        self.breached
    }

    /// How many of the group's members are charged.
    pub fn spent(&self, group: GroupIx) -> u32 {
        self.spent[group.index()]
    }

    pub fn groups_of(&self, node: NodeIx) -> &[GroupIx] {
        &self.groups_of[node.index()]
    }

    /// Whether one of its groups says how many may fail.
    pub fn has_budget(&self, node: NodeIx) -> bool {
        self.groups_of(node).iter().any(|group| self.plan.groups[group.index()].budget.is_some())
    }

    /// Whether tasks may move at all, even those that run nothing.
    pub fn may_advance(&self) -> bool {
        !self.lacks_nodes()
            && self.ending.is_none()
            && self.stop.is_none()
            && self.breached.is_none()
            && !self.holds.iter().any(Hold::halts_tasks)
    }

    /// Whether a host may start the first task of its play.
    pub fn may_begin_hosts(&self) -> bool {
        self.may_advance() && self.closing.is_none() && !self.holds.iter().any(|hold| hold.after_host)
    }

    pub fn closing(&self) -> Option<&StopReason> {
        self.closing.as_ref()
    }

    /// The batch of a playbook that began last.
    pub fn stage(&self) -> Option<Stage> {
        Some(self.plan.playbook()?.stage(self.batch?))
    }

    pub fn busy_nodes(&self) -> u32 {
        self.busy_nodes
    }

    /// How many members have no final state yet.
    pub fn open_nodes(&self) -> usize {
        self.open_nodes
    }

    /// Empty for a graph.
    pub fn recap(&self) -> &Recap {
        &self.recap
    }

    pub fn attempts_started(&self) -> u64 {
        self.attempts_started
    }

    pub fn commands_applied(&self) -> u32 {
        self.commands_applied
    }

    pub fn progress(&self) -> u8 {
        percent(self.tasks_behind, self.tasks_total, self.has_ended())
    }

    /// The node's latest attempt, whether or not it has ended.
    pub fn attempt(&self, node: NodeIx) -> Option<Attempt> {
        let run = self.node(node).task.as_ref()?;
        Some(self.attempt_of(node, run, run.attempt.as_ref()?))
    }

    /// The steps of the node's latest task that have made a temporary folder. Their records stay until the task ends,
    /// and then take the folders with them, however the plugin has fared.
    pub fn folder_makers(&self, node: NodeIx) -> Vec<Attempt> {
        let Some(run) = &self.node(node).task else { return Vec::new() };
        run.folder_makers.iter().map(|attempt| self.attempt_of(node, run, attempt)).collect()
    }

    fn attempt_of(&self, node: NodeIx, run: &TaskRun, attempt: &AttemptRun) -> Attempt {
        Attempt {
            id: AttemptId { deployment: self.id, number: attempt.number },
            plan: Arc::clone(&self.plan),
            node,
            on: attempt.on,
            task: run.task,
            action: Arc::clone(&attempt.action),
            run_as: attempt.run_as.clone(),
            boot: attempt.boot.clone(),
            started_at: attempt.started_at,
            deadline: attempt.deadline,
            is_unstamped: attempt.is_unstamped,
        }
    }

    /// Why the deployment is paused, is stopping or has failed.
    pub fn reason(&self) -> Option<String> {
        match (&self.ending, &self.stop) {
            (Some(ending), _) => ending.clone().err(),
            (None, Some(stop)) => Some(self.describe(&stop.reason)),
            (None, None) => {
                let closing = self.closing.iter().map(|reason| self.describe(reason));
                let reasons =
                    Vec::from_iter(closing.chain(self.holds.iter().map(|hold| hold.reason.clone())));
                (!reasons.is_empty()).then(|| reasons.join("; "))
            }
        }
    }

    fn describe(&self, reason: &StopReason) -> String {
        match reason {
            StopReason::Operator(command) => command.describe(),
            StopReason::Declined(reason) => reason.clone(),
            StopReason::Overdue if let Some(moment) = self.plan.terms.begin_by => {
                format!("it is skipped, since it could not begin by {moment}")
            }
            StopReason::Overdue => "the time of --not-after came before all its hosts had begun".to_owned(),
            StopReason::Budget(ix) => {
                let group = &self.plan.groups[ix.index()];
                let charged = group.members.iter().filter(|&&node| self.node(node).charged);
                let uids = charged.map(|&node| self.plan.node(node).uid.as_str());
                format!(
                    "group \"{}\" exceeded its fault tolerance of {}; failed or blocked nodes: {}",
                    group.name,
                    group.budget.unwrap_or_default(),
                    text::some_of(uids, NODES_NAMED_IN_A_STOP)
                )
            }
        }
    }
}

/// Only the end reads 100, because a playbook's total is an estimate.
fn percent(done: u64, total: u64, ended: bool) -> u8 {
    if ended { 100 } else { (done * 100).checked_div(total).unwrap_or(0).min(99) as u8 }
}
