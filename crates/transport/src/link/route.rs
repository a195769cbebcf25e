//! Which attempts share a connection.

use drover_model::{Attempt, Node, Target};
use serde::{Deserialize, Serialize};

/// What a connection is kept for. Each node has its own, even if another name leads to the same machine, so that
/// one's transfer or stall does not hold up the other. All local nodes share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Route {
    pub(crate) uid: Option<String>,
    pub(super) target: Target,
}

impl Route {
    pub fn to(node: &Node) -> Self {
        Self::new(&node.uid, node.target.clone())
    }

    pub fn of(attempt: &Attempt) -> Self {
        Self::new(&attempt.plan.node(attempt.on).uid, attempt.target())
    }

    pub fn new(uid: &str, target: Target) -> Self {
        Self { uid: (!target.is_local()).then(|| uid.to_owned()), target }
    }

    /// None for a local node.
    pub fn uid(&self) -> Option<&str> {
        self.uid.as_deref()
    }

    pub fn target(&self) -> &Target {
        &self.target
    }
}
