//! What a deployment was asked to do, and asking for it again.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{Deployment, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Request {
    pub deployment: Deployment,
    /// Why it was submitted.
    pub reason: Option<String>,
    pub at: Option<Time>,
    pub not_after: Option<Time>,
    pub playbooks: Vec<String>,
    pub on_failure: Option<String>,
    /// Empty for the daemon's own.
    pub inventories: Vec<String>,
    /// The stored files.
    pub files: Vec<String>,
    /// Where a run has read its files, which are then not stored.
    pub folder: Option<String>,
    pub limit: Option<String>,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    /// The extra variables, with secrets masked. Null for a viewer.
    #[schema(value_type = Option<Object>)]
    pub variables: Option<Map<String, Value>>,
    /// A graph has one, with one batch.
    pub plays: Vec<PlannedPlay>,
    /// Those of the playbook that runs on failure.
    #[serde(default)]
    pub rollback_plays: Vec<PlannedPlay>,
    /// It mends the broken hosts that it works on and ends ready, whatever has broken them.
    #[serde(default)]
    pub repair: bool,
    /// The names of those that the daemon gives it.
    #[serde(default)]
    pub credentials: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PlannedPlay {
    pub name: String,
    pub harmless: bool,
    /// The hosts of each.
    pub batches: Vec<Vec<String>>,
    /// The first include of each file or role is followed by its tasks, unless only the run can tell which it is.
    pub tasks: Vec<PlannedTask>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PlannedTask {
    pub name: String,
    /// The file and the line.
    pub place: Option<String>,
    pub is_handler: bool,
    /// How many includes lead to it.
    #[serde(default)]
    pub depth: usize,
    /// The module of a playbook's task.
    pub action: Option<String>,
    /// As they are written, with secrets masked. Null for a viewer.
    #[schema(value_type = Option<Object>)]
    pub arguments: Option<Map<String, Value>>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    pub reason: Option<String>,
    /// Sent again with the same key, it answers with the same retry.
    pub key: Option<String>,
    /// Each host of a playbook goes on at the task that did not pass.
    pub from_failure: bool,
    /// Go on although a later deployment has made one of its hosts ready.
    pub force: bool,
    /// Guards to pass. It needs a reason.
    pub overrides: Vec<String>,
    /// They outrank the stored ones.
    #[schema(value_type = Object)]
    pub variables: Map<String, Value>,
    /// They are added to the original's. A label that has the name of a variable which is changed follows that by itself.
    #[serde(skip_serializing_if = "drover_model::Labels::is_empty")]
    #[schema(value_type = Object)]
    pub labels: drover_model::Labels,
    /// Mended files, as the `args` of `playbook_deploy`.
    #[schema(value_type = Option<Object>)]
    pub playbook: Option<Box<RawValue>>,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Redeployment {
    pub reason: Option<String>,
    /// Sent again with the same key, it answers with the same deployment.
    pub key: Option<String>,
    /// A pattern, in place of the original's.
    pub limit: Option<String>,
    /// Guards to pass. It needs a reason.
    pub overrides: Vec<String>,
    /// The hosts that the sender has seen. It is refused if it would have another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosts: Option<Vec<String>>,
}

/// Where a redeployment would run, if it were asked for now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RedeploymentPreview {
    pub hosts: Vec<String>,
    /// Those of them that the original never had.
    pub added: Vec<String>,
}

/// What a daemon says of a request that it would accept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Validation {
    pub warnings: Vec<String>,
}
