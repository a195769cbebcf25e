//! A deployment as a whole, and what operators do to it.

use std::collections::BTreeMap;

use drover_model::playbook::Stage;
use drover_model::{ActionKind, DeploymentId, DeploymentState, Hold, NodeState, Origin, Rehearsal};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Node, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Deployment {
    pub id: DeploymentId,
    /// The controller's name for the request.
    pub task_uuid: String,
    pub name: String,
    pub origin: Origin,
    pub simulated: bool,
    /// Set if it changes no node, for whatever reason.
    pub rehearsal: Option<Rehearsal>,
    /// As `PROJECT/NAME`, if it is a job's.
    pub job: Option<String>,
    /// Null for a request from the queue.
    pub submitter: Option<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    /// The guards that it passes.
    #[serde(default)]
    pub overrides: Vec<String>,
    /// The batch of a playbook that began last.
    pub stage: Option<Stage>,
    /// Its running tasks are being killed.
    #[serde(default)]
    pub killing: bool,
    /// It has not ended, and no live process runs it. A daemon takes it over unless its origin is `run`.
    #[serde(default)]
    pub unowned: bool,
    pub state: DeploymentState,
    /// Why it waits, is paused, is stopping or has failed.
    pub reason: Option<String>,
    /// Each reason for which it waits.
    #[serde(default)]
    pub holds: Vec<Hold>,
    /// Why nobody runs it any more. It keeps its state and its nodes until it is resumed or abandoned.
    pub set_aside: Option<String>,
    /// From 0 to 100.
    pub progress: u8,
    pub nodes: NodeCounts,
    /// On how many hosts a playbook's task has changed something, or in a check would.
    #[serde(default)]
    pub changed_hosts: u32,
    /// The deployment that has to end before this one begins.
    pub waiting_for: Option<DeploymentId>,
    pub retry_of: Option<DeploymentId>,
    pub rollback_of: Option<DeploymentId>,
    pub accepted_at: Time,
    pub began_at: Option<Time>,
    pub ended_at: Option<Time>,
}

/// How many nodes are in each state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct NodeCounts {
    pub pending: u32,
    pub running: u32,
    pub ready: u32,
    pub error: u32,
    pub stopped: u32,
}

impl NodeCounts {
    pub fn of(mut self, state: NodeState) -> u32 {
        *self.of_mut(state)
    }

    pub fn of_mut(&mut self, state: NodeState) -> &mut u32 {
        match state {
            NodeState::Pending => &mut self.pending,
            NodeState::Running => &mut self.running,
            NodeState::Ready => &mut self.ready,
            NodeState::Error => &mut self.error,
            NodeState::Stopped => &mut self.stopped,
        }
    }

    pub fn total(self) -> u32 {
        self.pending + self.running + self.ready + self.error + self.stopped
    }
}

/// A deployment with its budgets, and what operators have done to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Overview {
    #[serde(flatten)]
    pub deployment: Deployment,
    pub groups: Vec<Group>,
    /// Oldest first.
    pub actions: Vec<Action>,
    /// The deployments that retry this one, oldest first.
    pub retries: Vec<DeploymentId>,
    /// The first of `rollbacks`.
    pub rollback: Option<DeploymentId>,
    /// The deployments that its `--on-failure` has started.
    #[serde(default)]
    pub rollbacks: Vec<Rollback>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Rollback {
    pub id: DeploymentId,
    pub state: DeploymentState,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Group {
    pub name: String,
    /// How many members it has.
    pub size: u32,
    /// How many members may fail. The deployment stops at one more. Null if there is no limit.
    pub budget: Option<u32>,
    /// How many members have failed, or are blocked by a failure.
    pub spent: u32,
}

/// A group's nodes, which never change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Membership {
    pub name: String,
    pub members: Vec<String>,
}

/// One event in a deployment's stream.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Update {
    pub deployment: Overview,
    /// The nodes that have changed since the event before, or all of them in the first.
    pub nodes: Vec<Node>,
}

/// An update for one who asks again and again, and holds no connection in between.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Changes {
    #[serde(flatten)]
    pub update: Update,
    /// The `after` of the next request.
    pub position: i64,
}

/// The deployments that a request started: one, or one for each member of a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Submitted {
    /// False if the `task_uuid` was stored before. Then the deployments are the earlier ones.
    pub started: bool,
    pub deployments: Vec<Deployment>,
    /// Likely mistakes, which do not keep it from running.
    #[serde(default)]
    pub warnings: Vec<String>,
}

/// Files, each by the SHA-256 of its content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Digests {
    #[schema(value_type = Vec<String>)]
    pub digests: Vec<drover_model::Digest>,
}

/// An entry in the audit trail.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Action {
    pub kind: ActionKind,
    pub actor: String,
    pub reason: Option<String>,
    pub at: Time,
}

/// The same, across all that is acted on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    pub id: i64,
    #[serde(flatten)]
    pub action: Action,
    /// It may have expired.
    pub deployment: Option<DeploymentId>,
    /// The deployment's name, a node, a guard, a job or a webhook.
    pub subject: Option<String>,
}

/// A file that a deployment's tasks have written into its project, on the daemon's machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct WrittenFile {
    pub path: String,
    pub bytes: u64,
}

/// Why an operator acts, for the audit trail.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Justification {
    pub reason: Option<String>,
    /// Any text that names this one action. Sent again with the same key, it does nothing more.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    /// The name of the hold that a resume ends. The default is an operator's pause, or else the oldest hold. An approval is
    /// for all holds that await one, unless it names one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<String>,
    /// For a stop or a pause: the hosts that have begun their play finish it, and no other begins.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub after_host: bool,
}

/// A message from the queue that could not be answered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Parked {
    pub id: i64,
    pub queue: String,
    pub cause: String,
    pub bytes: u64,
    pub received_at: Time,
}
