//! A playbook's run, in a playbook's own terms.

use drover_model::playbook::{Counts, Stage, Status};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{TaskSpan, Time};

/// One thing that `ansible-playbook` would print.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Entry {
    Batch {
        stage: Stage,
    },
    /// A task, or an item, runs once more.
    Retry {
        node: String,
        task: String,
        is_handler: bool,
        retries_left: u32,
    },
    Item(Outcome),
    /// A loop's comes after its items.
    Result(Outcome),
    /// A host that was added cannot take part.
    Barred {
        node: String,
        cause: String,
    },
    /// No further batch runs.
    Halt {
        reason: String,
    },
}

/// What came of a task, or of one of its items, on one host.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Outcome {
    pub node: String,
    pub task: String,
    /// The task's name as this host sees it, if that is a template and the task has no loop.
    pub name: Option<String>,
    /// The file and the line.
    pub place: Option<String>,
    pub is_handler: bool,
    pub at: Time,
    pub status: Status,
    pub changed: bool,
    /// An item's label.
    pub item: Option<String>,
    /// How many items a loop has had.
    pub items: u32,
    /// Why it failed, or what it has to say.
    pub message: Option<String>,
    pub delegate: Option<String>,
    pub diff: Option<String>,
    pub warnings: Vec<String>,
    /// The numbers of its attempts, for their output.
    pub attempts: Vec<u64>,
    /// Those of them after which it was tried again. The others are steps of one try, as a plugin takes several.
    #[serde(default)]
    pub retried: Vec<u64>,
}

/// A batch that has begun, with a timeline of its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Batch {
    #[serde(flatten)]
    pub stage: Stage,
    pub hosts: Vec<String>,
    pub began_at: Time,
    /// In the order of their first starts.
    pub tasks: Vec<TaskSpan>,
}

/// A line of `PLAY RECAP`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct HostRecap {
    pub node: String,
    #[serde(flatten)]
    pub counts: Counts,
}
