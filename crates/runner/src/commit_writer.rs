//! Stores commits in their order, and tells of those that are stored.

use std::sync::Arc;
use std::time::Duration;

use drover_model::Ledger;
use drover_store::{Commit, Committed, Lease};
use futures_util::future::OptionFuture;
use tokio::sync::{Mutex, oneshot};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::dependencies::{Dependencies, Observer};
use crate::error::RunError;
use crate::logging;
use crate::storage::Draft;

pub(crate) struct CommitWriter {
    dependencies: Arc<Dependencies>,
    lease: Lease,
    /// The state after the last commit that is stored. The engine's own ledger may be two turns ahead.
    ledger: Arc<Mutex<Ledger>>,
    /// Tells when the last commit that it was given is stored. It breaks if that one never will be.
    last: Option<oneshot::Receiver<()>>,
}

pub(crate) type Storing = AbortOnDropHandle<Result<Committed, RunError>>;

impl CommitWriter {
    pub(crate) fn new(dependencies: &Arc<Dependencies>, lease: Lease, ledger: &Ledger) -> Self {
        let ledger = Arc::new(Mutex::new(ledger.clone()));
        Self { dependencies: Arc::clone(dependencies), lease, ledger, last: None }
    }

    /// `after` has applied the commit's events. It is sent from a task of its own, as soon as the one before is stored.
    /// Unless it is stored too, this writer is of no further use.
    pub(crate) async fn store(&mut self, commit: Commit, after: &Ledger) -> Storing {
        let (dependencies, ledger) = (Arc::clone(&self.dependencies), Arc::clone(&self.ledger));
        let draft = match commit.events.is_empty() {
            true => Ok(Box::pin(async { Ok(Committed::Stored) }) as Draft),
            false => dependencies.store.draft(self.lease, &commit, after).await,
        };
        let (stored, is_stored) = oneshot::channel();
        let last = self.last.replace(is_stored);
        let write = async move {
            if let Some(Err(_)) = OptionFuture::from(last).await {
                return Ok(Committed::Outdated);
            }
            let began = Instant::now();
            let committed = draft?.await?;
            if committed == Committed::Stored {
                let (took, mut ledger) = (began.elapsed(), ledger.lock().await);
                _ = stored.send(());
                // The next commit gets under way first.
                tokio::task::yield_now().await;
                tell(&*dependencies.observer, &mut ledger, &commit, took)?;
            }
            Ok(committed)
        };
        AbortOnDropHandle::new(tokio::spawn(write.in_current_span()))
    }
}

fn tell(
    observer: &dyn Observer,
    ledger: &mut Ledger,
    commit: &Commit,
    took: Duration,
) -> Result<(), RunError> {
    if !commit.events.is_empty() {
        commit.events.iter().try_for_each(|event| ledger.apply(commit.at, event))?;
        observer.committed(ledger, commit, took);
        commit.events.iter().for_each(|event| logging::log(ledger, event));
    }
    Ok(())
}
