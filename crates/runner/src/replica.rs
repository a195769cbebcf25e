//! A deployment's state, rebuilt from its journal.

use std::sync::Arc;

use drover_engine::Engine;
use drover_model::{DeploymentId, Event, Ledger, Plan, Timestamp};
use drover_store::{JournalEntry, StoreError};
use tokio::runtime::{Handle, RuntimeFlavor};

use crate::error::RunError;
use crate::storage::Storage;

pub struct Replica {
    pub engine: Engine,
    /// How many commits the engine has applied, and the time of the last.
    pub position: u64,
    pub at: Timestamp,
    /// How many events those commits have.
    pub(crate) events: usize,
}

impl Replica {
    /// The state before any event.
    pub fn new(deployment: DeploymentId, plan: Arc<Plan>) -> Self {
        Self { engine: Engine::new(deployment, plan), position: 0, at: Timestamp::default(), events: 0 }
    }

    pub(crate) fn duplicate(&self) -> Self {
        Self { engine: off_the_workers(|| self.engine.duplicate()), ..*self }
    }

    pub(crate) fn advance(&mut self, position: u64, at: Timestamp, events: usize) {
        (self.position, self.at, self.events) = (position, at, self.events + events);
    }

    /// Applies all that has been committed since the last call, and shows `see` each event once it is applied. After
    /// an error of the store it can be called again.
    pub async fn catch_up(
        &mut self,
        store: &dyn Storage,
        mut see: impl FnMut(&Ledger, &JournalEntry, &Event),
    ) -> Result<(), RunError> {
        loop {
            let entries = store.entries_after(self.engine.ledger().id(), self.position).await?;
            if entries.is_empty() {
                return Ok(());
            }
            off_the_workers(|| entries.iter().try_for_each(|entry| self.apply(entry, &mut see)))?;
        }
    }

    fn apply(
        &mut self,
        entry: &JournalEntry,
        mut see: impl FnMut(&Ledger, &JournalEntry, &Event),
    ) -> Result<(), RunError> {
        if entry.position != self.position + 1 {
            return Err(self.missing_commit());
        }
        for event in &entry.events {
            self.engine.apply(entry.at, event)?;
            see(self.engine.ledger(), entry, event);
        }
        self.advance(entry.position, entry.at, entry.events.len());
        Ok(())
    }

    pub(crate) fn missing_commit(&self) -> RunError {
        StoreError::damaged(format!("the journal lacks commit {}", self.position + 1)).into()
    }
}

/// Leases, stops and other deployments go on meanwhile, on another thread. The simulator has only one.
pub(crate) fn off_the_workers<T>(work: impl FnOnce() -> T) -> T {
    match Handle::current().runtime_flavor() {
        RuntimeFlavor::CurrentThread => work(),
        _ => tokio::task::block_in_place(work),
    }
}
