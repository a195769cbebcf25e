//! Stores commits, and tells of those that are stored.

use std::sync::Arc;
use std::time::Duration;

use drover_model::Ledger;
use drover_store::{Commit, Committed, Lease};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::{RunError, Surroundings, logging};

pub(crate) const PAUSE_AFTER_A_FAILURE: Duration = Duration::from_millis(200);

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
    pub(crate) fn store(self: &Arc<Self>, commit: Commit) -> AbortOnDropHandle<Result<Committed, RunError>> {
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
        let committed = match self.surroundings.store.commit(self.lease, commit, &ledger).await {
            // Trying the same commit after an outage would start tasks whose time has already run out.
            Err(error) if error.is_transient() => {
                tracing::warn!(%error, "a commit failed, so nothing starts until the journal has been read again");
                tokio::time::sleep(PAUSE_AFTER_A_FAILURE).await;
                Committed::Outdated
            }
            answer => answer?,
        };
        if committed == Committed::Stored {
            self.surroundings.observer.committed(&ledger, commit, began.elapsed());
            commit.events.iter().for_each(|event| logging::log(&ledger, event));
        }
        Ok(committed)
    }
}
