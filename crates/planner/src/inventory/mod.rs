//! The inventory of the settings, as guards, graphs, the fleet and `doctor` share it.
//!
//! Files are read again once they have changed. A script or a plugin gives no such sign, so it is read for each new
//! deployment and at intervals, and its last good reading is stored.

mod outline;
mod stamps;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Instant, SystemTime};

use drover_inventory::{Inventory, SourceError, SourceErrorKind};
use drover_model::Timestamp;
use drover_playbook::{Home, PlaybookRuntime};
use drover_project::{Project, Setup, hosts};
use drover_store::{Store, StoreError};
use parking_lot::Mutex;

use self::stamps::StampedDisk;

pub struct InventoryReader {
    path: Option<PathBuf>,
    runtime: Arc<PlaybookRuntime>,
    /// Those that the latest reading came from. It is locked while one is made.
    files: Mutex<Option<StampedDisk>>,
    /// When a script was last started. It is locked while that runs.
    started_at: Mutex<Option<Instant>>,
    state: Mutex<State>,
}

#[derive(Clone)]
pub struct Reading {
    pub inventory: Arc<Inventory>,
    pub at: Timestamp,
}

#[derive(Default)]
struct State {
    last_good: Option<Reading>,
    /// Why the latest reading has failed, if it has.
    problem: Option<SourceError>,
    is_dynamic: bool,
}

impl InventoryReader {
    pub fn new(path: Option<PathBuf>, runtime: Arc<PlaybookRuntime>) -> Self {
        Self { path, runtime, files: Mutex::default(), started_at: Mutex::default(), state: Mutex::default() }
    }

    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    /// As far as it has been read.
    pub fn is_dynamic(&self) -> bool {
        self.state.lock().is_dynamic
    }

    pub fn last_good(&self) -> Option<Reading> {
        self.state.lock().last_good.clone()
    }

    /// As it is now. Those who ask while a script runs share its next run. It blocks.
    pub fn read(&self) -> Result<Arc<Inventory>, SourceError> {
        let (asked_at, of_files) = (Instant::now(), self.read_unless_dynamic());
        let Some(path) = self.path.as_ref().filter(|_| self.is_dynamic()) else { return of_files };
        let mut started_at = self.started_at.lock();
        if started_at.is_none_or(|at| at < asked_at) {
            *started_at = Some(Instant::now());
            self.note(self.through_ansible(path).map_err(|error| error.in_file(path)));
        }
        self.latest()
    }

    /// Files as they are now, and a script's latest answer. It blocks, but runs no script.
    pub fn read_unless_dynamic(&self) -> Result<Arc<Inventory>, SourceError> {
        let mut files = self.files.lock();
        if files.as_ref().is_none_or(StampedDisk::may_have_changed) {
            let read = Inventory::read(files.insert(StampedDisk::default()), self.path.as_slice());
            let is_dynamic = read.as_ref().is_err_and(|error| error.kind == SourceErrorKind::NeedsAnsible);
            self.state.lock().is_dynamic = is_dynamic;
            if !is_dynamic {
                self.note(read);
            }
        } else if let State { last_good: Some(reading), problem: None, is_dynamic: false } =
            &mut *self.state.lock()
        {
            reading.at = SystemTime::now().into();
        }
        self.latest()
    }

    fn latest(&self) -> Result<Arc<Inventory>, SourceError> {
        match &*self.state.lock() {
            State { problem: Some(problem), .. } => Err(problem.clone()),
            State { last_good: Some(reading), .. } => Ok(Arc::clone(&reading.inventory)),
            State { last_good: None, .. } => {
                Err(SourceError::new("its script or plugin has not answered yet"))
            }
        }
    }

    fn note(&self, read: Result<Inventory, SourceError>) {
        let mut state = self.state.lock();
        if let Err(problem) = &read
            && state.last_good.is_some()
            && state.problem.as_ref() != Some(problem)
        {
            tracing::warn!(%problem, "the guards go by the last good reading of the inventory");
        }
        state.problem = read.as_ref().err().cloned();
        if let Ok(inventory) = read {
            // While it stays the same, so does the pointer.
            let same =
                state.last_good.take().map(|known| known.inventory).filter(|known| **known == inventory);
            state.last_good =
                Some(Reading { inventory: same.unwrap_or(inventory.into()), at: SystemTime::now().into() });
        }
    }

    /// With the daemon's own rights, since its settings name the script.
    fn through_ansible(&self, path: &Path) -> Result<Inventory, SourceError> {
        let root = std::env::current_dir()
            .map_err(|error| SourceError::new(format!("no current folder: {error}")))?;
        // Otherwise a script that fails would be an inventory without hosts, which guards nothing.
        let strict = [("ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED".to_owned(), "true".to_owned())];
        let setup =
            Setup { inventories: vec![path.to_owned()], environment: strict.into(), ..Setup::default() };
        let mut project =
            Project::open(&Home::Folder(root), None, (&[], None), &self.runtime, &|_| Err(String::new()))?;
        project.helper = self.runtime.ansible.as_ref().map(|ansible| project.new_helper(ansible, &setup));
        hosts::read(&project, &setup)
    }

    /// Stores a script's last good reading, or else takes the stored one. `zones` are the variables that guards go by.
    pub async fn share(&self, store: &Store, zones: &[String]) -> Result<(), StoreError> {
        let Some(path) = self.path.as_ref().filter(|_| self.is_dynamic()) else { return Ok(()) };
        let source = std::path::absolute(path).unwrap_or(path.clone()).display().to_string();
        let own = self.last_good();
        if let Some(Reading { inventory, at }) = own.as_ref().filter(|_| self.latest().is_ok()) {
            return store.keep_inventory_reading(&source, *at, &outline::write(inventory, zones)).await;
        }
        let stored =
            store.inventory_reading(&source).await?.filter(|(at, _)| own.is_none_or(|own| own.at < *at));
        if let Some((inventory, at)) = stored.and_then(|(at, json)| Some((outline::read(&json)?.into(), at)))
        {
            let mut state = self.state.lock();
            // A reading of its own may have come meanwhile.
            if state.problem.is_some() {
                state.last_good = Some(Reading { inventory, at });
            }
        }
        Ok(())
    }
}
