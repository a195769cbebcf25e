//! Events. A journal can hold millions, so what is absent is left out.

use std::ops::Not;
use std::sync::Arc;

use drover_model::{self as now, HoldKind, NodeState, TaskStatus, read_and_write_as};
use serde::{Deserialize, Serialize};

use super::playbook_event::PlaybookEvent;
use crate::format2::{Action, Boot, Command, Outcome, Quorum};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Event {
    Began,
    Admitted,
    Prioritized {
        nodes: Vec<u32>,
    },
    Yielded {
        units: Vec<Vec<u32>>,
    },
    Readmitted,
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
        #[serde(skip_serializing_if = "Option::is_none")]
        deadline: Option<i64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        action: Option<Action>,
        #[serde(skip_serializing_if = "Option::is_none")]
        run_as: Option<String>,
        #[serde(default, skip_serializing_if = "Not::not")]
        only_looks: bool,
    },
    AttemptEnded {
        node: u32,
        outcome: Outcome,
    },
    TaskEnded {
        node: Option<u32>,
        task: u32,
        status: TaskStatus,
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<String>,
    },
    NodeCharged {
        node: u32,
        cause: Arc<str>,
    },
    HandlersOwed {
        node: u32,
        handlers: Vec<String>,
    },
    NodeEnded {
        node: u32,
        state: NodeState,
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<Arc<str>>,
    },
    Playbook(PlaybookEvent),
    Commanded(Command),
    Held {
        kind: HoldKind,
        reason: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        quorum: Option<Quorum>,
    },
    ZonesAwaited {
        zones: Vec<String>,
    },
    RoomTaken {
        nodes: Vec<u32>,
        unused: Vec<u32>,
        kept_broken: Vec<u32>,
        visits: Vec<(u32, String)>,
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
    Declined(String),
}

read_and_write_as! {
    enum StopReason as now::StopReason { Budget(group), Operator(command), Overdue, Declined(reason) }
    enum Event as now::Event {
        Began, Admitted, Prioritized { nodes }, Yielded { units }, Readmitted, HandlersOwed { node, handlers },
        NodeReached { node, boot }, NodeOffline { node, cause }, TaskStarted { node, task },
        AttemptStarted { node, on, deadline, action, run_as, only_looks; blobs: Vec::new(), is_unstamped: false },
        AttemptEnded { node, outcome }, TaskEnded { node, task, status, cause }, NodeCharged { node, cause },
        NodeEnded { node, state, cause }, Playbook(event), Commanded(command), Held { kind, reason, quorum },
        ZonesAwaited { zones }, RoomTaken { nodes, unused, kept_broken, visits },
        RoomReturned { node, is_mended }, RoomForfeited { node }, Overdue,
        Stopped(reason), DrainExpired, Ended { error }
    }
}
