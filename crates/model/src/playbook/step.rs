//! The steps that a host walks.

use std::num::NonZeroU32;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A position in [`Playbook::steps`](super::Playbook::steps).
pub type StepIx = usize;

/// Only a task makes events. The other steps steer a host between tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    Task(Arc<Task>),
    /// A block is laid out as `Enter`, its body, `Rescue`, its rescue, `Always`, its always and `Leave`.
    Enter(Block),
    Rescue,
    Always,
    Leave,
    /// Only format 2 sets `once`, with which a host that has run this role in this play goes on behind its `LeaveRole`.
    EnterRole {
        role: u64,
        once: bool,
        leave: StepIx,
    },
    LeaveRole,
    /// Runs the handlers that the host has notified.
    Flush,
    /// In format 1 a flush has a copy of each handler, behind this. A host that has not notified it goes on at `after`.
    Handler {
        handler: u32,
        after: StepIx,
    },
    /// The end of an included file, or of a handler.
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// No other step has the same.
    pub name: String,
    /// What a retry knows it by, where that is not its name.
    pub known_as: Option<String>,
    /// The file and the line.
    pub place: Option<String>,
    pub is_handler: bool,
    /// Tells the evaluator which task of its source this is.
    pub definition: usize,
    pub effect: Effect,
    pub loops: bool,
    pub pace: Pace,
    /// A template decides a part of its pace, which the first host to arrive evaluates for all.
    pub is_pace_templated: bool,
    /// The role that it belongs to, if a host that has run that role passes it over.
    pub once_role: Option<u64>,
    /// Format 1 knows its handlers beforehand, by number.
    pub notify: Vec<u32>,
}

/// How the hosts of a batch share a task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pace {
    /// One host carries it out for its whole batch.
    pub once: bool,
    /// What that host registers and sets holds for the whole batch.
    pub shares_result: bool,
    /// A failure here is a failure of every host in the batch.
    pub fatal: bool,
    pub throttle: Option<NonZeroU32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Effect {
    #[default]
    Action,
    /// An include. Its results say which of the parts that have grown from it the host runs.
    Call,
    /// An include of format 1. Its results say which of the files that begin at `branches` the host runs, before it goes on at `after`.
    Include {
        branches: Vec<StepIx>,
        after: StepIx,
    },
    Meta(Meta),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Meta {
    Noop,
    EndHost,
    EndRole,
    EndBatch,
    EndPlay,
    ClearHostErrors,
    /// The handlers follow, up to `after`.
    FlushHandlers {
        after: StepIx,
    },
}

impl Task {
    /// The name of the one with which a play begins by itself.
    pub const GATHERING_FACTS: &str = "Gathering Facts";

    /// It stays the same when other tasks are added or taken away.
    pub fn identity(&self) -> &str {
        self.known_as.as_deref().unwrap_or(&self.name)
    }
}

impl Step {
    pub fn task(&self) -> Option<&Task> {
        if let Self::Task(task) = self { Some(task) } else { None }
    }
}
