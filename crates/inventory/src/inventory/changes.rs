//! What `add_host` and `group_by` do to an inventory.

use super::builder::MAX_GROUPS;
use super::{ALL, Group, Host, Inventory, UNGROUPED, Vars, hosts};

/// A deployment may add this many hosts.
const MAX_ADDED_HOSTS: usize = 20_000;

impl Inventory {
    /// Why these cannot be added, as far as that can be told without adding them.
    /// `pending` hosts are going to be added before them.
    pub fn check_addition(&self, host: &str, groups: &[String], pending: usize) -> Result<(), String> {
        std::iter::once(host).chain(groups.iter().map(String::as_str)).try_for_each(hosts::check_name)?;
        let added = self.hosts.len() - self.sources.last().map_or(0, |&(listed, _)| listed);
        if added + pending >= MAX_ADDED_HOSTS && !self.lists(host) {
            return Err(format!("a deployment cannot add more than {MAX_ADDED_HOSTS} hosts"));
        }
        if self.groups.len() + groups.len() + pending > MAX_GROUPS {
            return Err(format!("the inventory cannot have more than {MAX_GROUPS} groups"));
        }
        let names = || groups.iter().map(String::as_str).chain([host]);
        self.folders
            .iter()
            .flat_map(|folders| names().filter_map(|name| folders.unreadable.get(name)))
            .next()
            .cloned()
            .map_or(Ok(()), Err)
    }

    /// A host that is listed already keeps its groups and its other variables.
    pub fn add_host(&mut self, name: &str, groups: &[String], vars: Vars) {
        let own_machine = self
            .layers(name)
            .filter(|_| !self.lists(name))
            .find(|vars| vars.contains_key("ansible_connection") && drover_model::Node::is_shared(name));
        let vars = Vars::from_iter(own_machine.cloned().into_iter().flatten().chain(vars));
        let entry = self.hosts.entry(name.to_owned());
        let host = entry.index();
        // As in Ansible, that puts a new host before the members of all other groups.
        if matches!(entry, indexmap::map::Entry::Vacant(_)) {
            self.groups[ALL].hosts.insert(host);
        }
        let listed = entry.or_insert_with(|| Host { vars: Vec::new(), lineage: 0 });
        if !vars.is_empty() {
            listed.vars.push(self.host_vars.len());
            self.host_vars.push(vars);
        }
        for name in groups.iter().filter(|name| *name != "all") {
            let group = self.group_or_new(name);
            self.groups[group].hosts.insert(host);
        }
        self.relink([host]);
    }

    /// A link that would make a cycle is left out.
    pub fn add_parents(&mut self, name: &str, parents: &[String]) {
        let child = self.group_or_new(name);
        for name in parents {
            let parent = self.group_or_new(name);
            if parent == ALL || !self.groups[parent].children.insert(child) {
                continue;
            }
            if self.measure_depths().is_err() {
                self.groups[parent].children.pop();
            }
            self.relink(Vec::from_iter(
                self.members([child]).into_iter().filter_map(|host| self.hosts.get_index_of(host)),
            ));
        }
    }

    fn group_or_new(&mut self, name: &str) -> usize {
        self.groups.get_index_of(name).unwrap_or_else(|| {
            let (group, _) = self.groups.insert_full(name.to_owned(), Group { depth: 1, ..Group::default() });
            self.groups[ALL].children.insert(group);
            group
        })
    }

    fn relink(&mut self, hosts: impl IntoIterator<Item = usize>) {
        let parents = self.parents();
        for host in hosts {
            let mut direct = Vec::from_iter(
                (UNGROUPED + 1..self.groups.len()).filter(|&group| self.groups[group].hosts.contains(&host)),
            );
            if direct.is_empty() {
                self.groups[UNGROUPED].hosts.insert(host);
                direct.push(UNGROUPED);
            } else {
                self.groups[UNGROUPED].hosts.shift_remove(&host);
            }
            let lineage = self.lineage_of(&direct, &parents);
            let known =
                self.lineages.iter().position(|known| *known == lineage).unwrap_or(self.lineages.len());
            self.lineages.extend((known == self.lineages.len()).then_some(lineage));
            self.hosts[host].lineage = known;
        }
    }
}
