//! The states of tasks, nodes and deployments. Users match on these values, so none is ever added or changed.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray};
use utoipa::ToSchema;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    IntoStaticStr,
    EnumString,
    VariantArray,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TaskStatus {
    Ready,
    Error,
    /// It ran nothing.
    Skipped,
    /// It failed, which the plan allows.
    Ignored,
    /// It had started, but a stop or a kill got there before its command did.
    Cancelled,
}

impl TaskStatus {
    /// Whether the tasks that depend on it may start.
    pub fn passed(self) -> bool {
        matches!(self, Self::Ready | Self::Skipped | Self::Ignored)
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    IntoStaticStr,
    EnumString,
    VariantArray,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NodeState {
    /// It has started no task yet.
    Pending,
    /// It has started a task, and has not ended. It may be between two tasks.
    Running,
    /// It finished everything.
    Ready,
    /// One of its own tasks failed, or it was offline.
    Error,
    /// It was blocked by another's failure, or cut short by a stop.
    Stopped,
}

impl NodeState {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    IntoStaticStr,
    EnumString,
    VariantArray,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DeploymentState {
    /// Accepted, and waiting for its nodes or for its turn in a list.
    Waiting,
    Running,
    Paused,
    /// Awaiting or killing its running tasks.
    Stopping,
    Ready,
    Error,
}

impl DeploymentState {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Ready | Self::Error)
    }
}

/// Where a request came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, IntoStaticStr, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Origin {
    Queue,
    Http,
    /// `drover run`. Its `task_uuid` may repeat, and no daemon adopts it.
    Run,
}

impl Origin {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// A task as an operator sees it, whether or not it has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TaskState {
    /// It has not started.
    Pending,
    /// A failure keeps it from ever starting.
    Blocked,
    Running,
    Ready,
    Error,
    /// It ran nothing.
    Skipped,
    /// It failed, which the plan allows.
    Ignored,
    /// A stop got there before its command did.
    Cancelled,
}

impl From<TaskStatus> for TaskState {
    fn from(status: TaskStatus) -> Self {
        match status {
            TaskStatus::Ready => Self::Ready,
            TaskStatus::Error => Self::Error,
            TaskStatus::Skipped => Self::Skipped,
            TaskStatus::Ignored => Self::Ignored,
            TaskStatus::Cancelled => Self::Cancelled,
        }
    }
}
