//! What is stored of a reading: the groups, and of the variables only those that say where a host is. Others may be secrets.

use drover_inventory::{Inventory, Vars};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Outline {
    groups: Vec<String>,
    /// Each with its groups and its variables.
    hosts: Vec<(String, Vec<String>, Vars)>,
}

/// `zones` are the variables that guards go by.
pub(super) fn write(inventory: &Inventory, zones: &[String]) -> Vec<u8> {
    let host = |host: &str| {
        let names = zones.iter().map(String::as_str).chain(drover_inventory::ADDRESS_VARIABLES);
        let variables = names.filter_map(|name| Some((name.to_owned(), inventory.var(host, name)?.clone())));
        (
            host.to_owned(),
            inventory.groups_of(host).into_iter().map(str::to_owned).collect(),
            variables.collect(),
        )
    };
    let outline = Outline {
        groups: inventory.groups().map(str::to_owned).collect(),
        hosts: inventory.hosts().map(host).collect(),
    };
    serde_json::to_vec(&outline).expect("its keys are text")
}

pub(super) fn read(json: &[u8]) -> Option<Inventory> {
    let (Outline { groups, hosts }, mut inventory) =
        (serde_json::from_slice(json).ok()?, Inventory::default());
    groups.iter().filter(|group| *group != "all").for_each(|group| inventory.add_parents(group, &[]));
    hosts.into_iter().for_each(|(name, groups, variables)| inventory.add_host(&name, &groups, variables));
    Some(inventory)
}
