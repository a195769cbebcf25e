//! What a deployment tells whoever asked for it, apart from any one wire format.

use serde_json::{Map, Value};
use strum::{EnumString, IntoStaticStr};

use crate::{Event, Ledger, NodeStatus, Timestamp};

/// What a plan's reports tell about tasks and nodes.
#[derive(Clone, Debug, PartialEq)]
pub enum Reporting {
    /// Every task, and every node's final state.
    Tasks(Box<Transitions>),
    /// Only the nodes that failed, and the task that they failed in.
    Failures,
    /// What one method's receiver needs.
    Own(Box<Reply>),
}

/// What a reporter must know of a request to answer it, even where the plan has nothing of that request.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub method: String,
    /// The nodes that the request names, whether or not they are members.
    pub uids: Vec<String>,
    /// Only the method knows what they mean.
    pub notes: Value,
}

impl Reply {
    /// Whether the method passes although this node has failed. An erase is done with a node that it cannot reach.
    pub fn excuses(&self, node: &NodeStatus) -> bool {
        matches!(self.method.as_str(), "remove_nodes" | "reset_environment") && node.is_inaccessible()
    }

    /// Whether the requests after it in its list are to run even if its nodes fail.
    pub fn is_one_of_several_checks(&self) -> bool {
        matches!(self.method.as_str(), "check_dhcp" | "check_repositories" | "check_repositories_with_setup")
    }
}

pub type Attributes = Map<String, Value>;

/// What a node's last report says, by the state that it ends in.
#[derive(Clone, Debug, PartialEq)]
pub struct Transitions {
    pub ready: Attributes,
    pub error: Attributes,
    pub stopped: Attributes,
}

impl Default for Transitions {
    fn default() -> Self {
        let attributes = |pairs: &[(&str, &str)]| {
            pairs.iter().map(|&(key, value)| (key.to_owned(), value.into())).collect()
        };
        Self {
            ready: attributes(&[("status", "ready")]),
            error: attributes(&[("status", "error"), ("error_type", "deploy")]),
            stopped: attributes(&[("status", "stopped")]),
        }
    }
}

/// Whom a report answers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipient {
    pub respond_to: String,
    pub task_uuid: String,
}

/// A piece of a report, as it waits in the outbox.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ReportPart {
    pub kind: PartKind,
    /// The deployment's progress after this part.
    pub progress: u8,
    /// In the reporter's own format.
    pub body: Vec<u8>,
}

impl ReportPart {
    /// The most that the bodies of one report's parts add up to. It leaves room for an envelope within 1 MiB.
    pub const MAX_BYTES: usize = 960 * 1024;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum PartKind {
    /// The first report, sent alone.
    Opening,
    /// News of nodes and tasks. Consecutive ones are sent together.
    Entries,
    /// The last report, sent alone.
    Final,
}

/// A wire format for reports. It keeps no state, so recovery has none to rebuild.
pub trait Reporter: Send + Sync {
    /// Adds what `event` means for the controller to `parts`. The ledger has already applied the event.
    fn observe(&self, ledger: &Ledger, at: Timestamp, event: &Event, parts: &mut Vec<ReportPart>);

    /// The last part for a request that has no events: a refusal with an `error`, or the answer to a stop.
    fn final_part(&self, error: Option<&str>) -> ReportPart;

    /// The last part for a deployment that is given up, of whose ledger only the plan can be trusted.
    fn abandoned_part(&self, _ledger: &Ledger, error: &str) -> ReportPart {
        self.final_part(Some(error))
    }

    /// One whole report, from a single part or from several of kind [`PartKind::Entries`].
    fn compose(&self, recipient: &Recipient, seq: u64, parts: &[ReportPart]) -> Vec<u8>;
}
