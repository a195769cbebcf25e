//! Answers that need a deployment's plan and whole past, which any daemon can get by replaying its journal.

use std::sync::Arc;
use std::time::Duration;

use drover_model::DeploymentId;
use drover_planner::Warden;
use drover_runner::{GuardSource, Replica, RunError};
use drover_store::Store;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::error::ApiError;
use super::kept::Kept;

/// A replica of a large deployment takes hundreds of megabytes.
const MOST_KEPT: u64 = 4;

pub(super) struct Replicas {
    store: Store,
    warden: Warden,
    kept: Kept<Option<Replica>>,
    /// Each replay of a whole journal takes a core, a connection and much memory.
    replays: Arc<Semaphore>,
}

impl Replicas {
    pub(super) fn new(store: Store, warden: Warden) -> Self {
        Self { store, warden, kept: Kept::new(MOST_KEPT), replays: Arc::new(Semaphore::new(1)) }
    }

    /// Asks a replica that is up to date. A replay can take seconds, so it runs apart from the threads that drive
    /// deployments, and a caller who gives up does not waste it.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        id: DeploymentId,
        question: impl FnOnce(&Replica) -> T + Send + 'static,
    ) -> Result<T, ApiError> {
        let (store, mut slot) = (self.store.clone(), self.kept.of(id).await);
        let turn = if slot.is_none() { Arc::clone(&self.replays).acquire_owned().await.ok() } else { None };
        let guards = self.warden.guards(Duration::MAX).await.unwrap_or_default();
        let answer = async move {
            let _turn = turn;
            let mut replica = match slot.take() {
                Some(replica) => replica,
                None => {
                    let mut replica = Replica::new(id, store.plan(id).await?);
                    if replica.engine.ledger().plan().terms.rehearsal.is_none() && !guards.list.is_empty() {
                        replica.engine = replica.engine.with_guarded(Arc::clone(&guards.hosts));
                    }
                    replica
                }
            };
            replica.catch_up(&store, |_, _, _| {}).await?;
            Ok::<_, RunError>(question(slot.insert(replica)))
        };
        Ok(tokio::task::spawn_blocking(|| Handle::current().block_on(answer)).await??)
    }
}
