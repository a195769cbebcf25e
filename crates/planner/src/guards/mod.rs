//! The guards as they are now: those of the settings on the present inventory, and those that daemons have recorded.

mod fit;
mod recorded;
mod rules;

use std::collections::HashSet;
use std::sync::Arc;

use drover_guard::{Guard, Guards};
use drover_inventory::Inventory;
use drover_model::{GuardMember, Plan, Tolerance};
use parking_lot::Mutex;

use self::fit::check_fit;
pub use self::rules::GuardSettings;
use self::rules::{resolve, wrong, zone_of};
use crate::{InventoryReader, Settings, SettingsError};

/// Clones share what has been read.
#[derive(Clone)]
pub struct GuardLoader {
    /// Each has no hosts yet.
    rules: Arc<[(Guard, Option<Tolerance>)]>,
    inventory: Arc<InventoryReader>,
    known: Arc<Mutex<Known>>,
}

#[derive(Default)]
struct Known {
    /// The reading that was last resolved, and why that has failed if it has.
    resolved: Option<(Arc<Inventory>, Option<String>)>,
    /// While the inventory is broken, the last reading of it holds.
    own: Arc<Guards>,
    /// Those of other daemons, the latest first.
    recorded: Vec<Arc<Guards>>,
    /// The hosts that deployments' own inventories add.
    members: Vec<GuardMember>,
    /// What the process goes by.
    all: Arc<Guards>,
}

impl GuardLoader {
    pub(crate) fn new(settings: &Settings, inventory: Arc<InventoryReader>) -> Result<Self, SettingsError> {
        let rules = settings.guards.iter().map(|(name, guard)| guard.rule(name, settings));
        Ok(Self { rules: rules.collect::<Result<_, _>>()?, inventory, known: Arc::default() })
    }

    /// The settings' own, for when a process starts. A term that names nothing is most likely misspelt, unless a script
    /// leaves out the groups that are empty for the moment. It blocks.
    pub fn check(&self) -> Result<Vec<Guard>, SettingsError> {
        if self.rules.is_empty() {
            return Ok(Vec::new());
        }
        let inventory = self.inventory.read().map_err(|error| self.unreadable(error))?;
        let guards = self.resolve(&inventory)?;
        for guard in guards.list.iter().filter(|_| !self.inventory.is_dynamic()) {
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

    /// The variables of `one_at_a_time`.
    pub fn zone_variables(&self) -> Vec<String> {
        self.rules.iter().filter_map(|(guard, _)| guard.one_at_a_time.clone()).collect()
    }

    /// Follows the inventory's last good reading. An error says why that is not its latest. It blocks, but runs no script.
    fn refresh(&self) -> Result<(), String> {
        let unread =
            self.inventory.read_unless_dynamic().err().map(|error| self.unreadable(error).to_string());
        let mut known = self.known.lock();
        if let Some(inventory) = self.inventory.last_good().map(|reading| reading.inventory)
            && known.resolved.as_ref().is_none_or(|(resolved, _)| !Arc::ptr_eq(resolved, &inventory))
        {
            let problem = self.resolve(&inventory).map(|own| known.take(own, &inventory)).err();
            if let Some(problem) =
                problem.as_ref().filter(|_| known.resolved.is_some() && !self.rules.is_empty())
            {
                tracing::warn!(%problem, "the guards go by the last good reading of the inventory");
            }
            known.resolved = Some((inventory, problem.map(|error| error.to_string())));
        }
        let problem = unread.or_else(|| known.resolved.as_ref()?.1.clone());
        problem.filter(|_| !self.rules.is_empty()).map_or(Ok(()), Err)
    }

    fn unreadable(&self, cause: impl std::fmt::Display) -> SettingsError {
        let name = self.rules.first().map_or("", |(first, _)| &first.name);
        wrong(name, "hosts", format!("it needs the settings' inventory: {cause}"))
    }

    fn resolve(&self, inventory: &Inventory) -> Result<Guards, SettingsError> {
        self.inventory.path().ok_or_else(|| self.unreadable("none is set"))?;
        let list = self.rules.iter().map(|(guard, max_down)| resolve(guard, *max_down, inventory));
        let addresses = inventory
            .hosts()
            .filter_map(|host| Some((host.to_owned(), inventory.target(host).ok()??.address())));
        Ok(Guards::new(list.collect::<Result<_, _>>()?, Arc::new(addresses.collect())))
    }

    /// Refuses a plan that could never get its room, and notes the approvals that it needs and the hosts that it adds to
    /// guards. It blocks.
    pub(crate) fn vet(&self, plan: &mut Plan) -> Result<(), String> {
        let is_real = plan.terms.rehearsal.is_none();
        if is_real && !self.rules.is_empty() {
            let _is_told_by_the_refresh = self.inventory.read();
            self.refresh()?;
        }
        let listed = self.known.lock().listed();
        let is_known = |name: &str| {
            listed.iter().chain(self.rules.iter().map(|(guard, _)| guard)).any(|guard| guard.name == name)
        };
        if let Some(unknown) = plan.terms.overrides.iter().find(|name| !is_known(name)) {
            return Err(format!("there is no guard {unknown} to override"));
        } else if !is_real || listed.is_empty() {
            return Ok(());
        }
        plan.terms.guard_members = members_in(plan, &listed)?;
        let (guards, overrides) = (self.for_plan(plan), &plan.terms.overrides);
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

    /// As they will be once the plan is stored.
    pub fn for_plan(&self, plan: &Plan) -> Arc<Guards> {
        match (self.current(), &plan.terms.guard_members[..]) {
            (current, []) => current,
            (current, members) => Arc::new(Guards::new(
                with_members(current.list.clone(), members),
                Arc::clone(&current.addresses),
            )),
        }
    }
}

/// The hosts of the plan's own inventory that a guard's pattern matches, and that it lacks.
fn members_in(plan: &Plan, guards: &[Guard]) -> Result<Vec<GuardMember>, String> {
    let Some(inventory) = drover_playbook::inventory_of(plan) else { return Ok(Vec::new()) };
    let (worked_on, mut members) =
        (HashSet::<_>::from_iter(plan.members().map(|(_, node)| &*node.uid)), Vec::new());
    for guard in guards {
        let matched = inventory.select(&guard.pattern).map_err(|error| error.to_string())?;
        for host in matched.into_iter().filter(|host| !guard.has(host)) {
            // A delegate takes no room, so its zone does not count.
            let zone = zone_of(guard, host, &inventory)
                .or_else(|error| if worked_on.contains(host) { Err(error) } else { Ok(String::new()) });
            let zone = zone.map_err(|error| error.to_string())?;
            members.push(GuardMember { guard: guard.name.clone(), host: host.to_owned(), zone });
        }
    }
    Ok(members)
}

fn with_members(mut guards: Vec<Guard>, members: &[GuardMember]) -> Vec<Guard> {
    for guard in &mut guards {
        for member in members.iter().filter(|member| member.guard == guard.name) {
            let zone = guard.hosts.entry(member.host.clone()).or_default();
            if zone.is_empty() {
                zone.clone_from(&member.zone);
            }
        }
    }
    guards
}

impl Known {
    fn take(&mut self, own: Guards, inventory: &Inventory) {
        let hosts = |guards: &Guards| Vec::from_iter(guards.list.iter().map(|guard| guard.hosts.clone()));
        if own.addresses != self.own.addresses || hosts(&own) != hosts(&self.own) {
            for guard in &own.list {
                for term in inventory.unmatched(&guard.pattern) {
                    tracing::warn!(guard = guard.name, term, "a term of a guard matches nothing any more");
                }
            }
            self.own = Arc::new(own);
            self.combine();
        }
    }

    /// A process obeys the guards that it lacks, and keeps its own where a name is the same.
    fn listed(&self) -> Vec<Guard> {
        let mut list = self.own.list.clone();
        for guard in self.recorded.iter().flat_map(|guards| &guards.list) {
            if list.iter().all(|known| known.name != guard.name) {
                list.push(guard.clone());
            }
        }
        list
    }

    /// Its own inventory's addresses count where it has one.
    fn combine(&mut self) {
        let mut sources = [&self.own].into_iter().chain(&self.recorded).map(|guards| &guards.addresses);
        let addresses = sources.find(|addresses| !addresses.is_empty()).cloned().unwrap_or_default();
        self.all = Arc::new(Guards::new(with_members(self.listed(), &self.members), addresses));
    }
}
