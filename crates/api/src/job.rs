//! Jobs, and launching one.

use std::collections::BTreeMap;

use drover_model::{DeploymentId, Hold};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::{Deployment, PlannedPlay, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Jobs {
    pub projects: Vec<Project>,
    pub jobs: Vec<Job>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Project {
    pub name: String,
    /// The one whose jobs are listed.
    pub commit: Option<String>,
    /// When this daemon last reached its git server.
    pub fetched_at: Option<Time>,
    /// Why it cannot be fetched, or what is wrong in its `drover-jobs.yml`.
    pub problem: Option<String>,
    /// Patterns of the other refs that a launch may name.
    pub refs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Job {
    /// As `PROJECT/NAME`.
    pub name: String,
    pub about: Option<String>,
    pub playbooks: Vec<String>,
    /// It only finds out what would change.
    pub check: bool,
    pub inputs: Vec<Input>,
    pub schedule: Option<Schedule>,
    pub last: Option<Deployment>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Input {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: InputType,
    pub description: Option<String>,
    pub required: bool,
    pub default: Option<Value>,
    /// Empty if any value will do.
    pub choices: Vec<Value>,
    /// A regular expression for the whole text.
    pub pattern: Option<String>,
    pub min: Option<i64>,
    pub max: Option<i64>,
    /// The host pattern that its hosts must lie within.
    pub within: Option<String>,
    /// Its value becomes a label.
    pub label: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum InputType {
    Str,
    Int,
    Bool,
    Secret,
    Hosts,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Schedule {
    /// Such as `0 3 * * * Europe/Berlin` or `every 600 s`.
    pub definition: String,
    /// Null while it is paused.
    pub next: Option<Time>,
    pub paused_by: Option<String>,
    /// Why the last due time has started nothing.
    pub skipped: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Launch {
    /// Text will do for a number or a boolean.
    #[schema(value_type = Object)]
    pub inputs: Map<String, Value>,
    /// A branch or a tag that the project's `refs` allow.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// The one that the sender has seen in a preview. It is refused if the ref has moved on.
    pub commit: Option<String>,
    /// Only find out what would change.
    pub check: bool,
    /// It begins no sooner.
    pub at: Option<Time>,
    /// Guards to pass. It needs an operator, and a reason.
    pub overrides: Vec<String>,
    pub reason: Option<String>,
    /// Sent again with the same key, it answers with the same deployment.
    pub key: Option<String>,
}

/// What a launch would do, if it were asked for now.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    pub job: String,
    pub check: bool,
    pub commit: Commit,
    /// The job's last real deployment that has ended ready.
    pub compared_with: Option<DeploymentId>,
    /// The latest 50 commits that it did not have. Null without one, or if git no longer has its commit.
    pub new_commits: Option<Vec<Commit>>,
    pub labels: BTreeMap<String, String>,
    pub plays: Vec<PlannedPlay>,
    pub guards: Vec<PreviewedGuard>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Commit {
    pub id: String,
    pub author: String,
    pub subject: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PreviewedGuard {
    pub name: String,
    /// How many of the launch's hosts it has.
    pub hosts: u32,
    pub max_down: Option<u32>,
    pub approvals: u32,
    /// The freeze, or the lack of a window, for which the launch would wait now.
    pub closed: Option<Hold>,
}
