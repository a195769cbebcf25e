//! The guards as they are now: those of the settings on the present inventory, and those that daemons have recorded.

mod fit;
mod recorded;
mod rules;
mod stamps;

use std::path::PathBuf;
use std::sync::Arc;

use drover_guard::{Guard, Guards};
use drover_inventory::{Files, Inventory};
use drover_model::{Plan, Tolerance};
use parking_lot::Mutex;

use self::fit::check_fit;
pub use self::rules::GuardSettings;
use self::rules::{resolve, wrong};
use self::stamps::StampedDisk;
use crate::{Settings, SettingsError};

/// Clones share what has been read.
#[derive(Clone)]
pub struct GuardLoader {
    /// Each has no hosts yet.
    rules: Arc<[(Guard, Option<Tolerance>)]>,
    inventory: Option<PathBuf>,
    /// Those that the latest reading came from, and why it failed if it did.
    files: Arc<Mutex<Option<Reading>>>,
    known: Arc<Mutex<Known>>,
}

struct Reading {
    files: StampedDisk,
    problem: Option<String>,
}

#[derive(Default)]
struct Known {
    /// While the inventory is broken, the last reading of it holds.
    own: Arc<Guards>,
    /// Those of other daemons, the latest first.
    recorded: Vec<Arc<Guards>>,
    /// What the process goes by.
    all: Arc<Guards>,
}

impl GuardLoader {
    pub fn new(settings: &Settings) -> Result<Self, SettingsError> {
        let rules = settings.guards.iter().map(|(name, guard)| guard.rule(name, settings));
        Ok(Self {
            rules: rules.collect::<Result<_, _>>()?,
            inventory: settings.guarded_inventory.clone().or(settings.inventory.clone()),
            files: Arc::default(),
            known: Arc::default(),
        })
    }

    /// The settings' own, for when a process starts. A term that names nothing is most likely misspelt. It blocks.
    pub fn check(&self) -> Result<Vec<Guard>, SettingsError> {
        if self.rules.is_empty() {
            return Ok(Vec::new());
        }
        let (guards, inventory) = self.read(&drover_inventory::Disk::default())?;
        for guard in &guards.list {
            if let Some(term) = inventory.unmatched(&guard.pattern).first() {
                return Err(wrong(
                    &guard.name,
                    "hosts",
                    format!("{term:?} matches no host or group of the inventory"),
                ));
            }
        }
        Ok(guards.list)
    }

    /// As they were last read.
    pub fn current(&self) -> Arc<Guards> {
        Arc::clone(&self.known.lock().all)
    }

    /// Reads the inventory again if it has changed. An error says why the guards cannot follow it. It blocks.
    fn refresh(&self) -> Result<(), String> {
        let mut last = self.files.lock();
        if last.as_ref().is_none_or(|last| last.files.may_have_changed()) {
            let files = StampedDisk::default();
            let read = self.read(&files).map(|(own, inventory)| self.take(own, &inventory));
            let problem = read.err().filter(|_| !self.rules.is_empty()).map(|error| error.to_string());
            if let Some(problem) =
                problem.as_ref().filter(|_| last.as_ref().is_some_and(|last| last.problem != problem))
            {
                tracing::warn!(problem, "the guards go by the last good reading of the inventory");
            }
            *last = Some(Reading { files, problem });
        }
        last.as_ref().and_then(|last| last.problem.clone()).map_or(Ok(()), Err)
    }

    fn take(&self, own: Guards, inventory: &Inventory) {
        let mut known = self.known.lock();
        let hosts = |guards: &Guards| Vec::from_iter(guards.list.iter().map(|guard| guard.hosts.clone()));
        if own.addresses != known.own.addresses || hosts(&own) != hosts(&known.own) {
            for guard in &own.list {
                for term in inventory.unmatched(&guard.pattern) {
                    tracing::warn!(guard = guard.name, term, "a term of a guard matches nothing any more");
                }
            }
            known.own = Arc::new(own);
            known.combine();
        }
    }

    fn read(&self, files: &dyn Files) -> Result<(Guards, Inventory), SettingsError> {
        let name = self.rules.first().map_or("", |(first, _)| &first.name);
        let unreadable =
            |cause: String| wrong(name, "hosts", format!("it needs the settings' inventory: {cause}"));
        let path = self.inventory.as_ref().ok_or_else(|| unreadable("none is set".to_owned()))?;
        let inventory = Inventory::read(files, std::slice::from_ref(path))
            .map_err(|error| unreadable(error.to_string()))?;
        let list = self.rules.iter().map(|(guard, max_down)| resolve(guard, *max_down, &inventory));
        let addresses = inventory
            .hosts()
            .filter_map(|host| Some((host.to_owned(), inventory.target(host).ok()??.address())));
        Ok((Guards::new(list.collect::<Result<_, _>>()?, Arc::new(addresses.collect())), inventory))
    }

    /// Refuses a plan that could never get its room, and notes the approvals that it needs. It blocks.
    pub(crate) fn vet(&self, plan: &mut Plan) -> Result<(), String> {
        let is_real = plan.terms.rehearsal.is_none();
        if is_real && !self.rules.is_empty() {
            self.refresh()?;
        }
        let (guards, overrides) = (self.current(), &plan.terms.overrides);
        let is_known = |name: &str| {
            guards.find(name).is_some() || self.rules.iter().any(|(guard, _)| guard.name == name)
        };
        if let Some(unknown) = overrides.iter().find(|name| !is_known(name)) {
            return Err(format!("there is no guard {unknown} to override"));
        } else if !is_real || guards.list.is_empty() {
            return Ok(());
        }
        check_fit(plan, &guards, overrides)?;
        if let Some(rollback) = &plan.terms.rollback {
            check_fit(&rollback.plan, &guards, overrides)
                .map_err(|misfit| format!("in {}: {misfit}", rollback.name))?;
        }
        let members = guards.names(plan, plan.members().map(|(node, _)| node));
        let quorums = guards.over(&members, overrides).filter_map(|guard| guard.quorum.clone()).collect();
        plan.terms.quorums = quorums;
        Ok(())
    }
}

impl Known {
    /// A process obeys the guards that it lacks, and keeps its own where a name is the same. Its own inventory's
    /// addresses count where it has one.
    fn combine(&mut self) {
        let mut list = self.own.list.clone();
        for guard in self.recorded.iter().flat_map(|guards| &guards.list) {
            if list.iter().all(|known| known.name != guard.name) {
                list.push(guard.clone());
            }
        }
        let mut sources = [&self.own].into_iter().chain(&self.recorded).map(|guards| &guards.addresses);
        let addresses = sources.find(|addresses| !addresses.is_empty()).cloned().unwrap_or_default();
        self.all = Arc::new(Guards::new(list, addresses));
    }
}
