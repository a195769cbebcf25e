//! Why a runner gives up.

use drover_exec::Ahead;
use drover_model::IllegalEvent;
use drover_model::snapshot::SnapshotError;
use drover_store::{Hindrance, Owner, StoreError};
use tokio::task::JoinError;

/// The deployment stays as the journal has it.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Illegal(#[from] IllegalEvent),
    #[error(transparent)]
    Snapshot(#[from] SnapshotError),
    #[error(transparent)]
    Panic(#[from] JoinError),
    #[error("{0}")]
    Unprepared(String),
    #[error(transparent)]
    NodeIsAhead(#[from] Ahead),
    #[error("the database has lost commits that it had confirmed, as it would have if it came from a backup")]
    CommitsAreLost,
}

impl RunError {
    pub(crate) fn hindrance<'a>(&self, owner: &'a Owner) -> Hindrance<'a> {
        match self {
            Self::NodeIsAhead(_) | Self::CommitsAreLost => Hindrance::JournalIsBehind,
            Self::Unprepared(_) | Self::Store(StoreError::Key(_)) => Hindrance::Unfit(owner),
            _ => Hindrance::Fault,
        }
    }
}
