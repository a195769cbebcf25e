//! All that a runner needs from outside. The simulator replaces each of these.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use drover_exec::Executor;
use drover_model::{Ledger, Reporter, Timestamp};
use drover_store::{Blocker, Commit};

use crate::Storage;

/// Bounds one commit, and with it the time that a stop waits for its turn.
pub const INPUTS_PER_TURN: usize = 2048;

pub struct Surroundings {
    pub store: Arc<dyn Storage>,
    pub executor: Arc<dyn Executor>,
    pub reporter: Arc<dyn Reporter>,
    pub sink: Arc<dyn Sink>,
    pub observer: Arc<dyn Observer>,
    pub clock: Arc<dyn Clock>,
    /// How long a stop awaits running tasks before it kills them.
    pub drain_limit: Option<Duration>,
    /// [`INPUTS_PER_TURN`], except where a few nodes are to make a backlog.
    pub inputs_per_turn: usize,
}

pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        SystemTime::now().into()
    }
}

/// Where reports go.
#[async_trait]
pub trait Sink: Send + Sync {
    /// Succeeds once the report is safely handed on. After a failure it may or may not have been.
    async fn send(&self, report: &[u8]) -> Result<(), SendError>;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SendError(pub String);

/// Watches a deployment from inside its runner, so it must be quick.
pub trait Observer: Send + Sync {
    /// The runner has read the journal, at its start or after a commit that failed.
    fn loaded(&self, _ledger: &Ledger) {}

    /// This commit is stored, which took this long. The ledger is the state after it.
    fn committed(&self, _ledger: &Ledger, _commit: &Commit, _took: Duration) {}

    /// The deployment has begun to wait for another, or for another reason than before.
    fn blocked(&self, _blocker: &Blocker) {}
}

/// A sink for reports that nobody wants, and an observer that does not look.
pub struct Nowhere;

#[async_trait]
impl Sink for Nowhere {
    async fn send(&self, _report: &[u8]) -> Result<(), SendError> {
        Ok(())
    }
}

impl Observer for Nowhere {}
