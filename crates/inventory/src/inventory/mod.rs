//! Hosts, their groups and their variables.

mod builder;
mod changes;
mod difference;
pub mod format1;
pub mod format2;
mod hosts;
mod ini;
mod literal;
mod load;
mod pattern;
mod vars_folders;
mod yaml;

use std::path::Path;

use drover_model::{LOCALHOST, Node, Target};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Map, Value};
use vars_folders::VarsFolders;

use crate::{TargetError, target_from};
pub use hosts::split_port;
pub use pattern::PatternError;
pub use vars_folders::{read_play_vars, read_vars};

pub type Vars = Map<String, Value>;

/// The two groups that always exist, by position.
const ALL: usize = 0;
const UNGROUPED: usize = 1;
/// The variables of `master` and `localhost` where they are not listed.
static OWN_MACHINE: std::sync::LazyLock<Vars> =
    std::sync::LazyLock::new(|| Vars::from_iter([("ansible_connection".to_owned(), "local".into())]));

/// An Ansible inventory. Each variable is held once, where it was written, and looked up through a host's groups.
///
/// `master` and `localhost` are the local machine unless they are listed, and are then in no group.
#[derive(Clone, PartialEq)]
pub struct Inventory {
    hosts: IndexMap<String, Host>,
    groups: IndexMap<String, Group>,
    /// The variables given where hosts are listed. The hosts of one range share theirs.
    host_vars: Vec<Vars>,
    /// Each is the groups of some hosts and all their ancestors but `all`, by falling precedence.
    lineages: Vec<Vec<usize>>,
    /// By rising precedence.
    folders: Vec<VarsFolders>,
    /// The files that were read, each with the number of hosts once it was.
    sources: Vec<(usize, std::path::PathBuf)>,
}

#[derive(Clone, PartialEq)]
struct Host {
    /// Positions in `Inventory::host_vars`, by rising precedence.
    vars: Vec<usize>,
    lineage: usize,
}

#[derive(Clone, Default, PartialEq)]
struct Group {
    hosts: IndexSet<usize>,
    children: IndexSet<usize>,
    vars: Vars,
    /// Its longest distance from `all`, and its `ansible_group_priority`. A higher one wins, in this order.
    depth: u32,
    priority: Option<i64>,
}

impl Inventory {
    /// The listed hosts, in the order of their first mention. For the order of `all`, see [`Self::hosts_of`].
    pub fn hosts(&self) -> impl ExactSizeIterator<Item = &str> {
        self.hosts.keys().map(String::as_str)
    }

    pub fn lists(&self, host: &str) -> bool {
        self.hosts.contains_key(host)
    }

    /// What a name of drover's own machine stands for, unless it is listed itself: the first such name that is, or else `localhost`.
    pub fn own_machine(&self, name: &str) -> Option<&'static str> {
        const NAMES: [&str; 3] = [LOCALHOST, "127.0.0.1", "::1"];
        let listed =
            || NAMES.into_iter().filter_map(|name| Some((self.hosts.get_index_of(name)?, name))).min();
        (NAMES.contains(&name) && !self.lists(name)).then(|| listed().map_or(LOCALHOST, |(_, first)| first))
    }

    /// `all`, `ungrouped`, and then the groups in order of definition.
    pub fn groups(&self) -> impl ExactSizeIterator<Item = &str> {
        self.groups.keys().map(String::as_str)
    }

    /// The hosts of a group, and then those of its descendants, breadth first.
    pub fn hosts_of(&self, group: &str) -> Option<Vec<&str>> {
        Some(self.members([self.groups.get_index_of(group)?]).into_iter().collect())
    }

    /// The groups that a host is in, directly or not, sorted and without `all`: Ansible's `group_names`.
    pub fn groups_of(&self, host: &str) -> Vec<&str> {
        let mut names: Vec<_> = self.lineage(host).map(|(name, _)| name).collect();
        names.sort_unstable();
        names
    }

    pub fn var(&self, host: &str, name: &str) -> Option<&Value> {
        self.layers(host).find_map(|vars| vars.get(name))
    }

    /// One that the host's own entry in a source, or `add_host`, has set.
    pub fn own_var(&self, host: &str, name: &str) -> Option<&Value> {
        self.hosts.get(host)?.vars.iter().rev().find_map(|&ix| self.host_vars[ix].get(name))
    }

    /// A variable that is set on this very group, whatever its parents and its hosts say.
    pub fn group_var(&self, group: &str, name: &str) -> Option<&Value> {
        let in_folders = self.folders.iter().rev().filter_map(|folders| folders.groups.get(group));
        in_folders.chain(self.groups.get(group).map(|group| &group.vars)).find_map(|vars| vars.get(name))
    }

    /// Every set of variables that applies to a host, by falling precedence: the first with a name has its value.
    pub fn layers<'a>(&'a self, host: &str) -> impl Iterator<Item = &'a Vars> {
        self.layers_beside(host, std::iter::empty())
    }

    /// The same, with those of a playbook's own folders, the first of which ranks highest.
    pub fn layers_beside<'a, 'p>(
        &'a self,
        host: &str,
        beside: impl Iterator<Item = &'p Path> + Clone,
    ) -> impl Iterator<Item = &'a Vars> {
        // One that is also an inventory's was read only once. It need not count twice unless another ranks below it.
        let has_several = beside.clone().nth(1).is_some();
        let of_playbook = beside.filter_map(move |path| {
            self.folders.iter().rfind(|it| it.path == path && (it.is_playbooks || has_several))
        });
        let folders = of_playbook.chain(self.folders.iter().rev().filter(|it| !it.is_playbooks));
        let listed = self.hosts.get(host);
        let host_folders = folders.clone().filter_map(move |folders| folders.hosts.get(host));
        let own_machine = (listed.is_none() && Node::is_shared(host)).then(|| &*OWN_MACHINE);
        let host_lines =
            listed.into_iter().flat_map(|host| host.vars.iter().rev().map(|&ix| &self.host_vars[ix]));
        let group_folders = folders
            .clone()
            .flat_map(move |folders| self.lineage(host).filter_map(|(name, _)| folders.groups.get(name)));
        let all_folders = folders.filter_map(|folders| folders.groups.get("all"));
        let group_sections = self.lineage(host).map(|(_, group)| &group.vars).chain([&self.groups[ALL].vars]);
        host_folders
            .chain(own_machine)
            .chain(host_lines)
            .chain(group_folders)
            .chain(all_folders)
            .chain(group_sections)
    }

    /// Whether it is the layer that an unlisted `localhost` has in place of a line in the inventory.
    pub fn is_of_own_machine(layer: &Vars) -> bool {
        std::ptr::eq(layer, &*OWN_MACHINE)
    }

    /// Every set of variables, whomever it applies to.
    pub fn all_vars(&self) -> impl Iterator<Item = &Vars> {
        let in_folders =
            self.folders.iter().flat_map(|folders| folders.groups.values().chain(folders.hosts.values()));
        self.groups.values().map(|group| &group.vars).chain(&self.host_vars).chain(in_folders)
    }

    /// The source that first lists the host.
    pub fn source_of(&self, host: &str) -> Option<&Path> {
        let position = self.hosts.get_index_of(host)?;
        self.sources
            .iter()
            .find(|(end, _)| position < *end)
            .map(|(_, path)| path.as_path())
            .filter(|path| !path.as_os_str().is_empty())
    }

    /// How to reach a node, or `None` if it is unknown here.
    pub fn target(&self, uid: &str) -> Result<Option<Target>, TargetError> {
        if !self.lists(uid) {
            return Ok(Node::is_shared(uid).then_some(Target::LOCAL));
        }
        let layers: Vec<_> = self.layers(uid).filter(|vars| !vars.is_empty()).collect();
        target_from(uid, |name| layers.iter().find_map(|vars| vars.get(name))).map(Some)
    }

    /// Drops the variables that apply to none of `hosts`.
    pub fn keep_variables_of(&mut self, hosts: &IndexSet<&str>) {
        let listed = || hosts.iter().filter_map(|&name| self.hosts.get(name));
        let lines: IndexSet<usize> = listed().flat_map(|host| &host.vars).copied().collect();
        let groups: IndexSet<usize> =
            listed().flat_map(|host| &self.lineages[host.lineage]).copied().chain([ALL]).collect();
        let dropped_lines = self.host_vars.iter_mut().enumerate().filter(|(ix, _)| !lines.contains(ix));
        dropped_lines.for_each(|(_, vars)| vars.clear());
        let dropped_groups = self.groups.values_mut().enumerate().filter(|(ix, _)| !groups.contains(ix));
        dropped_groups.for_each(|(_, group)| group.vars.clear());
        for folders in &mut self.folders {
            folders.hosts.retain(|name, _| hosts.contains(name.as_str()));
            folders
                .groups
                .retain(|name, _| self.groups.get_index_of(name).is_some_and(|ix| groups.contains(&ix)));
        }
    }

    fn lineage<'a>(&'a self, host: &str) -> impl Iterator<Item = (&'a str, &'a Group)> + use<'a> {
        let lineage = self.hosts.get(host).map_or(&[][..], |host| &self.lineages[host.lineage]);
        lineage.iter().map(|&group| (name_at(&self.groups, group), &self.groups[group]))
    }

    /// The groups but `all` that a host of these groups is in, by falling precedence.
    fn lineage_of(&self, direct: &[usize], parents: &[Vec<usize>]) -> Vec<usize> {
        let mut lineage = Vec::from_iter(
            reachable(direct.iter().copied(), |group| &parents[group])
                .into_iter()
                .filter(|&group| group != ALL),
        );
        let rank = |&group: &usize| {
            (self.groups[group].depth, self.groups[group].priority.unwrap_or(1), name_at(&self.groups, group))
        };
        lineage.sort_by_cached_key(|group| std::cmp::Reverse(rank(group)));
        lineage
    }

    /// Each group's parents other than `all`.
    fn parents(&self) -> Vec<Vec<usize>> {
        let mut parents = vec![Vec::new(); self.groups.len()];
        for (parent, group) in self.groups.values().enumerate().skip(UNGROUPED) {
            group.children.iter().for_each(|&child| parents[child].push(parent));
        }
        parents
    }

    /// The hosts of each of `groups` in turn, with those of its descendants.
    fn members(&self, groups: impl IntoIterator<Item = usize>) -> IndexSet<&str> {
        let families = reachable(groups, |group| &self.groups[group].children);
        let hosts = families.into_iter().flat_map(|group| &self.groups[group].hosts);
        hosts.map(|&host| name_at(&self.hosts, host)).collect()
    }
}

impl Default for Inventory {
    /// No hosts, so only `master` and `localhost` can be reached.
    fn default() -> Self {
        let all = Group { children: [UNGROUPED].into(), ..Group::default() };
        Self {
            hosts: IndexMap::new(),
            groups: [("all".to_owned(), all), ("ungrouped".to_owned(), Group::default())].into(),
            host_vars: Vec::new(),
            lineages: Vec::new(),
            folders: Vec::new(),
            sources: Vec::new(),
        }
    }
}

/// Leaves the variables out, so that no log can show them.
impl std::fmt::Debug for Inventory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Inventory({} hosts in {} groups)", self.hosts.len(), self.groups.len())
    }
}

fn name_at<T>(named: &IndexMap<String, T>, position: usize) -> &str {
    named.get_index(position).map_or("", |(name, _)| name)
}

/// Each of `starts` in turn, followed by what `next` leads to from it, breadth first.
fn reachable<'a, Next: IntoIterator<Item = &'a usize>>(
    starts: impl IntoIterator<Item = usize>,
    next: impl Fn(usize) -> Next,
) -> IndexSet<usize> {
    let (mut reached, mut visited) = (IndexSet::new(), 0);
    for start in starts {
        reached.insert(start);
        while let Some(&group) = reached.get_index(visited) {
            reached.extend(next(group));
            visited += 1;
        }
    }
    reached
}
