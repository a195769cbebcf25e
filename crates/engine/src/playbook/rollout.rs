//! Where the batches and all their hosts stand. All of it follows from events, and none of it evaluates anything.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use drover_model::playbook::{Call, InventoryChange, Pace, Play, Playbook, StepIx};
use drover_model::snapshot::absent_plan;
use drover_model::{Event, NodeIx, Plan};
use serde::{Deserialize, Serialize};

use super::checkpoints::Checkpoints;
use super::failure::Failure;
use super::host::Host;
use super::position::{Meeting, Position};
use super::soak::SoakRun;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Rollout {
    #[serde(skip, default = "absent_plan")]
    pub(super) plan: Arc<Plan>,
    pub(super) hosts: Vec<Host>,
    /// The batch that runs, or else the next to run.
    pub(super) frontier: usize,
    pub(super) batch: Option<BatchRun>,
    /// Why no later batch runs.
    pub(super) halt: Option<Arc<str>>,
    pub(super) max_fail_passed: bool,
    /// The holds that are due, and not yet in the journal.
    pub(super) holds: VecDeque<Event>,
    pub(super) checkpoints: Checkpoints,
    /// For each play, the guards whose hosts its tasks have acted on without taking them down.
    pub(super) visited: BTreeMap<usize, BTreeSet<String>>,
    /// For each play, how many of its batches have run.
    pub(super) batches_run: Vec<u32>,
    /// Numbers the passes through looped includes, by the enclosing round and the position in the loop.
    pub(super) rounds: HashMap<(usize, usize), usize>,
    /// For each handler, by its first step, the flushes that have run it: each a round, a step and the handler's number.
    pub(super) flushes: HashMap<StepIx, Vec<(usize, StepIx, u32)>>,
    /// The hosts that a failure or a `meta` task has taken out of the lists of the play's hosts, until the next batch.
    pub(super) unlisted: BTreeSet<NodeIx>,
    /// What tasks have done to the inventory, and whether the batches to come are older than that.
    pub(super) changes: Vec<InventoryChange>,
    pub(super) is_batching_stale: bool,
    /// No batch can begin until this play and the later ones are batched anew.
    pub(super) unbatched_play: Option<usize>,
    pub(super) notices: Vec<Notice>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct BatchRun {
    pub(super) queued: VecDeque<NodeIx>,
    /// Hosts to move on.
    pub(super) moving: VecDeque<NodeIx>,
    /// Where hosts move in step: those that wait for the others, by how far they have come. Some may have moved since.
    pub(super) waiting: BTreeMap<Vec<usize>, Vec<NodeIx>>,
    /// Numbers the meetings at tasks that hosts share.
    pub(super) meetings: HashMap<Meeting, usize>,
    /// The hosts that have ended an include, and wait for their groups.
    pub(super) ungrouped: Vec<NodeIx>,
    /// Numbers the groups, by the meeting at their include and the identity of their pass.
    pub(super) groups: HashMap<(usize, Option<u64>), usize>,
    /// The play with the handlers that includes have added, once they have added any.
    pub(super) play: Option<Arc<Play>>,
    /// For each of those, the calls that added it. It sees their loop variables.
    pub(super) calls_of_handlers: HashMap<u32, Arc<[Call]>>,
    pub(super) in_progress: usize,
    pub(super) working: usize,
    /// The hosts that count against `max_fail_percentage`.
    pub(super) failed: usize,
    /// A failure that has yet to spread to the other hosts.
    pub(super) fatal: Option<Failure>,
    /// By meeting: the tasks that one host carries out for all, and the paces that templates have decided.
    pub(super) once: HashMap<usize, Once>,
    pub(super) paces: HashMap<usize, Pace>,
    /// The guards that each unit may visit. Without a window the whole batch is one unit, under `None`.
    pub(super) visits: HashMap<Option<NodeIx>, BTreeSet<String>>,
    pub(super) ends_play: bool,
    pub(super) play_key: Arc<str>,
    /// One of its hosts has come to a task.
    pub(super) has_begun: bool,
    /// An attempt that does more than look has been made for one of them.
    pub(super) has_acted: bool,
    /// Set once its hosts have left the play, if that has a soak.
    pub(super) soak: Option<SoakRun>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Once {
    LedBy(NodeIx),
    Done,
}

/// What the scheduler has to follow up.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) enum Notice {
    /// The host has reached a task.
    Due(NodeIx),
    /// The host may have to be charged or ended.
    Changed(NodeIx),
    Standing(NodeIx),
    /// A group has entered the part that begins at this step.
    Included(StepIx),
    /// Hosts were taken from the tasks that they waited to start.
    Interrupted,
}

impl Rollout {
    pub(super) fn new(plan: &Arc<Plan>, playbook: &Playbook) -> Self {
        let mut rollout = Self {
            plan: Arc::clone(plan),
            hosts: Vec::new(),
            frontier: 0,
            batch: None,
            halt: None,
            max_fail_passed: false,
            holds: VecDeque::new(),
            checkpoints: Checkpoints::inherited(playbook),
            visited: BTreeMap::new(),
            batches_run: vec![0; playbook.plays.len()],
            rounds: HashMap::from([((0, 0), 0)]),
            flushes: HashMap::new(),
            unlisted: BTreeSet::new(),
            changes: playbook.inherited.as_ref().map(|it| it.changes.clone()).unwrap_or_default(),
            is_batching_stale: false,
            unbatched_play: None,
            notices: Vec::new(),
        };
        rollout.find_last_batches();
        rollout.pass_batches_while(|rollout| !rollout.members().is_empty() && rollout.is_idle());
        rollout.hold_at_inherited_pauses();
        rollout.hold_at_inherited_canaries();
        rollout
    }

    pub(super) fn playbook(&self) -> &Arc<Playbook> {
        self.plan.playbook().expect("a rollout is made of a playbook")
    }

    pub(super) fn host(&self, node: NodeIx) -> &Host {
        &self.hosts[node.index()]
    }

    pub(super) fn host_mut(&mut self, node: NodeIx) -> &mut Host {
        &mut self.hosts[node.index()]
    }

    /// The hosts of the batch at the frontier, live or not.
    pub(super) fn members(&self) -> &[NodeIx] {
        self.playbook().batches.get(self.frontier).map_or(&[], |batch| &batch.hosts)
    }

    pub(super) fn play(&self) -> &Play {
        let grown = self.batch.as_ref().and_then(|run| run.play.as_deref());
        grown.unwrap_or_else(|| self.playbook().play_of(self.frontier))
    }

    /// A host's position, with what it needs in order to move.
    pub(super) fn position_in_play(&mut self, node: NodeIx) -> (&mut Position, &Playbook, &Play) {
        let playbook = self.plan.playbook().expect("a rollout is made of a playbook");
        let grown = self.batch.as_ref().and_then(|run| run.play.as_deref());
        (
            &mut self.hosts[node.index()].position,
            playbook,
            grown.unwrap_or_else(|| playbook.play_of(self.frontier)),
        )
    }

    /// The number of the meeting at the step at which the host stands.
    pub(super) fn meeting_of(&mut self, node: NodeIx) -> usize {
        let meeting = self.host(node).position.meeting();
        let meetings = &mut self.run().meetings;
        let unused = meetings.len();
        *meetings.entry(meeting).or_insert(unused)
    }

    pub(super) fn unlist(&mut self, node: NodeIx) {
        self.notices.extend(self.unlisted.insert(node).then_some(Notice::Standing(node)));
    }

    pub(super) fn run(&mut self) -> &mut BatchRun {
        self.batch.as_mut().expect("hosts move only while their batch runs")
    }
}
