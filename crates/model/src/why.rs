//! Explanations for operators.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::TaskState;

/// What a node is waiting for, or why it did not end ready.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Why {
    pub summary: String,
    /// From the node's own task to the root cause. Each is held up by the next, directly or through tasks that
    /// are left out for brevity.
    pub chain: Vec<ChainedTask>,
}

impl From<String> for Why {
    fn from(summary: String) -> Self {
        Self { summary, chain: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[schema(as = Step)]
pub struct ChainedTask {
    /// Null for a sync point.
    pub node: Option<String>,
    pub task: String,
    pub state: TaskState,
}
