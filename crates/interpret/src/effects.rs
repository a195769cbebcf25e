//! What a result does beyond its own task. Its keys decide that, whichever action has returned it.

use drover_actions::Raw;
use drover_helper::Question;
use drover_inventory::tagged::harmless;
use drover_jinja::{self as jinja, WouldBlock, json};
use drover_model::playbook::InventoryChange;
use drover_project::NEEDS_A_KEY;
use drover_project::releases::Change;
use drover_variables::connection;
use drover_variables::world::Addition;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use crate::host_vars;
use crate::task::Run;

/// The fact by which `gathering = smart` knows a host. A `setup` task, which may take only a few facts, does not set it.
pub(super) const GATHERED: &str = "_ansible_facts_gathered";

/// The value of a result's `add_host`.
#[derive(Deserialize)]
struct NewHost {
    host_name: String,
    #[serde(default)]
    groups: Vec<String>,
    #[serde(default)]
    host_vars: Map<String, Json>,
}

impl Run<'_> {
    /// Takes up `add_host` and `add_group`, and lets the result say whether they change anything.
    pub(super) fn add_to_inventory(&self, raw: &mut Raw) -> jinja::Result<()> {
        let value = &raw.result.value;
        let change = match (value.get("add_host"), value.get("add_group").and_then(json::text)) {
            (Some(host), _) => {
                self.new_host(NewHost::deserialize(host).map_err(|error| format!("in `add_host`: {error}"))?)?
            }
            (None, Some(group)) => {
                self.new_group(group, value.get("parent_groups").and_then(json::names).unwrap_or_default())?
            }
            (None, None) => return Ok(()),
        };
        let is_immediate = self.world.setup.follows(Change::AdditionsAreImmediate);
        // Ansible has made the addition at the first try, while drover records only the last.
        raw.set("changed", change.is_some() && !(is_immediate && self.position.retries > 0));
        let effects = raw.result.effects_mut();
        effects.is_immediate = is_immediate;
        effects.inventory.extend(change);
        Ok(())
    }

    /// Before 2.21, Ansible does that once the task has passed and has notified its handlers.
    pub(super) fn add_to_inventory_late(&self, raw: &mut Raw) -> Result<(), WouldBlock> {
        let adds = ["add_host", "add_group"].iter().any(|key| raw.result.value.contains_key(*key));
        if !adds || raw.is("failed") || raw.is("skipped") {
            return Ok(());
        }
        let has_loop_changed =
            self.context.view.fresh.as_ref().is_some_and(|fresh| !fresh.additions.is_empty());
        raw.notifies_nobody = !raw.is("changed") && !has_loop_changed;
        let mut before = raw.result.value.clone();
        match jinja::caught(self.add_to_inventory(raw))? {
            Ok(()) => self.apply_conditions(raw)?,
            Err(fault) => raw.fail(fault.to_string()),
        }
        // The whole loop has ended by then, so its later items see the result as it was.
        if let Some(name) = self.definition.register.clone().filter(|_| self.position.items.is_some()) {
            before.extend(self.loop_variables.clone());
            raw.result.effects_mut().registered.insert(name, before.into());
        }
        Ok(())
    }

    /// None if the inventory has all that already.
    fn new_host(
        &self,
        NewHost { host_name: name, groups, host_vars: mut variables }: NewHost,
    ) -> jinja::Result<Option<InventoryChange>> {
        let (inventory, groups) = (&self.world.variables.inventory, self.valid_names(groups));
        self.check_addition(&name, &groups)?;
        if !self.world.setup.keeps_secrets && variables.keys().any(|name| connection::is_password(name)) {
            return Err(format!("it has a password: {NEEDS_A_KEY}").into());
        }
        let earlier = self.earlier_addition(&name);
        let is_known = |(key, json): (&String, &Json)| match earlier.and_then(|it| it.variables.get(key)) {
            Some(given) => given == json,
            None => inventory.own_var(&name, key) == Some(&harmless(json.clone())),
        };
        let is_listed = inventory.lists(&name) || earlier.is_some();
        let is_there = is_listed
            && variables.iter().all(is_known)
            && groups.iter().all(|group| self.is_member(&name, group));
        // A new host comes from no source, and Ansible says so with null.
        for key in ["inventory_file", "inventory_dir"].into_iter().filter(|_| !is_listed) {
            variables.entry(key).or_insert(Json::Null);
        }
        Ok((!is_there).then_some(InventoryChange::Host { name, groups, variables }))
    }

    fn new_group(&self, group: String, parents: Vec<String>) -> jinja::Result<Option<InventoryChange>> {
        let (host, all) =
            (self.world.name(self.position.node), self.valid_names([vec![group], parents].concat()));
        let (group, parents) = (all[0].clone(), all[1..].to_vec());
        self.check_addition(host, &all)?;
        let is_there = all.iter().all(|group| self.is_member(host, group));
        Ok((!is_there).then(|| InventoryChange::Group { host: host.to_owned(), group, parents }))
    }

    /// Under `force_valid_group_names`, a group is called as a variable could be.
    fn valid_names(&self, groups: Vec<String>) -> Vec<String> {
        let setting = self.world.setup.configuration.text("TRANSFORM_INVALID_GROUP_CHARS");
        if setting.is_none_or(|value| matches!(value, "never" | "ignore")) {
            return groups;
        }
        let valid = |(at, own): (usize, char)| {
            if own.is_alphabetic() || at > 0 && own.is_numeric() { own } else { '_' }
        };
        groups.iter().map(|group| group.char_indices().map(valid).collect()).collect()
    }

    /// That of the loop's earlier items, which takes effect only at its end.
    fn earlier_addition(&self, host: &str) -> Option<&Addition> {
        self.context.view.fresh.as_ref()?.additions.get(host)
    }

    fn is_member(&self, host: &str, group: &str) -> bool {
        group == "all"
            || self.earlier_addition(host).is_some_and(|earlier| earlier.groups.contains(group))
            || self.world.variables.inventory.groups_of(host).contains(&group)
    }

    fn check_addition(&self, host: &str, groups: &[String]) -> jinja::Result<()> {
        let pending = self.context.view.fresh.as_ref().map_or(0, |fresh| fresh.additions.size());
        Ok(self.world.variables.inventory.check_addition(host, groups, pending)?)
    }

    fn hosts_of_batch(&self) -> Vec<&str> {
        let batch = self.world.plan().and_then(|plan| plan.playbook()).zip(self.context.view.batch);
        let nodes = batch.into_iter().flat_map(|(playbook, batch)| &playbook.batches[batch].hosts);
        nodes.map(|&node| self.world.name(node)).collect()
    }

    /// What a task that has passed means for handlers, for its delegate and for the cache of facts.
    pub(super) fn pass_effects_on(&self, raw: &mut Raw) -> jinja::Result<()> {
        if raw.is("failed") || raw.is("skipped") || raw.is("unreachable") {
            return Ok(());
        }
        // Once any item of a loop has changed something, all its items notify.
        if (raw.is("changed") || self.position.items.is_some()) && !raw.notifies_nobody {
            raw.result.notify.clone_from(&self.task.notify);
        }
        let result = &mut raw.result;
        let gathers = self.definition.is_implicit
            || drover_project::short_name(&self.definition.action) == "gather_facts";
        if gathers && !result.facts.is_empty() {
            result.facts.insert(GATHERED.to_owned(), true.into());
        }
        let delegate = self.facts_delegate().filter(|_| host_vars::has_news(result));
        match delegate {
            Some(delegate) => result.effects_mut().delegate = Some(delegate.to_string()),
            // The delegate's Python is not the host's.
            None if self.context.view.delegate.is_some() => {
                result.facts.retain(|name, _| !name.starts_with("discovered_interpreter_"))
            }
            None => {}
        }
        let clears = result.effects.as_ref().is_some_and(|effects| effects.clears_facts);
        if (clears || !result.facts.is_empty())
            && self.world.setup.caches_facts()
            && !self.world.setup.simulated
        {
            self.context.effort.require_io()?;
            let host = delegate.map_or(self.world.name(self.position.node), |delegate| delegate);
            let question = match clears {
                true => Question::CachedFacts { hosts: self.hosts_of_batch(), flush: true },
                false => Question::CacheFacts { host, facts: &result.facts },
            };
            self.world.project.ask::<Json>("`fact_caching`", &question)?;
        }
        Ok(())
    }
}
