//! `add_host`, `group_by`, and the `meta` actions that concern hosts.

use drover_model::playbook::InventoryChange;
use serde_json::{Value as Json, json};

use super::{Local, Raw};
use crate::jinja::json;
use crate::releases::Change;
use crate::world::{Addition, World};
use crate::{NEEDS_A_KEY, cast, hosts, stored};

/// A list, or names between commas.
fn group_names(json: Option<&Json>) -> Result<Vec<String>, String> {
    let names = cast::names(json.unwrap_or(&Json::Null)).ok_or("groups must be a list of names")?;
    Ok(names
        .iter()
        .flat_map(|names| names.split(','))
        .map(|name| name.trim().to_owned())
        .filter(|name| !name.is_empty())
        .collect())
}

impl Local<'_> {
    pub(super) fn add_host(&self) -> Result<Raw, String> {
        let (mut variables, world) = (self.arguments.clone(), &self.context.world);
        let first = |names: [&str; 3]| names.into_iter().find_map(|name| self.arguments.get(name));
        let (name, groups) =
            (first(["name", "hostname", "host"]), group_names(first(["groupname", "groups", "group"]))?);
        // As in Ansible, `host` and `group` are variables too.
        variables.retain(|key, _| !matches!(key.as_str(), "name" | "hostname" | "groupname" | "groups"));
        let written = name.and_then(json::text).ok_or("`add_host` needs `name`")?;
        let with_port = written
            .rsplit_once(':')
            .filter(|(host, _)| !host.contains(':'))
            .and_then(|(host, port)| Some((host, port.parse::<u16>().ok()?)));
        variables.extend(with_port.map(|(_, port)| ("ansible_ssh_port".to_owned(), port.into())));
        let (name, inventory) =
            (with_port.map_or(written.as_str(), |(host, _)| host), &world.variables.inventory);
        self.check_addition(name, &groups)?;
        if !world.setup.keeps_secrets && variables.keys().any(|name| crate::connection::is_password(name)) {
            return Err(format!("it has a password: {NEEDS_A_KEY}"));
        }
        let earlier = self.earlier_addition(name);
        let is_known = |(key, json): (&String, &Json)| match earlier.and_then(|it| it.variables.get(key)) {
            Some(given) => given == json,
            None => inventory.var(name, key) == Some(&drover_inventory::tagged::harmless(json.clone())),
        };
        let (is_listed, is_member) =
            (inventory.lists(name) || earlier.is_some(), |group: &String| self.is_member(name, group));
        let changed = !(is_listed && variables.iter().all(is_known) && groups.iter().all(is_member));
        let mut raw = Raw::default()
            .with("changed", changed)
            .with("add_host", json!({"host_name": name, "groups": groups, "host_vars": variables}));
        // A new host comes from no source, and Ansible says so with null.
        for key in ["inventory_file", "inventory_dir"].into_iter().filter(|_| !is_listed) {
            variables.entry(key).or_insert(Json::Null);
        }
        raw.result.lessons_mut().is_immediate =
            self.context.world.setup.follows(Change::AdditionsAreImmediate);
        raw.result.lessons_mut().inventory.extend(changed.then(|| InventoryChange::Host {
            name: name.to_owned(),
            groups,
            variables,
        }));
        Ok(raw)
    }

    /// That of the loop's earlier items, which takes effect only at its end.
    fn earlier_addition(&self, host: &str) -> Option<&Addition> {
        self.context.view.fresh.as_ref()?.additions.get(host)
    }

    fn is_member(&self, host: &str, group: &str) -> bool {
        group == "all"
            || self.earlier_addition(host).is_some_and(|earlier| earlier.groups.contains(group))
            || self.context.world.variables.inventory.groups_of(host).contains(&group)
    }

    fn check_addition(&self, host: &str, groups: &[String]) -> Result<(), String> {
        let pending = self.context.view.fresh.as_ref().map_or(0, |fresh| fresh.additions.size());
        self.context.world.variables.inventory.check_addition(host, groups, pending)
    }

    pub(super) fn group_by(&self) -> Result<Raw, String> {
        let host = self.context.view.host.as_deref().unwrap_or_default();
        let group = self.arguments["key"].as_str().unwrap_or_default().replace(' ', "-");
        let parents = cast::names(self.arguments.get("parents").unwrap_or(&json!("all")))
            .ok_or("`parents` must be a list of names")?;
        let parents = Vec::from_iter(parents.iter().map(|parent| parent.replace(' ', "-")));
        let all = [std::slice::from_ref(&group), &parents].concat();
        self.check_addition(host, &all)?;
        let changed = !all.iter().all(|group| self.is_member(host, group));
        let mut raw = Raw::default()
            .with("changed", changed)
            .with("add_group", group.as_str())
            .with("parent_groups", parents.clone());
        raw.result.lessons_mut().is_immediate =
            self.context.world.setup.follows(Change::AdditionsAreImmediate);
        raw.result.lessons_mut().inventory.extend(changed.then(|| InventoryChange::Group {
            host: host.to_owned(),
            group,
            parents,
        }));
        Ok(raw)
    }

    pub(super) fn meta(&self) -> Result<Raw, String> {
        let mut raw = Raw::default();
        match self.arguments["action"].as_str() {
            Some("clear_facts") => raw.result.lessons_mut().clears_facts = true,
            Some("reset_connection") => raw.result.lessons_mut().resets_connection = true,
            Some("refresh_inventory") => {
                let (change, mut after) = (self.refreshed_inventory()?, World::clone(&self.context.world));
                after.change(&change);
                let before = self.context.world.variables.inventory.hosts();
                let lessons = raw.result.lessons_mut();
                lessons.departed =
                    before.filter(|host| !after.variables.inventory.lists(host)).map(str::to_owned).collect();
                lessons.inventory.push(change);
            }
            _ => return Err("this `meta` action cannot have a template for its name".to_owned()),
        }
        Ok(raw)
    }

    fn refreshed_inventory(&self) -> Result<InventoryChange, String> {
        self.context.take_time_to_read()?;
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
        stored::write_inventory(&inventory).map(InventoryChange::Refreshed).map_err(|error| error.to_string())
    }
}
