//! The engine's view of a playbook's expressions.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Batching, Call, Growth, Pace, StepIx, TaskResult};
use crate::snapshot::{SnapshotError, SnapshotReader, SnapshotWriter};
use crate::{Action, Blob, NodeIx, Outcome, Plan, Secret, Target, TaskIx};

/// A host at a task.
#[derive(Clone, Debug)]
pub struct TaskPosition<'a> {
    pub node: NodeIx,
    pub batch: usize,
    pub task: TaskIx,
    pub step: StepIx,
    pub definition: usize,
    /// The includes that led here, the outermost first.
    pub calls: Vec<&'a Call>,
    /// The loop's items, and the position of the current one.
    pub items: Option<(&'a Arc<[Value]>, usize)>,
    /// How often the task, or the item, has been retried.
    pub retries: u32,
    /// The attempts that have ended since this run of the action began.
    pub finished_attempts: &'a [Arc<FinishedAttempt>],
    /// What the templated keywords of the task, or of the item, came to once its conditions held.
    pub keywords: Option<Arc<Map<String, Value>>>,
    /// A `rescue` would catch its failure.
    pub is_under_rescue: bool,
}

/// An attempt, and how it ended.
#[derive(Debug, Serialize, Deserialize)]
pub struct FinishedAttempt {
    pub action: Arc<Action>,
    pub outcome: Outcome,
}

/// What the engine needs to know of a host at a task.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Need {
    Pace,
    Items,
    /// Whether the task's conditions hold, and what its keywords come to if they do.
    Admission,
    /// What follows from the task's finished attempts, of which there may be none yet.
    Move,
    /// The same, now that the node for the next attempt has not answered, for this reason.
    MoveWithout(String),
}

#[derive(Clone, Debug)]
pub enum Answer {
    Pace(Pace),
    Items(Vec<Value>),
    /// It has the values of the task's templated keywords, if there are any.
    Admitted(Option<Arc<Map<String, Value>>>),
    /// The task ends before its loop, or before its action: it is skipped, or has failed.
    Refused(Box<TaskResult>),
    Move(Move),
    Batching(Arc<Batching>),
}

pub enum Evaluated {
    Now(Answer),
    /// The answer takes I/O or time.
    Later(Inquiry),
}

/// Nothing of it happens until it is awaited, which the engine never does.
pub struct Inquiry(pub Pin<Box<dyn Future<Output = Answer> + Send>>);

impl std::fmt::Debug for Inquiry {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Inquiry").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug)]
pub enum Move {
    Launch(Box<Launch>),
    /// The action needs no further attempt, and this came of it.
    Judged(Judgement),
    /// An include goes to its part of this name, which the `growth` is unless the playbook has it already. The
    /// result's call has yet to say where that begins.
    Call {
        name: String,
        growth: Option<Arc<Growth>>,
        result: Box<TaskResult>,
    },
}

impl From<Launch> for Move {
    fn from(launch: Launch) -> Self {
        Self::Launch(Box::new(launch))
    }
}

#[derive(Clone, Debug)]
pub struct Launch {
    /// The host that it runs on, and how that is reached.
    pub on: Arc<str>,
    pub target: Target,
    /// The name of the host that the task is delegated to, however that is reached.
    pub delegate: Option<Arc<str>>,
    /// It gathers facts, or only checks what it would change.
    pub only_looks: bool,
    pub action: Arc<Action>,
    pub timeout: Option<Duration>,
    /// The files that the action names and the store may lack.
    pub blobs: Vec<Blob>,
}

#[derive(Clone, Debug)]
pub enum Judgement {
    Done(Box<TaskResult>),
    Retry { delay: Duration, retries_left: u32 },
}

/// What later expressions can see.
#[derive(Clone, Copy, Debug)]
pub enum News<'a> {
    /// A result of a loop that has not ended.
    Item {
        node: NodeIx,
        definition: usize,
        result: &'a TaskResult,
    },
    /// The result of `node`, which holds for all of `audience`. A loop also has the `items`, of which only the last
    /// keeps variables and facts: those of all of them.
    Result {
        node: NodeIx,
        audience: &'a [NodeIx],
        definition: usize,
        result: &'a TaskResult,
        items: Option<&'a [Arc<TaskResult>]>,
    },
    /// The host has left the lists of its play's hosts, or is back in them.
    Standing {
        node: NodeIx,
        live: bool,
    },
    /// A stop has cut the host's task short.
    Cancelled {
        node: NodeIx,
    },
    /// These need not come with a [`Launch`] again.
    Stored(&'a [Blob]),
    /// An evaluation, perhaps an earlier owner's, has come upon these.
    Concealed(&'a [Secret]),
    /// Its steps begin at `entry`.
    Grown {
        growth: &'a Growth,
        entry: StepIx,
    },
    BatchBegan {
        play: usize,
    },
    /// Hosts of the batch have entered the part that begins at this step.
    Included(StepIx),
    /// The plan has other batches, and perhaps more members.
    Batching(&'a Arc<Plan>),
}

/// Why this machine has no evaluator for a plan.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}")]
pub struct Unready {
    pub cause: String,
    /// It is only short of something for the moment, such as room on its disk.
    pub may_pass: bool,
}

impl From<String> for Unready {
    fn from(cause: String) -> Self {
        Self { cause, may_pass: false }
    }
}

pub trait Evaluator: Send + Sync {
    /// One that knows the same, and goes on by itself.
    fn duplicate(&self) -> Box<dyn Evaluator>;

    /// Replays call this too, so it evaluates nothing.
    fn learn(&mut self, news: News<'_>);

    /// Writes all that it has learnt, but for secrets and the plan.
    fn save(&self, snapshot: &mut SnapshotWriter) -> Result<(), SnapshotError>;

    /// Learns that again. It must have had no news, and is of no use after an error.
    fn restore(&mut self, plan: &Arc<Plan>, snapshot: &mut SnapshotReader<'_>) -> Result<(), SnapshotError>;

    fn evaluate(&self, task_position: &TaskPosition<'_>, need: &Need) -> Evaluated;

    /// Whether something that the task has begun may go on running if the task is cut off now.
    fn may_outlive_a_kill(&self, task_position: &TaskPosition<'_>) -> bool;

    /// Works out who is in this play and the later ones. The plan's first `kept` batches are behind.
    fn batching(&self, plan: &Arc<Plan>, kept: usize, play: usize) -> Evaluated;

    /// What results have added to hosts' variables, for a retry to begin with.
    fn saved_vars(&self) -> super::Source;

    /// Those that evaluations have come upon so far.
    fn secrets(&self) -> Arc<Vec<Secret>>;

    /// Hides the values of the daemon's credentials. Unlike other secrets, those are never journalled.
    fn credentials_mask(&self) -> Option<&crate::Mask> {
        None
    }
}
