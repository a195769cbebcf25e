//! Events as log lines. Causes are safe to log; actions and output are not, and stay out.

use drover_model::{Event, Ledger, NodeIx, TaskStatus};
use tracing::{debug, info, warn};

pub(crate) fn log(ledger: &Ledger, event: &Event) {
    let plan = ledger.plan();
    let uid = |node: &NodeIx| plan.node(*node).uid.as_str();
    match event {
        Event::Admitted => info!(nodes = ledger.open_nodes(), "deployment started"),
        Event::NodeOffline { node, cause } => warn!(node = uid(node), cause, "node is offline"),
        Event::TaskStarted { node, task } => {
            debug!(node = uid(node), task = &*plan.task_name(*task), "task started")
        }
        Event::AttemptEnded { node, outcome } if outcome.may_be_alive => {
            warn!(node = uid(node), "a command may be alive, so its node stays claimed");
        }
        Event::TaskEnded { node, task, status, cause } => {
            let (node, task, status_name) =
                (node.as_ref().map(uid), &*plan.task_name(*task), <&str>::from(status));
            match status {
                TaskStatus::Error | TaskStatus::Ignored => {
                    warn!(node, task, status = status_name, cause, "task failed")
                }
                _ => debug!(node, task, status = status_name, "task ended"),
            }
        }
        Event::NodeEnded { node, state, .. } => {
            info!(node = uid(node), state = <&str>::from(state), "node ended")
        }
        Event::Commanded(command) => info!(command = command.describe(), "command applied"),
        Event::Held { reason, .. } => info!(reason, "deployment paused"),
        Event::ZonesAwaited { zones } if zones.is_empty() => info!("each of its zones has a worker"),
        Event::ZonesAwaited { zones } => warn!(zones = zones.join(", "), "it waits for workers"),
        Event::RoomTaken { nodes, .. } => debug!(nodes = nodes.len(), "the guards have made room"),
        Event::Stopped(_) => warn!(reason = ledger.reason(), "deployment is stopping"),
        Event::DrainExpired => warn!("the drain limit has passed, so running tasks are killed"),
        Event::Ended { error } => info!(state = <&str>::from(ledger.state()), error, "deployment ended"),
        _ => {}
    }
}
