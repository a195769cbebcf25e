//! Events. A journal can hold millions, so what is absent is left out.

use std::sync::Arc;

use drover_model::{self as now, HoldKind, NodeState, TaskStatus, read_and_write_as};
use serde::{Deserialize, Serialize};

use super::playbook_event::PlaybookEvent;
use crate::format2::{Action, Boot, Command, Outcome, Quorum, StopReason};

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
        #[serde(skip_serializing_if = "Option::is_none")]
        deadline: Option<i64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        action: Option<Action>,
        #[serde(skip_serializing_if = "Option::is_none")]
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
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<String>,
    },
    NodeCharged {
        node: u32,
        cause: Arc<str>,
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

read_and_write_as! {
    enum Event as now::Event {
        Began, Admitted, NodeReached { node, boot }, NodeOffline { node, cause }, TaskStarted { node, task },
        AttemptStarted { node, on, deadline, action, run_as; blobs: Vec::new(), is_unstamped: false },
        AttemptEnded { node, outcome }, TaskEnded { node, task, status, cause }, NodeCharged { node, cause },
        NodeEnded { node, state, cause }, Playbook(event), Commanded(command), Held { kind, reason, quorum },
        RoomTaken { nodes, unused }, RoomReturned { node, is_mended }, RoomForfeited { node }, Overdue,
        Stopped(reason), DrainExpired, Ended { error }
    }
}
