//! The events of playbooks, whose results may have registered values.

use std::ops::Not;
use std::sync::Arc;
use std::time::Duration;

use drover_model::playbook::{self, Status};
use drover_model::read_and_write_as;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::node::Node;
use super::plan::Batch;
use super::step::{Growth, Pace};
use crate::format2::{Group, InventoryChange, Remarks};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PlaybookEvent {
    BatchBegan { batch: usize },
    Decided { node: u32, task: Option<u32>, holds: bool },
    Listed { node: u32, task: Option<u32>, items: Vec<Value> },
    Paced { node: u32, task: u32, pace: Pace },
    Resolved { node: u32, task: u32, keywords: Arc<Map<String, Value>> },
    Retried { node: u32, task: u32, delay: Duration, retries_left: u32 },
    ItemFinished { node: u32, task: u32, result: TaskResult },
    Finished { node: u32, task: u32, result: TaskResult },
    SoakRound,
    Soaked,
    Grown(Growth),
    Batching(Batching),
    LoginAdded(Node),
    Concealed(Vec<String>),
    Halted { reason: String, max_fail_passed: bool },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Batching {
    kept: usize,
    batches: Vec<Batch>,
    joining: Vec<(u32, Node)>,
    groups: Vec<Group>,
    barred: Vec<(u32, String)>,
    error: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TaskResult {
    status: Status,
    #[serde(skip_serializing_if = "Not::not")]
    changed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    value: Map<String, Value>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    variables: Map<String, Value>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    facts: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    calls: Vec<Call>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notify: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    effects: Option<ResultEffects>,
    #[serde(skip_serializing_if = "Option::is_none")]
    remarks: Option<Remarks>,
    #[serde(skip_serializing_if = "Not::not")]
    is_partial: bool,
    #[serde(skip_serializing_if = "Not::not")]
    is_quiet: bool,
    #[serde(skip_serializing_if = "Not::not")]
    is_hidden: bool,
    #[serde(skip_serializing_if = "Not::not")]
    is_unreached: bool,
    #[serde(skip_serializing_if = "Not::not")]
    ends_loop: bool,
    #[serde(skip_serializing_if = "Not::not")]
    left_stray: bool,
    #[serde(skip_serializing_if = "Not::not")]
    ends_run: bool,
    #[serde(skip_serializing_if = "Duration::is_zero")]
    rest: Duration,
    #[serde(skip_serializing_if = "Option::is_none")]
    pause: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct ResultEffects {
    included: Map<String, Value>,
    delegate: Option<String>,
    inventory: Vec<InventoryChange>,
    departed: Vec<String>,
    clears_facts: bool,
    resets_connection: bool,
    #[serde(skip_serializing_if = "Map::is_empty")]
    registered: Map<String, Value>,
    #[serde(skip_serializing_if = "Not::not")]
    is_immediate: bool,
}

#[derive(Serialize, Deserialize)]
struct Call {
    branch: usize,
    variables: Map<String, Value>,
    key: Option<u64>,
}

read_and_write_as! {
    struct Call as playbook::Call { branch, variables, key; overridden: Vec::new() }
    enum PlaybookEvent as playbook::PlaybookEvent {
        BatchBegan { batch }, Decided { node, task, holds }, Listed { node, task, items },
        Paced { node, task, pace }, Resolved { node, task, keywords },
        Retried { node, task, delay, retries_left }, ItemFinished { node, task, result },
        Finished { node, task, result }, SoakRound, Soaked, Grown(growth), Batching(batching), LoginAdded(node),
        Concealed(secrets), Halted { reason, max_fail_passed }
    }
    struct Batching as playbook::Batching { kept, batches, joining, groups, barred, error }
    struct TaskResult as playbook::TaskResult {
        status, changed, label, message, value, variables, facts, calls, notify, effects, remarks, is_partial,
        is_quiet, is_hidden, is_unreached, ends_loop, left_stray, ends_run, rest, pause; output: String::new()
    }
    struct ResultEffects as playbook::ResultEffects {
        included, delegate, inventory, departed, clears_facts, resets_connection, registered, is_immediate
    }
}
