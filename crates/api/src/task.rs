//! Tasks, their attempts and their output.

use drover_model::{TaskState, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::Time;

/// One of a node's tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Task {
    pub name: String,
    pub state: TaskState,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
    /// Why it did not pass.
    pub cause: Option<String>,
    /// What a task that runs no command, such as a playbook's `debug`, had to say.
    pub message: Option<String>,
    /// Oldest first.
    pub attempts: Vec<Attempt>,
    /// For a task of a playbook that has ended: whether it changed anything, its diff, its file and its line.
    pub outcome: Option<crate::Outcome>,
    /// The same for each item of its loop.
    #[serde(default)]
    pub items: Vec<crate::Outcome>,
    /// While it runs: the attempts after which it, or its present item, was tried again.
    #[serde(default)]
    pub retried: Vec<u64>,
    /// The task type, for a task of a graph that runs something.
    #[serde(rename = "type")]
    pub task_type: Option<String>,
    /// Only for an operator who asks for them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parameters: Option<Value>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Attempt {
    /// Unique within the deployment.
    pub number: u64,
    pub node: String,
    pub task: String,
    pub started_at: Time,
    /// Null while it runs, as is the verdict.
    pub ended_at: Option<Time>,
    pub verdict: Option<Verdict>,
    pub exit_status: Option<i32>,
    /// The label of the item of a loop that it was for.
    pub item: Option<String>,
    /// Why it did not pass.
    pub cause: Option<String>,
}

/// What an attempt has printed. Long output keeps its head and its tail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Output {
    pub text: String,
    /// False while the attempt runs.
    pub complete: bool,
}

/// All tasks of one name, across the nodes: a row of the timeline.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct TaskSpan {
    pub name: String,
    pub first_started_at: Time,
    pub last_ended_at: Option<Time>,
    pub running: u32,
    /// Those that ended ready, or with an ignored failure.
    pub passed: u32,
    pub failed: u32,
    /// Failures that a `rescue` has caught. They do not count as failed.
    #[serde(default)]
    pub rescued: u32,
    pub skipped: u32,
    /// Of those that passed, the ones whose failure was ignored.
    #[serde(default)]
    pub ignored: u32,
    /// Of the others that passed, the ones that changed something. Only a playbook's batches count these.
    #[serde(default)]
    pub changed: u32,
    #[serde(default)]
    pub is_handler: bool,
}

impl TaskSpan {
    pub fn new(name: String, first_started_at: Time) -> Self {
        Self { name, first_started_at, ..Self::default() }
    }
}
