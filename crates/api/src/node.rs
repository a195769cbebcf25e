//! A node within one deployment, and across them.

use std::collections::BTreeMap;

use drover_model::{DeploymentId, NodeState, Rehearsal};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Action, Page, Time};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Node {
    pub uid: String,
    pub address: String,
    pub state: NodeState,
    /// The task that it is running.
    pub task: Option<String>,
    pub task_started_at: Option<Time>,
    pub tasks_ended: u32,
    pub tasks_total: u32,
    /// Whether it counts against its groups' budgets.
    pub charged: bool,
    /// Why it was charged or did not end ready, or which `meta` task has ended one of its plays early.
    pub cause: Option<String>,
    /// The task in which it failed, and when that was or when a failure blocked it.
    pub failed_task: Option<String>,
    pub failed_at: Option<Time>,
    /// How many of a playbook's tasks have changed something.
    pub changed: Option<u32>,
    /// When its last task began. Null if nothing has worked on it.
    pub worked_at: Option<Time>,
    /// Those that were notified and had not passed when it ended. They count in `tasks_total`.
    #[serde(default)]
    pub owed_handlers: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NodeHistory {
    /// Who has the node now. A uid has more than one claim only if it stands for several addresses.
    pub claims: Vec<Claim>,
    /// The times that an operator released it.
    pub releases: Vec<Action>,
    /// Newest first: by when they worked on it, or else by when they were accepted.
    pub deployments: Page<Visit>,
    /// The latest deployments that have run commands on it for other nodes, newest first.
    #[serde(default)]
    pub delegations: Vec<Delegation>,
    /// What is kept of it beyond retention.
    pub host: Option<crate::Host>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Delegation {
    pub deployment: DeploymentId,
    pub name: String,
    pub rehearsal: Option<Rehearsal>,
    pub actor: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub accepted_at: Time,
    pub began_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Claim {
    pub deployment: DeploymentId,
    pub address: String,
    /// Its last command could not be confirmed dead, so no other deployment gets it until that is settled or an
    /// operator releases it.
    pub needs_release: bool,
}

/// A node's part in one deployment.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Visit {
    pub deployment: DeploymentId,
    pub name: String,
    pub simulated: bool,
    pub rehearsal: Option<Rehearsal>,
    pub actor: Option<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    pub accepted_at: Time,
    /// Why it was submitted.
    pub reason: Option<String>,
    /// Why the deployment waits, or has failed.
    pub obstacle: Option<String>,
    pub node: Node,
}
