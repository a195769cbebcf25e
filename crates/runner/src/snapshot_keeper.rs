//! Stores snapshots of the engine beside its turns, so that a takeover replays only the end of the journal.

use std::sync::Arc;

use drover_store::Lease;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::error::RunError;
use crate::replica::{Replica, off_the_workers};
use crate::storage::Storage;

/// After a snapshot it rests this many times as long as that took, which bounds their cost however large they are.
const REST_FACTOR: u32 = 10;

pub(crate) struct SnapshotKeeper {
    store: Arc<dyn Storage>,
    lease: Lease,
    latest: Option<AbortOnDropHandle<()>>,
}

impl SnapshotKeeper {
    pub(crate) fn new(store: &Arc<dyn Storage>, lease: Lease) -> Self {
        Self { store: Arc::clone(store), lease, latest: None }
    }

    /// The replica must not be ahead of the journal. It is passed over while the last one is stored, and in the rest.
    pub(crate) fn offer(&mut self, replica: Replica) {
        if self.latest.as_ref().is_some_and(|task| !task.is_finished()) {
            return;
        }
        let (store, lease) = (Arc::clone(&self.store), self.lease);
        let task = async move {
            let began = Instant::now();
            if let Err(error) = keep(&*store, lease, replica).await {
                tracing::debug!(%error, "a snapshot is not stored");
            }
            tokio::time::sleep(began.elapsed() * REST_FACTOR).await;
        };
        self.latest = Some(AbortOnDropHandle::new(tokio::spawn(task.in_current_span())));
    }
}

async fn keep(store: &dyn Storage, lease: Lease, replica: Replica) -> Result<(), RunError> {
    let (position, state) = (replica.position, off_the_workers(|| replica.into_snapshot())?);
    Ok(store.keep_snapshot(lease, position, state).await?)
}
