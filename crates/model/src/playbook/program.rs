//! The outline of a compiled playbook.

use std::borrow::Cow;
use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{Blob, NodeIx, TaskIx, Tolerance};

/// A position in [`Playbook::steps`].
pub type StepIx = usize;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Playbook {
    pub plays: Vec<Play>,
    /// Of all plays, in the order in which they run.
    pub batches: Vec<Batch>,
    /// Of all plays, in written order, with roles, included files and handlers in place.
    pub steps: Vec<Step>,
    pub source: Source,
    /// The files that the source names.
    pub blobs: Vec<Blob>,
}

/// The variables and expressions, which only an [`Evaluator`](super::Evaluator) reads.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    /// A retry keeps the source of its original, so this may be older than the plan's own format.
    pub format: u32,
    pub json: Arc<RawValue>,
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.format == other.format && self.json.get() == other.json.get()
    }
}

/// Leaves the text out, because it may hold secrets.
impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Play {
    pub name: String,
    pub first_step: StepIx,
    pub strategy: Strategy,
    /// How many hosts of a batch may fail.
    pub max_fail: Option<Tolerance>,
    /// After how many of its batches the deployment pauses.
    pub pause_after: Option<NonZeroU32>,
    /// How many tasks a host ends if nothing fails and nothing is notified.
    pub expected_tasks: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// A step ends on all hosts of a batch before the next begins.
    Linear,
    /// Each host goes at its own pace.
    Free,
    /// As `Free`, with at most this many hosts in progress.
    Window(NonZeroU32),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// A position in [`Playbook::plays`].
    pub play: usize,
    pub hosts: Vec<NodeIx>,
}

/// Only a task makes events. The other steps steer a host between tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Task(Task),
    /// A block is laid out as `Enter`, its body, `Rescue`, its rescue, `Always`, its always and `Leave`.
    Enter(Block),
    Rescue,
    Always,
    Leave,
    /// A handler follows. A host that has not notified it goes on at `after`.
    Handler {
        handler: u32,
        after: StepIx,
    },
    /// The end of an included file.
    Return,
    /// The end of a play.
    End,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    /// Its [`Step::Rescue`], if it has a rescue.
    pub rescue: Option<StepIx>,
    pub always: StepIx,
    pub leave: StepIx,
    /// It stands for `force_handlers`: its always runs the handlers.
    pub forces_handlers: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// No other step has the same.
    pub name: String,
    /// Tells the evaluator which task of its source this is. A handler has one definition and a step for each flush.
    pub definition: usize,
    pub effect: Effect,
    pub loops: bool,
    /// One host carries it out for its whole batch.
    pub once: bool,
    /// A failure here is a failure of every host in the batch.
    pub fatal: bool,
    pub throttle: Option<NonZeroU32>,
    pub notify: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Action,
    /// Its results say which of the files that begin at `branches` the host runs, before it goes on at `after`.
    Include {
        branches: Vec<StepIx>,
        after: StepIx,
    },
    Meta(Meta),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Meta {
    Noop,
    EndHost,
    EndBatch,
    EndPlay,
    ClearHostErrors,
    /// The handlers follow, up to `after`.
    FlushHandlers {
        after: StepIx,
    },
}

impl Playbook {
    /// A looped include takes a host through a step in several rounds, and each round is a task of its own.
    pub fn task_at(&self, step: StepIx, round: usize) -> Option<TaskIx> {
        round.checked_mul(self.steps.len())?.checked_add(step)?.try_into().ok().map(TaskIx)
    }

    pub fn task(&self, task: TaskIx) -> Option<&Task> {
        match &self.steps[task.index().checked_rem(self.steps.len())?] {
            Step::Task(task) => Some(task),
            _ => None,
        }
    }

    pub fn task_name(&self, task: TaskIx) -> Cow<'_, str> {
        let name = self.task(task).map_or("", |task| &task.name);
        match task.index().checked_div(self.steps.len()) {
            None | Some(0) => name.into(),
            Some(round) => format!("{name} [round {}]", round + 1).into(),
        }
    }

    pub fn steps_of(&self, play: &Play) -> impl Iterator<Item = &Step> {
        self.steps[play.first_step..].iter().take_while(|step| !matches!(step, Step::End))
    }
}
