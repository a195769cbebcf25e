//! What a playbook's expressions came to. With these in the journal, a replay evaluates nothing.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{NodeIx, TaskIx, TaskStatus, weight};

/// Items and results may hold secrets. Of a result, only the label and the message are fit to be shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlaybookEvent {
    BatchBegan {
        batch: usize,
    },
    /// Whether the condition of a `meta` task holds. Format 1 does not name the task, here or in `Listed`.
    Decided {
        node: NodeIx,
        task: Option<TaskIx>,
        holds: bool,
    },
    /// The items of a task's loop.
    Listed {
        node: NodeIx,
        task: Option<TaskIx>,
        items: Vec<Value>,
    },
    /// The host's task, or its current item, runs once more.
    Retried {
        node: NodeIx,
        task: TaskIx,
        delay: Duration,
        retries_left: u32,
    },
    ItemFinished {
        node: NodeIx,
        task: TaskIx,
        result: Arc<TaskResult>,
    },
    /// The result that the recap counts. The task's end follows.
    Finished {
        node: NodeIx,
        task: TaskIx,
        result: Arc<TaskResult>,
    },
    /// No later batch will run. The hosts of this one may yet run `always` sections and forced handlers.
    Halted {
        reason: String,
        max_fail_passed: bool,
    },
}

impl PlaybookEvent {
    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Listed { items, .. } => items.iter().map(weight::of).sum(),
            Self::ItemFinished { result, .. } | Self::Finished { result, .. } => {
                [&result.value, &result.variables, &result.facts]
                    .into_iter()
                    .map(weight::of_map)
                    .sum::<usize>()
                    + result.message.as_ref().map_or(0, String::len)
            }
            _ => 0,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    // In the order of precedence among a loop's items.
    Skipped,
    #[default]
    Ok,
    /// A failure or an unreachable host that the task excuses.
    Ignored,
    /// A failure that a `rescue` encloses.
    Rescued,
    Failed,
    Unreachable,
}

impl From<Status> for TaskStatus {
    fn from(status: Status) -> Self {
        match status {
            Status::Skipped => Self::Skipped,
            Status::Ok => Self::Ready,
            Status::Ignored => Self::Ignored,
            Status::Rescued | Status::Failed | Status::Unreachable => Self::Error,
        }
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TaskResult {
    pub status: Status,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub changed: bool,
    /// Names an item.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Why it failed, or what `debug` has to say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The result as expressions see it, where one can.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub value: Map<String, Value>,
    /// From `set_fact`.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub variables: Map<String, Value>,
    /// Gathered from the host.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub facts: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    /// The handlers that it notifies if it has changed something, beside those that its step names.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notify: Vec<u32>,
    /// Its command may still be alive, so the host runs nothing more: no rescue, no always and no handler.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub left_stray: bool,
    /// How long the host waits before it goes on.
    #[serde(skip_serializing_if = "Duration::is_zero")]
    pub rest: Duration,
    /// The deployment pauses here, for this reason.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause: Option<String>,
}

/// Leaves the values out, so that no log can show them.
impl fmt::Debug for TaskResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskResult")
            .field("status", &self.status)
            .field("changed", &self.changed)
            .field("message", &self.message)
            .finish_non_exhaustive()
    }
}

/// One pass through an included file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// A position among the include's branches.
    pub branch: usize,
    /// The include's loop variables.
    pub variables: Map<String, Value>,
}
