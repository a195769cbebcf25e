//! A deployment's state, rebuilt from its journal.

use std::sync::Arc;

use drover_engine::Engine;
use drover_model::{DeploymentId, Plan, Timestamp};

use crate::{RunError, Storage};

pub struct Replica {
    pub engine: Engine,
    /// How many commits the engine has applied, and the time of the last.
    pub position: u64,
    pub at: Timestamp,
}

impl Replica {
    /// The state before any event.
    pub fn new(deployment: DeploymentId, plan: Arc<Plan>) -> Self {
        Self { engine: Engine::new(deployment, plan), position: 0, at: Timestamp::default() }
    }

    /// Applies all that has been committed since the last call. After an error of the store it can be called again.
    pub async fn catch_up(&mut self, store: &dyn Storage) -> Result<(), RunError> {
        loop {
            let entries = store.entries_after(self.engine.ledger().id(), self.position).await?;
            if entries.is_empty() {
                return Ok(());
            }
            for entry in entries {
                entry.events.iter().try_for_each(|event| self.engine.apply(entry.at, event))?;
                (self.position, self.at) = (entry.position, entry.at);
                tokio::task::yield_now().await;
            }
        }
    }
}
