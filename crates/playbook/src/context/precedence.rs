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
        let local = view.locals.iter().rev().find(|(local, _)| local == name).map(|(_, value)| value.clone());
        let above_memory = local.map_or_else(|| self.magic(name), |local| Ok(Some(local)))?.map(Tree::Data);
        let above_memory = above_memory
            .or_else(|| self.world.variables.overriding.content.get(name).cloned())
            .or_else(|| tier(|scope| &scope.params));
        if above_memory.is_none()
            && view.host.is_some()
            && view.unknowable.as_ref().is_some_and(|names| names.contains(name) || names.contains("*"))
        {
            return Err(Fault::Undefined(
                format!("`{name}` is only known during the run, and this is needed before").into(),
            ));
        }
        let found = above_memory
            .or_else(|| Some(Tree::Data(memory?.variables.get(name)?.content.clone())))
            .or_else(|| memory?.included.content.get(name).cloned())
            .or_else(|| tier(|scope| &scope.vars))
            .or_else(|| {
                memory?.facts.content.get(name).filter(|_| self.injects(name)).cloned().map(Tree::Data)
            })
            .or_else(|| {
                self.inventory_layers()
                    .find_map(|vars| vars.get(name))
                    .map(|json| self.world.inventory_tree(json))
            })
            .or_else(|| tier(|scope| &scope.defaults));
        found.map_or_else(|| self.unset(name), |found| Ok(Some(found)))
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
        scopes.filter(|_| !view.is_bare).flat_map(move |scope| pick(scope).iter().rev()).map(|&layer| {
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
