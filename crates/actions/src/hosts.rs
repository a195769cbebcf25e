//! `add_host`, `group_by`, and the `meta` actions that concern hosts.

use drover_inventory::split_port;
use drover_jinja::{self as jinja, Fault, json};
use drover_model::playbook::InventoryChange;
use drover_project::hosts;
use drover_variables::stored;
use drover_variables::world::World;
use serde_json::{Value as Json, json};

use crate::{Local, Raw};

/// A list, or names between commas.
fn group_names(json: Option<&Json>) -> jinja::Result<Vec<String>> {
    let names = json::names(json.unwrap_or(&Json::Null)).ok_or("groups must be a list of names")?;
    Ok(names
        .iter()
        .flat_map(|names| names.split(','))
        .map(|name| name.trim().to_owned())
        .filter(|name| !name.is_empty())
        .collect())
}

impl Local<'_> {
    pub(super) fn add_host(&self) -> jinja::Result<Raw> {
        let mut variables = self.arguments.clone();
        let first = |names: [&str; 3]| names.into_iter().find_map(|name| self.arguments.get(name));
        let (name, groups) =
            (first(["name", "hostname", "host"]), group_names(first(["groupname", "groups", "group"]))?);
        // As in Ansible, `host` and `group` are variables too.
        variables.retain(|key, _| !matches!(key.as_str(), "name" | "hostname" | "groupname" | "groups"));
        let written = name.and_then(json::text).ok_or("`add_host` needs `name`")?;
        let (name, port) = split_port(&written).unwrap_or((&written, None));
        variables.extend(port.map(|port| ("ansible_ssh_port".to_owned(), port.into())));
        Ok(Raw::default()
            .with("add_host", json!({"host_name": name, "groups": groups, "host_vars": variables})))
    }

    pub(super) fn group_by(&self) -> jinja::Result<Raw> {
        let group = self.arguments["key"].as_str().unwrap_or_default().replace(' ', "-");
        let parents = json::names(self.arguments.get("parents").unwrap_or(&json!("all")))
            .ok_or("`parents` must be a list of names")?;
        let parents = Vec::from_iter(parents.iter().map(|parent| parent.replace(' ', "-")));
        Ok(Raw::default().with("add_group", group).with("parent_groups", parents))
    }

    pub(super) fn meta(&self) -> jinja::Result<Raw> {
        let mut raw = Raw::default();
        match self.arguments["action"].as_str() {
            Some("clear_facts") => raw.result.effects_mut().clears_facts = true,
            Some("reset_connection") => raw.result.effects_mut().resets_connection = true,
            Some("refresh_inventory") => {
                let (change, mut after) = (self.refreshed_inventory()?, World::clone(&self.context.world));
                after.change(&change);
                let before = self.context.world.variables.inventory.hosts();
                let effects = raw.result.effects_mut();
                effects.departed =
                    before.filter(|host| !after.variables.inventory.lists(host)).map(str::to_owned).collect();
                effects.inventory.push(change);
            }
            Some("flush_handlers") => {
                return Err(Fault::EndsRun(
                    "`flush_handlers` cannot be a handler, or come from a template".to_owned(),
                ));
            }
            _ => return Err("this `meta` action cannot have a template for its name".into()),
        }
        Ok(raw)
    }

    fn refreshed_inventory(&self) -> jinja::Result<InventoryChange> {
        self.context.require_read()?;
        let world = &self.context.world;
        let read = || {
            let mut inventory = hosts::read(&world.project, &world.setup)?;
            world
                .variables
                .plays
                .iter()
                .try_for_each(|play| hosts::read_beside(&world.project, &mut inventory, &play.folder))?;
            hosts::add_plugins_variables(&world.project, &world.setup, &mut inventory, 0)?;
            inventory.read_spare_vars(&*world.project).map(|()| inventory)
        };
        let inventory = read().map_err(|error| error.to_string())?;
        stored::write_inventory(&inventory)
            .map(InventoryChange::Refreshed)
            .map_err(|error| error.to_string().into())
    }
}
