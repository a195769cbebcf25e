//! Stores commits, and tells of those that are stored.

use std::sync::Arc;

use drover_model::Ledger;
use drover_store::{Commit, Committed, Lease};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::error::RunError;
use crate::logging;
use crate::surroundings::Surroundings;

pub(crate) struct Scribe {
    surroundings: Arc<Surroundings>,
    lease: Lease,
    /// The state after the last commit that it was given. The engine's own ledger may be a turn ahead.
    ledger: Mutex<Ledger>,
}

impl Scribe {
    pub(crate) fn new(surroundings: &Arc<Surroundings>, lease: Lease, ledger: &Ledger) -> Arc<Self> {
        Arc::new(Self { surroundings: Arc::clone(surroundings), lease, ledger: Mutex::new(ledger.clone()) })
    }

    /// Begins at once, in a task of its own. Unless the commit is stored, this scribe is of no further use.
    pub(crate) fn store(
        self: &Arc<Self>,
        mut commit: Commit,
        raises_reader: bool,
    ) -> AbortOnDropHandle<Result<Committed, RunError>> {
        commit.raises_reader = raises_reader;
        let scribe = Arc::clone(self);
        AbortOnDropHandle::new(tokio::spawn(async move { scribe.write(&commit).await }.in_current_span()))
    }

    async fn write(&self, commit: &Commit) -> Result<Committed, RunError> {
        if commit.events.is_empty() {
            return Ok(Committed::Stored);
        }
        let mut ledger = self.ledger.lock().await;
        commit.events.iter().try_for_each(|event| ledger.apply(commit.at, event))?;
        let began = Instant::now();
        let committed = self.surroundings.store.commit(self.lease, commit, &ledger).await?;
        if committed == Committed::Stored {
            self.surroundings.observer.committed(&ledger, commit, began.elapsed());
            commit.events.iter().for_each(|event| logging::log(&ledger, event));
        }
        Ok(committed)
    }
}
