//! The fleet across all deployments: its hosts, its guards, and who is told.

use std::collections::BTreeMap;

use drover_model::{DeploymentId, Hold, NodeState, Occasion};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Action, Time};

/// Rehearsals and harmless work leave no trace here. A host that no deployment has had has only its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Host {
    pub uid: String,
    /// The one that is working on it, or else the last. That may have expired.
    pub deployment: Option<DeploymentId>,
    pub state: Option<NodeState>,
    pub at: Option<Time>,
    pub actor: Option<String>,
    /// Each from the last deployment that had this label, worked on the host and ended it ready.
    pub labels: BTreeMap<String, String>,
    /// That deployment for each label, where it is known.
    #[serde(default)]
    pub labelled_by: BTreeMap<String, DeploymentId>,
    /// Its guards count it as down until it is repaired or released.
    pub broken: bool,
    /// The deployment that last left it broken, and the task in which it failed there.
    pub broken_in: Option<DeploymentId>,
    pub failed_task: Option<String>,
    /// Those that a deployment has notified and not run.
    #[serde(default)]
    pub owed_handlers: Vec<String>,
    /// No deployment gets it, since a command on it could not be confirmed dead.
    #[serde(default)]
    pub held: bool,
    /// The jobs whose last check would change something on it, unless a real run of that playbook has ended it ready since.
    #[serde(default)]
    pub drifted: Vec<String>,
}

/// The hosts on which one check would make the same changes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Drift {
    pub job: String,
    pub deployment: DeploymentId,
    pub at: Time,
    pub hosts: Vec<String>,
    /// Those of the first host. The others' differ at most in their paths.
    pub changes: Vec<Change>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Change {
    pub task: String,
    /// The label of a loop's item.
    pub item: Option<String>,
    /// Null unless the job has `diff`.
    pub diff: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct InventoryState {
    /// Why the daemon's inventory cannot be read now. The last good reading then holds.
    pub problem: Option<String>,
    /// When the reading that holds was made. Without one, the fleet has only the hosts of deployments, and no groups.
    pub read_at: Option<Time>,
    /// It is a script or a plugin, and so is read again at intervals.
    #[serde(default)]
    pub is_dynamic: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Release {
    pub reason: Option<String>,
    /// Sent again with the same key, it releases no host twice.
    pub key: Option<String>,
    /// Those of its hosts that are broken or held are released.
    pub pattern: String,
    /// The hosts that the sender has seen. If the pattern would release another, none is released.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosts: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Guard {
    pub name: String,
    pub pattern: String,
    /// How many hosts it has.
    pub size: u32,
    pub max_down: Option<u32>,
    pub one_at_a_time: Option<String>,
    pub windows: Vec<String>,
    pub approvals: u32,
    pub approvers: Vec<String>,
    /// The freeze, or the lack of a window, that lets no unit begin.
    pub closed: Option<Hold>,
    pub down: Vec<DownHost>,
    /// For room, a window, a thaw, approvals, or another deployment to be done with its hosts. The oldest is first.
    pub waiting: Vec<Waiter>,
    /// Its latest freezes and thaws, oldest first.
    pub actions: Vec<Action>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct DownHost {
    pub uid: String,
    pub since: Time,
    /// The one that is working on it, or else the one that has left it broken.
    pub deployment: DeploymentId,
    /// It stays down until it is repaired or released.
    pub broken: bool,
    /// A command may still be running on it.
    #[serde(default)]
    pub held: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Waiter {
    pub deployment: DeploymentId,
    pub name: String,
    pub submitter: Option<String>,
    pub hold: Hold,
    /// The guard's hosts that it asks for, where that is known.
    pub hosts: Vec<String>,
    pub since: Time,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Webhook {
    pub name: String,
    /// The scheme, the host and the port of its URL.
    pub origin: String,
    pub on: Vec<Occasion>,
    pub waiting: u32,
    pub given_up: u32,
    /// The latest 100 of both.
    pub undelivered: Vec<Undelivered>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Undelivered {
    /// All zeros for an entry of the audit trail.
    pub deployment: DeploymentId,
    pub occasion: Occasion,
    pub created_at: Time,
    pub tries: u32,
    pub given_up: bool,
    /// Why the last try failed.
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Worker {
    pub zone: String,
    pub name: String,
    pub version: String,
    /// How many it has open to nodes.
    pub connections: u32,
    pub last_heard: Time,
    /// Why it gets no work: it has another key, release or mode.
    pub refusal: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Zone {
    pub name: String,
    /// How many serve it. Without any, its hosts wait.
    pub workers: u32,
}
