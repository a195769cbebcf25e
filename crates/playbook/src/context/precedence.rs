//! Ansible's precedence among variables.

use drover_inventory::Vars;

use super::Context;
use crate::jinja::{self, Fault};
use crate::source::Scope;
use crate::tree::{SharedLayer, Tree};
use crate::world::Memory;

impl Context {
    /// From the top. [`Testimony`](super::Testimony) has the same order.
    pub(crate) fn find(&self, name: &str) -> jinja::Result<Option<Tree>> {
        let (view, memory) = (&*self.view, self.memory());
        let tier = |pick: fn(&Scope) -> &Vec<usize>| {
            self.layers(pick).find_map(|layer| layer.content.get(name).cloned())
        };
        let learned = |memory: &Memory| {
            let set = memory.variables.get(name).map(|value| Tree::Data(value.content.clone()));
            set.or_else(|| memory.included.content.get(name).cloned())
        };
        let fact = |memory: &Memory| {
            memory.facts.content.get(name).filter(|_| self.injects(name)).cloned().map(Tree::Data)
        };
        let about_host = || self.about_host(name).map(Tree::Data);
        let local = view.locals.iter().rev().find(|(local, _)| local == name).map(|(_, value)| value.clone());
        let above_memory = local.map_or_else(|| self.magic(name), |local| Ok(Some(local)))?.map(Tree::Data);
        let above_memory = above_memory
            .or_else(|| view.fresh.as_deref().and_then(|fresh| learned(fresh).or_else(|| fact(fresh))))
            .or_else(|| self.world.variables.overriding.content.get(name).cloned())
            .or_else(|| tier(|scope| &scope.params));
        if above_memory.is_none()
            && view.host.is_some()
            && view.unknowable.as_ref().is_some_and(|names| names.contains(name) || names.contains("*"))
        {
            let too_early = || format!("`{name}` is only known during the run, and this is needed before");
            return about_host().map(Some).ok_or_else(|| Fault::Undefined(too_early().into()));
        }
        let found = above_memory
            .or_else(|| memory.filter(|_| view.naming.is_none()).and_then(learned))
            .or_else(|| tier(|scope| &scope.vars))
            .or_else(about_host)
            .or_else(|| memory.and_then(fact))
            .or_else(|| {
                self.inventory_layers()
                    .find_map(|vars| vars.get(name))
                    .map(|json| self.world.inventory_tree(json))
            })
            .or_else(|| tier(|scope| &scope.defaults));
        found.map_or_else(|| self.unset(name), |found| Ok(Some(found)))
    }

    /// Tells whether anything but Ansible itself may have set a name. For many names that is far quicker than finding each.
    pub(crate) fn may_have(&self) -> impl Fn(&str) -> bool {
        let memory = self.memory();
        let tiers: [fn(&Scope) -> &Vec<usize>; 3] =
            [|scope| &scope.params, |scope| &scope.vars, |scope| &scope.defaults];
        let written = tiers.into_iter().flat_map(|tier| self.layers(tier));
        let written = written.chain([&self.world.variables.overriding]).chain(memory.map(|it| &it.included));
        let written = Vec::from_iter(written.filter(|layer| !layer.content.is_empty()));
        let listed = Vec::from_iter(self.inventory_layers().filter(|vars| !vars.is_empty()));
        move |name| {
            self.view.unknowable.is_some()
                || self.view.fresh.is_some()
                || self.view.locals.iter().any(|(local, _)| local == name)
                || written.iter().any(|layer| layer.content.contains_key(name))
                || listed.iter().any(|vars| vars.contains_key(name))
                || memory
                    .is_some_and(|it| it.variables.contains_key(name) || it.facts.content.contains_key(name))
        }
    }

    pub(crate) fn memory(&self) -> Option<&Memory> {
        self.world.memory(self.view.host.as_ref()?)
    }

    /// Whether a fact is a variable too.
    pub(super) fn injects(&self, name: &str) -> bool {
        name == "ansible_local" || self.world.setup.configuration.flag("INJECT_FACT_VARS") != Some(false)
    }

    /// The highest first.
    pub(super) fn layers(&self, pick: fn(&Scope) -> &Vec<usize>) -> impl Iterator<Item = &SharedLayer> {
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
            view.files
                .iter()
                .find(|(filled, _)| *filled == layer)
                .map_or(&variables.layers[layer], |(_, chosen)| chosen)
        })
    }

    /// The highest first.
    pub(super) fn inventory_layers(&self) -> impl Iterator<Item = &Vars> {
        let variables = &self.world.variables;
        let folder = self.view.play.map(|play| variables.plays[play].folder.as_path());
        self.view.host.iter().flat_map(move |host| variables.inventory.layers_beside(host, folder))
    }
}
