//! Plans, graphs and nodes.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::Not;
use std::time::Duration;

use drover_model::Rehearsal;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use uuid::Uuid;

use super::Playbook;

#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(super) nodes: Vec<Node>,
    pub(super) groups: Vec<Group>,
    pub(super) program: Program,
    pub(super) max_busy: Option<NonZeroU32>,
    pub(super) reporting: Reporting,
    pub(super) terms: Terms,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Program {
    Graph(Graph),
    Playbook(Playbook),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Group {
    pub(super) name: String,
    pub(super) members: Vec<u32>,
    pub(super) budget: Option<u32>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Terms {
    pub(super) submitter: Option<String>,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) at: Option<i64>,
    pub(super) not_after: Option<i64>,
    pub(super) overrides: Vec<String>,
    pub(super) quorums: Vec<Quorum>,
    pub(super) rehearsal: Option<Rehearsal>,
    pub(super) is_ad_hoc: bool,
    pub(super) rollback: Option<Rollback>,
    pub(super) rolls_back: Option<Uuid>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Rollback {
    pub(super) name: String,
    pub(super) plan: Box<Plan>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Quorum {
    pub(super) guard: Option<String>,
    pub(super) needed: u32,
    pub(super) approvers: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reporting {
    Tasks(Transitions),
    Failures,
    Own(Reply),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Transitions {
    pub(super) ready: Map<String, Value>,
    pub(super) error: Map<String, Value>,
    pub(super) stopped: Map<String, Value>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reply {
    pub(super) method: String,
    pub(super) uids: Vec<String>,
    pub(super) notes: Value,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Graph {
    pub(super) tasks: Vec<GraphTask>,
    pub(super) names: Vec<TaskName>,
    pub(super) works: Vec<Work>,
    pub(super) edges: Edges,
    pub(super) failures_block: bool,
}

/// The node, the name, the work and `fail_on_error`. A plan can hold millions, so they have no field names.
#[derive(Serialize, Deserialize)]
pub(crate) struct GraphTask(pub(super) Option<u32>, pub(super) u32, pub(super) u32, pub(super) bool);

#[derive(Serialize, Deserialize)]
pub(crate) struct TaskName {
    pub(super) text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) limit: Option<NonZeroU32>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Edges {
    pub(super) offsets: Vec<u32>,
    pub(super) successors: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Work {
    Nothing,
    Pretend,
    Run(Job),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(super) action: Action,
    pub(super) place: Place,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) touches: Vec<String>,
    pub(super) timeout: Duration,
    pub(super) retries: u32,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) retries_are_stated: bool,
    pub(super) repeats: u32,
    pub(super) interval: Duration,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Place {
    Node,
    Master,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Action {
    #[serde(rename = "type")]
    pub(super) task_type: String,
    pub(super) parameters: Box<RawValue>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Node {
    pub(super) uid: String,
    pub(super) target: Target,
    pub(super) role: Role,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    Member,
    Auxiliary,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Target {
    pub(super) connection: Connection,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) run_as: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) escalation: Option<Escalation>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Escalation {
    pub(super) method: EscalationMethod,
    pub(super) program: Option<String>,
    pub(super) flags: Option<String>,
    pub(super) password: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EscalationMethod {
    Sudo,
    Su,
    Doas,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Connection {
    Local,
    Ssh(Ssh),
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Ssh {
    pub(super) host: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) private_key_file: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) arguments: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) password: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) program: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) resets: Option<u32>,
}
