//! Answers that need a deployment's plan and whole past, which any daemon can get by replaying its journal.

use std::sync::Arc;

use drover_model::DeploymentId;
use drover_planner::GuardLoader;
use drover_runner::{Replica, RunError};
use drover_store::Store;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;

use super::error::ApiError;
use super::kept::Kept;

/// A replica of a large deployment takes hundreds of megabytes.
const MOST_KEPT: u64 = 4;

pub(super) struct Replicas {
    store: Store,
    guards: GuardLoader,
    kept: Kept<Option<Replica>>,
    /// Each replay of a whole journal takes a core, a connection and much memory.
    replays: Arc<Semaphore>,
}

impl Replicas {
    pub(super) fn new(store: Store, guards: GuardLoader) -> Self {
        Self { store, guards, kept: Kept::new(MOST_KEPT), replays: Arc::new(Semaphore::new(1)) }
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
        let guards = self.guards.current();
        let answer = async move {
            let _turn = turn;
            let mut replica = match slot.take() {
                Some(replica) => replica,
                None => Replica::new(id, store.plan(id).await?),
            };
            replica.catch_up(&store, |_, _, _| {}).await?;
            if !replica.engine.goes_by(&guards) {
                replica.engine.set_guards(&guards);
            }
            Ok::<_, RunError>(question(slot.insert(replica)))
        };
        Ok(tokio::task::spawn_blocking(|| Handle::current().block_on(answer)).await??)
    }
}
