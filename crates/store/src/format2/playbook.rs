//! A playbook's outline, and what a retry inherits.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

#[derive(Serialize, Deserialize)]
pub(crate) struct Playbook {
    pub(super) plays: Vec<Play>,
    pub(super) batches: Vec<Batch>,
    pub(super) steps: Vec<Step>,
    pub(super) stride: usize,
    pub(super) definitions: usize,
    pub(super) source: Source,
    pub(super) blobs: Vec<Blob>,
    pub(super) warnings: Vec<String>,
    pub(super) secrets: Vec<String>,
    pub(super) is_secret: bool,
    pub(super) is_check: bool,
    pub(super) may_recast: bool,
    pub(super) inherited: Option<Inheritance>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Source {
    pub(super) format: u32,
    pub(super) json: Arc<RawValue>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Blob {
    #[serde(with = "hex")]
    pub(super) digest: [u8; 32],
    pub(super) size: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Batch {
    pub(super) play: usize,
    pub(super) hosts: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Play {
    pub(super) name: String,
    pub(super) first_step: usize,
    pub(super) strategy: Strategy,
    pub(super) max_fail: Option<Tolerance>,
    pub(super) pause_after: Option<NonZeroU32>,
    pub(super) expected_tasks: u32,
    pub(super) handlers: Vec<Handler>,
    pub(super) excuses_unheard: bool,
    pub(super) may_clear: bool,
    pub(super) is_cast_late: bool,
    pub(super) approvals: Option<NonZeroU32>,
    pub(super) soak: Option<Soak>,
    pub(super) is_harmless: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Strategy {
    Linear,
    Free,
    Window(NonZeroU32),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Tolerance {
    Nodes(u32),
    MicroPercent(u64),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Soak {
    pub(super) step: usize,
    pub(super) lasts: Duration,
    pub(super) every: Duration,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Handler {
    pub(super) names: Vec<String>,
    pub(super) listen: Vec<String>,
    pub(super) list: u32,
    pub(super) entry: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Step {
    Task(Task),
    Enter(Block),
    Rescue,
    Always,
    Leave,
    EnterRole { role: u64, once: bool, leave: usize },
    LeaveRole,
    Flush,
    Handler { handler: u32, after: usize },
    Return,
    End,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Block {
    pub(super) rescue: Option<usize>,
    pub(super) always: usize,
    pub(super) leave: usize,
    pub(super) forces_handlers: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Task {
    pub(super) name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) known_as: Option<String>,
    pub(super) place: Option<String>,
    pub(super) is_handler: bool,
    pub(super) definition: usize,
    pub(super) effect: Effect,
    pub(super) loops: bool,
    pub(super) once: bool,
    pub(super) fatal: bool,
    pub(super) throttle: Option<NonZeroU32>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) notify: Vec<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Effect {
    Action,
    Call,
    Include { branches: Vec<usize>, after: usize },
    Meta(Meta),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Meta {
    Noop,
    EndHost,
    EndRole,
    EndBatch,
    EndPlay,
    ClearHostErrors,
    FlushHandlers { after: usize },
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Inheritance {
    pub(super) changes: Vec<InventoryChange>,
    pub(super) memories: Option<Source>,
    #[serde(default)]
    pub(super) secrets: Vec<String>,
    pub(super) hosts: BTreeMap<String, Legacy>,
    pub(super) from_failure: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum InventoryChange {
    Host { name: String, groups: Vec<String>, variables: Map<String, Value> },
    Group { host: String, group: String, parents: Vec<String> },
    Refreshed(Source),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Legacy {
    pub(super) finished: Option<Arc<str>>,
    pub(super) bookmarks: BTreeMap<Arc<str>, Bookmark>,
    pub(super) once: Vec<(Arc<str>, Vec<Landmark>)>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Bookmark {
    pub(super) path: Vec<Landmark>,
    pub(super) handlers: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Landmark {
    pub(super) task: String,
    pub(super) twins: usize,
    pub(super) call: usize,
    pub(super) is_behind: bool,
}
