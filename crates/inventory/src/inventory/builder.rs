//! What the INI and the YAML reader both fill in, and the work that follows once all is read.

use std::collections::HashMap;

use drover_model::{Edges, TaskIx, text};
use serde_json::Value;

use super::hosts::MAX_HOSTS;
use super::{ALL, Host, Inventory, UNGROUPED, Vars, hosts, name_at};
use crate::SourceError;

pub(super) const MAX_GROUPS: usize = 100_000;
const MAX_LISTINGS: usize = 2_000_000;
/// How many links from a group to a parent may be followed, for all hosts together.
const MAX_INHERITANCE: usize = 10_000_000;
const PRIORITY: &str = "ansible_group_priority";

/// Its errors are bare messages, to which a reader adds the place.
#[derive(Default)]
pub(super) struct Builder {
    pub(super) inventory: Inventory,
    listings: usize,
}

impl Builder {
    pub(super) fn find_group(&self, name: &str) -> Option<usize> {
        self.inventory.groups.get_index_of(name)
    }

    /// Finds or makes a group.
    pub(super) fn group(&mut self, name: &str) -> Result<usize, String> {
        hosts::check_name(name)?;
        let entry = self.inventory.groups.entry(name.to_owned());
        let group = entry.index();
        entry.or_default();
        if group >= MAX_GROUPS {
            return Err(format!("the inventory has more than {MAX_GROUPS} groups"));
        }
        Ok(group)
    }

    pub(super) fn add_child(&mut self, parent: usize, child: usize) -> Result<(), String> {
        if child == parent || child == ALL {
            let [child, parent] = [child, parent].map(|group| name_at(&self.inventory.groups, group));
            return Err(format!("group {child:?} cannot be a child of {parent:?}"));
        }
        self.inventory.groups[parent].children.insert(child);
        Ok(())
    }

    pub(super) fn set_group_var(&mut self, group: usize, name: &str, value: Value) -> Result<(), String> {
        if name == PRIORITY {
            let priority = value.as_i64().or_else(|| value.as_str()?.trim().parse().ok());
            self.inventory.groups[group].priority =
                Some(priority.ok_or(format!("{PRIORITY} must be a whole number"))?);
        } else {
            self.inventory.groups[group].vars.insert(name.to_owned(), value);
        }
        Ok(())
    }

    /// Adds the hosts that `written`, such as `web[1:9]:2222`, stands for.
    pub(super) fn add_hosts(&mut self, group: usize, written: &str, vars: Vars) -> Result<(), String> {
        let (names, port) = hosts::expand(written)?;
        self.listings += names.len();
        if self.listings > MAX_LISTINGS {
            return Err(format!("hosts are listed more than {MAX_LISTINGS} times in all"));
        }
        let Inventory { hosts, groups, host_vars, .. } = &mut self.inventory;
        let mut share = |vars: Vars| {
            (!vars.is_empty()).then(|| {
                host_vars.push(vars);
                host_vars.len() - 1
            })
        };
        let port = share(port.into_iter().map(|port| ("ansible_port".to_owned(), port.into())).collect());
        let vars = share(vars);
        for name in names {
            let entry = hosts.entry(name);
            groups[group].hosts.insert(entry.index());
            // As in Ansible, a port counts only where the host is first listed.
            entry.or_insert_with(|| Host { vars: Vec::from_iter(port), lineage: 0 }).vars.extend(vars);
        }
        if hosts.len() > MAX_HOSTS {
            return Err(format!("the inventory has more than {MAX_HOSTS} hosts"));
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<Inventory, SourceError> {
        let parents = self.inventory.parents();
        self.inventory.groups[ALL]
            .children
            .extend((UNGROUPED..parents.len()).filter(|&group| parents[group].is_empty()));
        self.inventory.measure_depths()?;
        let direct_groups = self.settle_ungrouped();
        let (mut inventory, mut known, mut inheritance) = (self.inventory, HashMap::new(), 0);
        for (host, direct) in direct_groups.iter().enumerate() {
            inventory.hosts[host].lineage = *known.entry(direct).or_insert_with(|| {
                let lineage = inventory.lineage_of(direct, &parents);
                inheritance += lineage.iter().map(|&group| parents[group].len().max(1)).sum::<usize>();
                inventory.lineages.push(lineage);
                inventory.lineages.len() - 1
            });
            if inheritance > MAX_INHERITANCE {
                return Err(SourceError::new(format!(
                    "hosts inherit more than {MAX_INHERITANCE} groups in all"
                )));
            }
        }
        Ok(inventory)
    }

    /// Leaves in `ungrouped` just the hosts that have no other group, and returns each host's groups.
    fn settle_ungrouped(&mut self) -> Vec<Vec<usize>> {
        let groups = &mut self.inventory.groups;
        let mut direct = vec![Vec::new(); self.inventory.hosts.len()];
        for (position, group) in groups.values().enumerate().skip(UNGROUPED + 1) {
            group.hosts.iter().for_each(|&host| direct[host].push(position));
        }
        let ungrouped = &mut groups[UNGROUPED].hosts;
        ungrouped.extend(0..direct.len());
        ungrouped.retain(|&host| direct[host].is_empty());
        ungrouped.iter().for_each(|&host| direct[host].push(UNGROUPED));
        direct
    }
}

impl Inventory {
    /// Groups order like tasks, and likewise must form no cycle.
    pub(super) fn measure_depths(&mut self) -> Result<(), SourceError> {
        let groups = &mut self.groups;
        let links = groups.values().enumerate().flat_map(|(parent, group)| {
            group.children.iter().map(move |&child| (TaskIx::new(parent), TaskIx::new(child)))
        });
        let order = Edges::new(groups.len(), links.collect()).order().map_err(|cycle| {
            let names = text::some_of(cycle.0.iter().map(|group| name_at(groups, group.index())), 10);
            SourceError::new(format!("these groups are children of each other: {names}"))
        })?;
        for parent in order.into_iter().map(TaskIx::index) {
            for child in groups[parent].children.clone() {
                groups[child].depth = groups[child].depth.max(groups[parent].depth + 1);
            }
        }
        Ok(())
    }
}
