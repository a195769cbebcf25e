//! Ansible's precedence among variables. [`Context::ranks`] is the one place that has it.

use std::sync::Arc;

use drover_inventory::{HashBehaviour, Inventory, Vars};
use drover_jinja::{self as jinja, Fault, Value};
use indexmap::IndexSet;

use super::Context;
use super::magic::OF_A_HOST;
use crate::source::Scope;
use crate::tree::{SharedLayer, Tree};
use crate::world::HostVars;

/// One source of variables.
#[derive(Clone, Copy)]
pub(super) enum Rank<'a> {
    /// Such as a loop's item. A later one wins.
    Values(&'a [(String, Value)]),
    /// Those that Ansible sets, and that no variable can override.
    Magic,
    Written(&'a SharedLayer),
    /// What `set_fact` and `register` have set.
    Set(&'a HostVars),
    /// The facts that are variables too.
    Facts(&'a HostVars),
    /// Those that Ansible sets about the host, such as `group_names`.
    AboutHost,
    /// The layer of the inventory at this position among the host's.
    Listed(usize, &'a Vars),
    /// While compiling: the names that tasks are going to set, whose values are not known yet.
    Unknowable,
    /// Some of the host's files of variables could not be read, for this reason.
    Unreadable(&'a str),
}

fn learned(host_vars: &HostVars) -> [Rank<'_>; 2] {
    [Rank::Set(host_vars), Rank::Written(&host_vars.included)]
}

impl Context {
    /// The highest first.
    pub(super) fn ranks(&self) -> impl Iterator<Item = Rank<'_>> {
        self.ranks_of_the_task().chain(self.ranks_around_the_task())
    }

    /// What a task sets for itself takes the place of any other value.
    fn ranks_of_the_task(&self) -> impl Iterator<Item = Rank<'_>> {
        let fresh = self.view.fresh.as_deref().into_iter();
        let fresh = fresh.flat_map(|fresh| learned(fresh).into_iter().chain([Rank::Facts(fresh)]));
        [Rank::Values(&self.view.locals), Rank::Magic].into_iter().chain(fresh)
    }

    fn ranks_around_the_task(&self) -> impl Iterator<Item = Rank<'_>> {
        let (view, host_vars) = (&*self.view, self.host_vars());
        let unreadable = view.host.iter().filter_map(|host| self.world.variables.inventory.unreadable(host));
        [Rank::Written(&self.world.variables.overriding)]
            .into_iter()
            .chain(self.tier(|scope| &scope.params))
            .chain((view.host.is_some() && view.unknowable.is_some()).then_some(Rank::Unknowable))
            .chain(host_vars.filter(|_| view.naming.is_none()).into_iter().flat_map(learned))
            .chain(self.tier(|scope| &scope.vars))
            .chain([Rank::AboutHost])
            .chain(host_vars.map(Rank::Facts))
            .chain(unreadable.map(Rank::Unreadable))
            .chain(self.inventory_layers().enumerate().flat_map(|(position, vars)| {
                let python =
                    Inventory::is_of_own_machine(vars).then(|| Rank::Values(self.world.own_python()));
                [Rank::Listed(position, vars)].into_iter().chain(python)
            }))
            .chain(self.tier(|scope| &scope.defaults))
    }

    pub fn find(&self, name: &str) -> jinja::Result<Option<Tree>> {
        let found = self.ranks().find_map(|rank| self.find_in(rank, name).transpose());
        match found.transpose()? {
            Some(tree) if tree.is_mapping() && self.merges() => self.merged(name, tree).map(Some),
            None => self.unset(name),
            found => Ok(found),
        }
    }

    pub(super) fn merges(&self) -> bool {
        self.world.setup.hash_behaviour() == HashBehaviour::Merge
    }

    /// The `highest` mapping of this name, with those that it outranks.
    fn merged(&self, name: &str, highest: Tree) -> jinja::Result<Tree> {
        if self.ranks_of_the_task().any(|rank| matches!(self.find_in(rank, name), Ok(Some(_)))) {
            return Ok(highest);
        }
        let layers = &self.world.variables.layers;
        let nested =
            self.view.scope.iter().flat_map(|it| [(&it.vars, it.nested.0), (&it.params, it.nested.1)]);
        let replaced = Vec::from_iter(nested.flat_map(|(tier, count)| {
            let nested = tier.iter().rev().take(count).map(|&layer| &layers[layer]);
            nested.filter(|layer| layer.content.contains_key(name)).skip(1)
        }));
        let mut found = Vec::new();
        for rank in self.ranks_around_the_task() {
            if !matches!(rank, Rank::Written(layer) if replaced.iter().any(|it| Arc::ptr_eq(it, layer))) {
                found.extend(self.find_in(rank, name)?);
            }
        }
        Ok(found.into_iter().rev().reduce(|lower, higher| higher.merged_over(&lower)).unwrap_or(highest))
    }

    fn find_in(&self, rank: Rank<'_>, name: &str) -> jinja::Result<Option<Tree>> {
        let data = match rank {
            Rank::Written(layer) => return Ok(layer.content.get(name).cloned()),
            Rank::Listed(_, vars) => return Ok(vars.get(name).map(|json| self.world.inventory_tree(json))),
            Rank::Values(values) => {
                values.iter().rfind(|(own, _)| own == name).map(|(_, value)| value.clone())
            }
            Rank::Magic => self.magic(name)?,
            Rank::Set(host_vars) => host_vars.variables.get(name).map(|value| value.content.clone()),
            Rank::Facts(host_vars) => {
                host_vars.facts.content.get(name).filter(|_| self.injects(name)).cloned()
            }
            Rank::AboutHost => self.about_host(name),
            Rank::Unknowable if self.view.unknowable.iter().any(|names| names.contains(name)) => {
                return Err(Fault::Undefined(
                    format!("`{name}` is only known during the run, and this is needed before").into(),
                ));
            }
            Rank::Unknowable => None,
            Rank::Unreadable(cause) => return Err(Fault::Final(cause.to_owned())),
        };
        Ok(data.map(Tree::Data))
    }

    /// Finds names that Ansible itself never sets. For many of them it is far quicker than [`find`](Self::find).
    pub(crate) fn finder(&self) -> impl Fn(&str) -> jinja::Result<Option<Tree>> {
        /// Comparing with so many names is quicker than hashing for each rank.
        const FEW: usize = 24;
        let (mut of_small_ranks, mut large_ranks) = (Vec::new(), Vec::new());
        for rank in self.ranks() {
            let size = match rank {
                Rank::Magic | Rank::AboutHost => continue,
                Rank::Values(values) => values.len(),
                Rank::Written(layer) => layer.content.len(),
                Rank::Listed(_, vars) => vars.len(),
                Rank::Set(host_vars) => host_vars.variables.size(),
                Rank::Facts(host_vars) => host_vars.facts.content.len(),
                Rank::Unknowable | Rank::Unreadable(_) => FEW + 1,
            };
            match size + of_small_ranks.len() <= FEW {
                true => of_small_ranks.extend(self.names_in(rank)),
                false => large_ranks.push(rank),
            }
        }
        move |name| {
            let find = |rank| self.find_in(rank, name).transpose();
            match of_small_ranks.contains(&name) {
                true => self.ranks().find_map(find).transpose(),
                false => large_ranks.iter().copied().find_map(find).transpose(),
            }
        }
    }

    /// Those of all variables but the magic ones.
    pub fn names(&self) -> IndexSet<&str> {
        self.ranks().flat_map(|rank| self.names_in(rank)).collect()
    }

    pub(super) fn names_in<'a>(&self, rank: Rank<'a>) -> Vec<&'a str> {
        match rank {
            Rank::Values(values) => values.iter().map(|(name, _)| name.as_str()).collect(),
            Rank::Written(layer) => layer.content.keys().map(String::as_str).collect(),
            Rank::Listed(_, vars) => vars.keys().map(String::as_str).collect(),
            Rank::Set(host_vars) => host_vars.variables.keys().map(String::as_str).collect(),
            Rank::Facts(host_vars) => {
                host_vars.facts.content.keys().map(String::as_str).filter(|name| self.injects(name)).collect()
            }
            Rank::AboutHost => {
                let names = OF_A_HOST.into_iter().chain(["ansible_facts"]);
                names.filter(|name| self.about_host(name).is_some()).collect()
            }
            Rank::Magic | Rank::Unknowable | Rank::Unreadable(_) => Vec::new(),
        }
    }

    pub fn host_vars(&self) -> Option<&HostVars> {
        self.world.host_vars(self.view.host.as_ref()?)
    }

    /// Whether a fact is a variable too. A host has no say in how it is reached, or in what runs its modules.
    pub(super) fn injects(&self, name: &str) -> bool {
        let about = self.world.project.helper.as_ref().and_then(|helper| helper.known());
        let is_wanted =
            name == "ansible_local" || self.world.setup.configuration.flag("INJECT_FACT_VARS") != Some(false);
        is_wanted && !about.is_some_and(|about| about.restricted_facts.has(name))
    }

    /// The task's layers and then the play's, the highest first.
    fn tier(&self, pick: fn(&Scope) -> &Vec<usize>) -> impl Iterator<Item = Rank<'_>> {
        let (variables, view) = (&self.world.variables, &*self.view);
        let scopes =
            view.scope.as_deref().into_iter().chain(view.play.map(|play| &variables.plays[play].scope));
        let is_visible = move |scope: &Scope, layer: usize| {
            view.naming.is_none_or(|filled| layer < filled || !scope.vars.contains(&layer))
        };
        let layers = scopes
            .filter(|_| !view.is_bare)
            .flat_map(move |scope| pick(scope).iter().rev().filter(move |&&layer| is_visible(scope, layer)));
        layers.map(|&layer| {
            let of_loop = view
                .loops
                .iter()
                .find(|(filled, _)| *filled == layer)
                .map(|(_, values)| Rank::Values(values));
            let chosen = || {
                view.files.iter().find(|(filled, _)| *filled == layer).map(|(_, file)| Rank::Written(file))
            };
            of_loop.or_else(chosen).unwrap_or_else(|| Rank::Written(&variables.layers[layer]))
        })
    }

    /// The highest first.
    pub(super) fn inventory_layers(&self) -> impl Iterator<Item = &Vars> {
        let variables = &self.world.variables;
        let folder = self.view.play.map(|play| variables.plays[play].folder.as_path());
        let roots = self
            .world
            .setup
            .vars_roots(folder, self.view.task.as_ref().map_or(&[], |task| &task.search_path));
        self.view.host.iter().flat_map(move |host| variables.inventory.layers_beside(host, roots.clone()))
    }
}
