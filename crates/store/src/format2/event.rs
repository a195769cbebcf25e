//! Events, strays and requests for room.

use std::ops::Not;
use std::sync::Arc;
use std::time::Duration;

use drover_model::playbook::Status;
use drover_model::{CommandKind, HoldKind, NodeState, TaskStatus, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use uuid::Uuid;

use super::{Action, Batch, Group, Handler, InventoryChange, Node, Quorum, Source, Step, Target};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Event {
    Began,
    Admitted,
    NodeReached {
        node: u32,
        boot: Boot,
    },
    NodeOffline {
        node: u32,
        cause: String,
    },
    TaskStarted {
        node: u32,
        task: u32,
    },
    AttemptStarted {
        node: u32,
        on: u32,
        deadline: Option<i64>,
        action: Option<Action>,
        run_as: Option<String>,
    },
    AttemptEnded {
        node: u32,
        outcome: Outcome,
    },
    TaskEnded {
        node: Option<u32>,
        task: u32,
        status: TaskStatus,
        cause: Option<String>,
    },
    NodeCharged {
        node: u32,
        cause: Arc<str>,
    },
    NodeEnded {
        node: u32,
        state: NodeState,
        cause: Option<Arc<str>>,
    },
    Playbook(PlaybookEvent),
    Commanded(Command),
    Held {
        kind: HoldKind,
        reason: String,
        quorum: Option<Quorum>,
    },
    RoomTaken {
        nodes: Vec<u32>,
        unused: Vec<u32>,
    },
    RoomReturned {
        node: u32,
        is_mended: bool,
    },
    RoomForfeited {
        node: u32,
    },
    Overdue,
    Stopped(StopReason),
    DrainExpired,
    Ended {
        error: Option<String>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StopReason {
    Budget(u32),
    Operator(Command),
    Overdue,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Command {
    pub(super) kind: CommandKind,
    pub(super) actor: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) hold: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Boot {
    pub(super) machine_id: String,
    pub(super) boot_id: String,
    #[serde(default)]
    pub(super) home: String,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(super) verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) exit_status: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) cause: Option<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(super) may_be_alive: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) boot: Option<Boot>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) data: Option<Arc<Map<String, Value>>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PlaybookEvent {
    BatchBegan { batch: usize },
    Decided { node: u32, task: Option<u32>, holds: bool },
    Listed { node: u32, task: Option<u32>, items: Vec<Value> },
    Retried { node: u32, task: u32, delay: Duration, retries_left: u32 },
    ItemFinished { node: u32, task: u32, result: TaskResult },
    Finished { node: u32, task: u32, result: TaskResult },
    SoakRound,
    Soaked,
    Grown(Growth),
    Cast(Cast),
    LoginAdded(Node),
    Concealed(Vec<String>),
    Halted { reason: String, max_fail_passed: bool },
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TaskResult {
    pub(super) status: Status,
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) changed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) message: Option<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub(super) value: Map<String, Value>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub(super) variables: Map<String, Value>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub(super) facts: Map<String, Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) calls: Vec<Call>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) notify: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) lessons: Option<Lessons>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) remarks: Option<Remarks>,
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) is_partial: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) is_quiet: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) ends_loop: bool,
    #[serde(skip_serializing_if = "Not::not")]
    pub(super) left_stray: bool,
    #[serde(skip_serializing_if = "Duration::is_zero")]
    pub(super) rest: Duration,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) pause: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Lessons {
    pub(super) included: Map<String, Value>,
    pub(super) delegate: Option<String>,
    pub(super) inventory: Vec<InventoryChange>,
    pub(super) departed: Vec<String>,
    pub(super) clears_facts: bool,
    pub(super) resets_connection: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Remarks {
    pub(super) delegate: Option<String>,
    pub(super) diff: Option<String>,
    pub(super) detail: Option<String>,
    pub(super) warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Call {
    pub(super) branch: usize,
    pub(super) variables: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) overridden: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Growth {
    pub(super) site: usize,
    pub(super) name: String,
    pub(super) play: usize,
    pub(super) steps: Vec<Step>,
    pub(super) handlers: Vec<Handler>,
    pub(super) definitions: usize,
    pub(super) source: Source,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Cast {
    pub(super) kept: usize,
    pub(super) batches: Vec<Batch>,
    pub(super) joining: Vec<(u32, Node)>,
    pub(super) groups: Vec<Group>,
    pub(super) barred: Vec<(u32, String)>,
    pub(super) error: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Whereabouts {
    Record(Record),
    Anywhere { deployment: Uuid, target: Target },
    Unknown,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Record {
    pub(super) name: String,
    pub(super) target: Target,
    pub(super) boot: Option<Boot>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Applicant {
    pub(super) deployment: Uuid,
    pub(super) overrides: Vec<String>,
    pub(super) units: Vec<Unit>,
    pub(super) lent: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Unit {
    pub(super) hosts: Vec<String>,
    pub(super) since: i64,
}
