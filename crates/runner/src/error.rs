//! Why a runner gives up.

use drover_exec::Ahead;
use drover_model::IllegalEvent;
use drover_store::StoreError;
use tokio::task::JoinError;

/// The deployment stays as the journal has it.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Illegal(#[from] IllegalEvent),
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
    /// More has happened than the journal knows, so going on from there could repeat tasks.
    pub(crate) fn journal_is_behind(&self) -> bool {
        matches!(self, Self::NodeIsAhead(_) | Self::CommitsAreLost)
    }
}
