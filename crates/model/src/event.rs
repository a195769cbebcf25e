//! What can happen in a deployment.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::playbook::PlaybookEvent;
use crate::{
    Action, Blob, Boot, Command, GroupIx, HoldKind, NodeIx, NodeState, Outcome, Quorum, TaskIx, TaskStatus,
    Timestamp,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event {
    /// The deployment's turn has come, though it may yet wait for its nodes.
    Began,
    /// Its nodes are its own, and work may start.
    Admitted,
    /// These members are broken and the deployment mends them, so they go first in each play.
    Prioritized {
        nodes: Vec<NodeIx>,
    },
    /// It lets other deployments have its nodes, and starts nothing until it is readmitted. The `units` wait for a
    /// repair. Without any, it makes way for a deployment that it has passed.
    Yielded {
        units: Vec<Vec<NodeIx>>,
    },
    Readmitted,
    /// A probe found the node, on this boot. It need not be a member.
    NodeReached {
        node: NodeIx,
        boot: Arc<Boot>,
    },
    /// A probe did not find the node.
    NodeOffline {
        node: NodeIx,
        cause: String,
    },
    /// The task occupies its node from here to its end.
    TaskStarted {
        node: NodeIx,
        task: TaskIx,
    },
    /// An attempt at the node's running task, for the boot on which `on` was last seen.
    AttemptStarted {
        node: NodeIx,
        on: NodeIx,
        deadline: Option<Timestamp>,
        /// Left out where the plan has it, as a graph does.
        action: Option<Arc<Action>>,
        run_as: Option<String>,
        /// It gathers facts, or only checks what it would change. So it is no work on the node.
        only_looks: bool,
        /// The files that the action names and the store may lack. They are stored apart from the journal.
        blobs: Vec<Blob>,
        /// It is of format 1, whose records are named without the time of their start.
        is_unstamped: bool,
    },
    AttemptEnded {
        node: NodeIx,
        outcome: Outcome,
    },
    /// A task that runs nothing ends without having started. A sync point has no node.
    TaskEnded {
        node: Option<NodeIx>,
        task: TaskIx,
        status: TaskStatus,
        cause: Option<String>,
    },
    /// From now on the node counts against its groups' budgets: it has failed, or a failure blocks it.
    NodeCharged {
        node: NodeIx,
        cause: Arc<str>,
    },
    /// The host is about to end with these handlers notified and not passed.
    HandlersOwed {
        node: NodeIx,
        handlers: Vec<String>,
    },
    /// The node's state is final.
    NodeEnded {
        node: NodeIx,
        state: NodeState,
        cause: Option<Arc<str>>,
    },
    Playbook(PlaybookEvent),
    /// An operator's command takes effect.
    Commanded(Command),
    /// The plan itself asks for a hold, which only an operator ends.
    Held {
        kind: HoldKind,
        reason: String,
        /// Set if approvals end it.
        quorum: Option<Quorum>,
    },
    /// From now on these zones have no worker, and all others have one.
    ZonesAwaited {
        zones: Vec<String>,
    },
    /// The guards have made room for these nodes to go down. The room for the `unused` came too late, and goes back.
    RoomTaken {
        nodes: Vec<NodeIx>,
        unused: Vec<NodeIx>,
        /// Those of the nodes that were broken by other work, and stay so however this ends.
        kept_broken: Vec<NodeIx>,
        /// The guards whose hosts a unit may now act on without taking them down. A unit goes by one of its nodes.
        visits: Vec<(NodeIx, String)>,
    },
    /// The host has finished its play. If that was its last, an earlier failure of it `is_mended`.
    RoomReturned {
        node: NodeIx,
        is_mended: bool,
    },
    /// The host has failed, and cannot end yet because it may be forgiven. Until then it counts as broken.
    RoomForfeited {
        node: NodeIx,
    },
    /// The time of `not_after` has come, so no further host begins.
    Overdue,
    /// The plan's own rules stop the deployment.
    Stopped(StopReason),
    /// A stop has waited as long as it may, and turns into a kill.
    DrainExpired,
    /// The last event. Without an error the deployment is ready. It is the only event of one that is declined.
    Ended {
        error: Option<String>,
    },
}

impl Event {
    /// About how many bytes of memory it takes until it is committed.
    pub fn weight(&self) -> usize {
        let carried = match self {
            Self::AttemptStarted { action, blobs, .. } => {
                let contents = blobs.iter().filter_map(|blob| blob.content.as_ref());
                action.as_ref().map_or(0, |action| action.parameters.get().len())
                    + contents.map(|content| content.len()).sum::<usize>()
            }
            Self::AttemptEnded { outcome, .. } => outcome.weight(),
            Self::Playbook(event) => event.weight(),
            _ => 0,
        };
        size_of::<Self>() + carried
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopReason {
    Budget(GroupIx),
    Operator(Command),
    Overdue,
    /// It has got its nodes, and may not use them.
    Declined(String),
}
