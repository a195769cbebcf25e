//! What a final report is made from.

use drover_model::{Attributes, Ledger, NodeState, NodeStatus, Outcome, Reply, StopReason};
use serde_json::Value;

use crate::graph::UNGROUPED;

pub(crate) struct Ending<'a> {
    pub(crate) ledger: &'a Ledger,
    pub(crate) reply: &'a Reply,
    /// Why it was refused or stopped.
    pub(crate) error: Option<&'a str>,
}

impl<'a> Ending<'a> {
    pub(super) fn members(&self) -> impl Iterator<Item = (&'a str, &'a NodeStatus)> + use<'a> {
        let ledger = self.ledger;
        ledger.plan().members().map(move |(node, listed)| (listed.uid.as_str(), ledger.node(node)))
    }

    /// A report with these fields. It fails if the deployment has, or if a node has that is not `excused`.
    pub(super) fn report(&self, mut fields: Value, excused: impl Fn(&NodeStatus) -> bool) -> Attributes {
        let mut failed = self.members().filter(|(_, node)| node.state == NodeState::Error && !excused(node));
        let first = failed.next().map(|(uid, node)| {
            let others = match failed.count() {
                0 => String::new(),
                more => format!(" (and {more} more failed)"),
            };
            format!("node {uid}: {}{others}", cause(node))
        });
        // The request has stated no tolerance, so the first failure is all that there is to say.
        let is_plain_failure = first.is_some()
            && self.ledger.stop().is_some_and(
                |stop| matches!(stop.reason, StopReason::Budget(group) if self.ledger.plan().groups[group.index()].name == UNGROUPED),
            );
        let causes =
            Vec::from_iter(self.error.filter(|_| !is_plain_failure).into_iter().chain(first.as_deref()));
        if !causes.is_empty() {
            fields["error"] = causes.join("; ").into();
        }
        if let Value::Object(fields) = fields { fields } else { Attributes::new() }
    }

    pub(super) fn has_passed(&self) -> bool {
        self.error.is_none() && self.members().all(|(_, node)| node.state == NodeState::Ready)
    }
}

pub(super) fn none(_: &NodeStatus) -> bool {
    false
}

pub(super) fn cause(node: &NodeStatus) -> &str {
    node.cause.as_deref().unwrap_or("stopped before its end")
}

/// That of the node's last task.
pub(super) fn outcome(node: &NodeStatus) -> Option<&Outcome> {
    node.task.as_ref()?.outcome()
}

/// What the node's last task has found. A simulated one finds nothing.
pub(super) fn finding<'a>(node: &'a NodeStatus, key: &str) -> Option<&'a Value> {
    outcome(node)?.data.as_ref()?.get(key)
}
