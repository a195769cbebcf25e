//! What can happen in a deployment. Events are stored, so their serialized form is a format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr, VariantArray};
use utoipa::ToSchema;

use crate::playbook::PlaybookEvent;
use crate::{Action, Boot, GroupIx, NodeIx, Outcome, TaskIx, Timestamp};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The deployment's turn has come, though it may yet wait for its nodes.
    Began,
    /// Its nodes are its own, and work may start.
    Admitted,
    /// A probe found the node, on this boot.
    NodeReached {
        node: NodeIx,
        boot: Arc<Boot>,
    },
    /// A probe did not find the node.
    NodeOffline {
        node: NodeIx,
        cause: String,
    },
    /// The task occupies its node from here to its end.
    TaskStarted {
        node: NodeIx,
        task: TaskIx,
    },
    /// An attempt at the node's running task, for the boot on which `on` was last seen.
    AttemptStarted {
        node: NodeIx,
        on: NodeIx,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        deadline: Option<Timestamp>,
        /// Left out where the plan has it, as a graph does.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        action: Option<Arc<Action>>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        run_as: Option<String>,
    },
    AttemptEnded {
        node: NodeIx,
        outcome: Outcome,
    },
    /// A task that runs nothing ends without having started. A sync point has no node.
    TaskEnded {
        node: Option<NodeIx>,
        task: TaskIx,
        status: TaskStatus,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cause: Option<String>,
    },
    /// From now on the node counts against its groups' budgets: it has failed, or a failure blocks it.
    NodeCharged {
        node: NodeIx,
        cause: Arc<str>,
    },
    /// The node's state is final.
    NodeEnded {
        node: NodeIx,
        state: NodeState,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cause: Option<Arc<str>>,
    },
    Playbook(PlaybookEvent),
    /// An operator's command takes effect.
    Commanded(Command),
    /// The plan itself asks for a pause, which only an operator ends.
    Paused {
        reason: String,
    },
    /// The plan's own rules stop the deployment.
    Stopped(StopReason),
    /// A stop has waited as long as it may, and turns into a kill.
    DrainExpired,
    /// The last event. Without an error the deployment is ready. It is the only event of one that is declined.
    Ended {
        error: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    pub kind: CommandKind,
    /// Who gave it.
    pub actor: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Command {
    /// Such as `stopped by on-call: wrong release`.
    pub fn describe(&self) -> String {
        let done = match self.kind {
            CommandKind::Pause => "paused",
            CommandKind::Resume => "resumed",
            CommandKind::Stop => "stopped",
            CommandKind::Kill => "killed",
        };
        match &self.reason {
            Some(reason) => format!("{done} by {}: {reason}", self.actor),
            None => format!("{done} by {}", self.actor),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CommandKind {
    /// Start no further task until a resume.
    Pause,
    Resume,
    /// Start no further task, and await the running ones.
    Stop,
    /// Stop, and end the running tasks too.
    Kill,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    Budget(GroupIx),
    Operator(Command),
}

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
