//! A deployment's state, rebuilt from its latest snapshot and its journal.

use std::sync::Arc;

use drover_engine::Engine;
use drover_model::snapshot::{SnapshotError, SnapshotReader, SnapshotWriter};
use drover_model::{DeploymentId, Event, Ledger, Plan, Timestamp};
use drover_store::{JournalEntry, StoreError};
use serde::{Deserialize, Serialize};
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
    pub(crate) starts: Starts,
}

/// What a new owner compares with the records on the nodes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Starts {
    /// Those of the commits that have started an attempt.
    pub(crate) times: Vec<Timestamp>,
    /// How many attempts are of format 1.
    pub(crate) unstamped: u64,
}

impl Replica {
    /// The state before any event.
    pub fn new(deployment: DeploymentId, plan: Arc<Plan>) -> Self {
        let (engine, at) = (Engine::new(deployment, plan), Timestamp::default());
        Self { engine, position: 0, at, events: 0, starts: Starts::default() }
    }

    pub(crate) fn duplicate(&self) -> Self {
        Self { engine: off_the_workers(|| self.engine.duplicate()), starts: self.starts.clone(), ..*self }
    }

    pub(crate) fn advance(&mut self, position: u64, at: Timestamp, events: &[Event]) {
        (self.position, self.at, self.events) = (position, at, self.events + events.len());
        for event in events {
            if let Event::AttemptStarted { is_unstamped, .. } = event {
                self.starts.unstamped += u64::from(*is_unstamped);
                self.starts.times.extend((self.starts.times.last() != Some(&at)).then_some(at));
            }
        }
    }

    pub(crate) fn into_snapshot(self) -> Result<Vec<u8>, SnapshotError> {
        let mut snapshot = SnapshotWriter::default();
        snapshot.put(&(self.position, self.at, self.events, &self.starts))?;
        self.engine.save(&mut snapshot).map(|()| snapshot.into_bytes())
    }

    /// It must know no event, and stays as it is after an error.
    async fn skip_to_snapshot(&mut self, store: &dyn Storage) -> Result<(), RunError> {
        let Some(state) = store.snapshot(self.engine.ledger().id()).await? else { return Ok(()) };
        off_the_workers(|| {
            let mut snapshot = SnapshotReader::new(&state);
            let (position, at, events, starts) = snapshot.take()?;
            *self = Self { engine: self.engine.restored(&mut snapshot)?, position, at, events, starts };
            tracing::info!(commits = position, "a replay begins at a snapshot");
            Ok(())
        })
    }

    /// Applies all that has been committed since the last call, and shows `see` each event once it is applied. The first
    /// call passes over what a snapshot covers. After an error of the store it can be called again.
    pub async fn catch_up(
        &mut self,
        store: &dyn Storage,
        mut see: impl FnMut(&Ledger, &JournalEntry, &Event),
    ) -> Result<(), RunError> {
        if self.position == 0
            && let Err(error) = self.skip_to_snapshot(store).await
        {
            tracing::debug!(%error, "a snapshot is not read, so the whole journal is replayed");
        }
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
        self.advance(entry.position, entry.at, &entry.events);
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
