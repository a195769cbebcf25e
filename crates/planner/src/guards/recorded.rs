//! Keeps a process's guards in step with the database: a daemon records its own, and every process reads the others.

use std::sync::Arc;

use async_trait::async_trait;
use drover_guard::Guards;
use drover_runner::GuardSource;
use drover_store::{GuardSetId, Owner, Store, StoreError};
use tokio::sync::Mutex;

use super::GuardLoader;

struct Follower {
    loader: GuardLoader,
    store: Store,
    /// Set for a daemon.
    recorder: Option<Owner>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// Its own, as it last recorded them.
    own: Option<Arc<Guards>>,
    others: Vec<GuardSetId>,
}

impl GuardLoader {
    /// A daemon gives its `recorder`. An error says why the settings' guards cannot be read. It blocks.
    pub fn follow(&self, store: Store, recorder: Option<Owner>) -> Result<Arc<dyn GuardSource>, String> {
        let follower = Follower { loader: self.clone(), store, recorder, seen: Mutex::default() };
        let has_reading = || self.inventory.is_dynamic() && self.inventory.last_good().is_some();
        if follower.reads_inventory() {
            self.refresh().or_else(|problem| if has_reading() { Ok(()) } else { Err(problem) })?;
        }
        Ok(Arc::new(follower))
    }
}

impl Follower {
    /// A run's inventory may be any, so it says nothing about the fleet unless the run has guards on it.
    fn reads_inventory(&self) -> bool {
        self.recorder.is_some() || !self.loader.rules.is_empty()
    }
}

#[async_trait]
impl GuardSource for Follower {
    async fn guards(&self) -> Result<Arc<Guards>, StoreError> {
        let (mut seen, loader) = (self.seen.lock().await, self.loader.clone());
        if self.reads_inventory() {
            // Its problem is logged, and refuses new deployments.
            _ = tokio::task::spawn_blocking(move || loader.refresh()).await;
        }
        let mut sets = self.store.guard_sets().await?;
        if let Some(owner) = &self.recorder {
            let own = Arc::clone(&self.loader.known.lock().own);
            let is_recorded = seen.own.as_ref().is_some_and(|recorded| Arc::ptr_eq(recorded, &own));
            if !is_recorded || !sets.iter().any(|set| set.is_of(owner)) {
                self.store.record_guards(owner, &own).await?;
                (seen.own, sets) = (Some(own), self.store.guard_sets().await?);
            }
            sets.retain(|set| !set.is_of(owner));
        }
        if sets != seen.others {
            let mut recorded = Vec::new();
            for &set in &sets {
                recorded.extend(self.store.guard_set(set).await?.map(Arc::new));
            }
            let mut known = self.loader.known.lock();
            (known.recorded, seen.others) = (recorded, sets);
            known.combine();
        }
        if !self.loader.current().list.is_empty() {
            let members = self.store.guard_members().await?;
            let mut known = self.loader.known.lock();
            if known.members != members {
                known.members = members;
                known.combine();
            }
        }
        Ok(self.loader.current())
    }
}
