//! The part of the engine that differs between graphs and playbooks.

use std::sync::Arc;

use drover_guard::{Guards, UnitKind};
use drover_model::playbook::{Answer, Evaluator, Inquiry, Need};
use drover_model::snapshot::{SnapshotError, SnapshotReader, SnapshotWriter};
use drover_model::{
    Boot, Event, IllegalEvent, Ledger, Node, NodeIx, Plan, TaskIx, TaskState, Timestamp, Why,
};

/// Work that needs the leave of guards to begin.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    /// One of its nodes, by which it is known.
    pub first: NodeIx,
    /// Those of its nodes that need room.
    pub down: Vec<NodeIx>,
    /// The guards of the hosts that it acts on without taking them down.
    pub visits: Vec<String>,
    pub kind: UnitKind,
    /// It is a host that was forgiven in the middle of its play, which it finishes although no further host may begin.
    pub is_under_way: bool,
}

impl Unit {
    /// None without nodes.
    pub(crate) fn of(down: Vec<NodeIx>, kind: UnitKind) -> Option<Self> {
        Some(Self { first: *down.first()?, down, visits: Vec::new(), kind, is_under_way: false })
    }
}

/// What the engine cannot find out by itself. The answer comes back as an [`Input`](crate::Input), and only what it
/// decides is journalled, so an engine that has replayed the journal asks again.
#[derive(Debug)]
pub enum Question {
    /// On which boot is the node? The login is the one that its attempts will use.
    Probe { node: NodeIx, run_as: Option<String> },
    /// What do a task's expressions, or its plugin, come to?
    Evaluate { ticket: Ticket, inquiry: Inquiry },
    /// Can the deployment have these nodes too, at once? Those that it can have are then its own.
    Claim(Vec<Node>),
}

/// Names an inquiry by the place where its host stands, so that any engine with the same journal knows its answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ticket {
    pub(crate) node: NodeIx,
    pub(crate) task: TaskIx,
    pub(crate) item: usize,
    pub(crate) retries: u32,
    pub(crate) finished_attempts: usize,
    /// None for the question who is in the plays to come.
    pub(crate) need: Option<Need>,
}

#[derive(Debug)]
pub enum Decision {
    Record(Event),
    Ask(Question),
}

/// A scheduler's knowledge comes from [`apply`](Self::apply) alone, but for the questions that it has asked. So a
/// replayed journal restores it, and a crash between any two events loses nothing.
pub(crate) trait Scheduler: Send + Sync {
    /// Takes note of an event that the ledger has just applied, or refuses one that is not a node's next step. An
    /// attempt that met the wrong boot is the engine's business: neither its end nor its new start comes here.
    fn apply(&mut self, ledger: &Ledger, at: Timestamp, event: &Event) -> Result<(), IllegalEvent>;

    /// The next thing that should happen. An event is then applied without fail. Results and their consequences must
    /// come before starts. Once every member has ended and there is nothing more, the engine ends the deployment.
    fn next(&mut self, ledger: &Ledger, now: Timestamp) -> Option<Decision>;

    /// The event that records a probe's answer, if one does.
    fn hear_probe(&mut self, ledger: &Ledger, node: NodeIx, found: &Result<Boot, String>) -> Option<Event>;

    fn hear_answer(&mut self, _ticket: &Ticket, _answer: &Answer) {}

    fn hear_claim(&mut self, _refused: &[(String, String)]) {}

    /// One that knows the same events, and has asked nothing.
    fn duplicate(&self) -> Box<dyn Scheduler>;

    /// Writes what it knows, but for the plan and the guards.
    fn save(&self, snapshot: &mut SnapshotWriter) -> Result<(), SnapshotError>;

    /// As a [`duplicate`](Self::duplicate) of the one that was saved, whose ledger is given. This one must know no event.
    fn restored(
        &self,
        ledger: &Ledger,
        snapshot: &mut SnapshotReader<'_>,
    ) -> Result<Box<dyn Scheduler>, SnapshotError>;

    fn set_evaluator(&mut self, _evaluator: Box<dyn Evaluator>) {}

    /// They may change at any time.
    fn set_guards(&mut self, ledger: &Ledger, guards: &Arc<Guards>);

    /// The units that only their guards keep from beginning, and those that have begun without having been guarded.
    fn wanted_room(&self, ledger: &Ledger) -> Vec<Unit>;

    /// Whether the hosts that have begun are as far as they can get while no other begins. It is asked only when
    /// [`next`](Self::next) has nothing to say.
    fn is_at_rest(&self, ledger: &Ledger) -> bool;

    /// When [`next`](Self::next) may have more to say without any input.
    fn wake_at(&self) -> Option<Timestamp>;

    /// Why a deployment that ran to its end, without a stop, has failed all the same.
    fn error(&self, _ledger: &Ledger) -> Option<String> {
        None
    }

    /// What an idle member waits for, in a deployment that is running.
    fn wait(&self, ledger: &Ledger, node: NodeIx) -> Why;

    /// The failure behind a member that did not end ready, where there is more to say than its recorded cause.
    fn root_cause(&self, _ledger: &Ledger, _node: NodeIx) -> Option<Why> {
        None
    }

    /// The tasks that a member has not started, as far as they are known beforehand, each after those it needs.
    fn unstarted(&self, _node: NodeIx) -> Vec<(TaskIx, TaskState)> {
        Vec::new()
    }

    /// The plan for a retry of an ended deployment, unless nothing is left to do.
    fn remainder(&self, ledger: &Ledger) -> Option<Plan>;
}
