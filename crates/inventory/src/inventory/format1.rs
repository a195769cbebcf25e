//! An inventory as plans of format 1 hold it. Never change these types.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Deserialize;

use super::Vars;

#[derive(Deserialize)]
pub struct Inventory {
    hosts: IndexMap<String, Host>,
    groups: IndexMap<String, Group>,
    host_vars: Vec<Vars>,
    lineages: Vec<Vec<usize>>,
    folders: Vec<VarsFolders>,
}

#[derive(Deserialize)]
struct Host {
    vars: Vec<usize>,
    lineage: usize,
}

#[derive(Deserialize)]
struct Group {
    hosts: Vec<usize>,
    children: Vec<usize>,
    vars: Vars,
}

#[derive(Deserialize)]
struct VarsFolders {
    groups: BTreeMap<String, Vars>,
    hosts: BTreeMap<String, Vars>,
}

impl From<Inventory> for super::Inventory {
    fn from(old: Inventory) -> Self {
        let host = |(name, Host { vars, lineage })| (name, super::Host { vars, lineage });
        let group = |(name, Group { hosts, children, vars })| {
            (
                name,
                super::Group {
                    hosts: hosts.into_iter().collect(),
                    children: children.into_iter().collect(),
                    vars,
                    ..super::Group::default()
                },
            )
        };
        let folders =
            |VarsFolders { groups, hosts }| super::VarsFolders { groups, hosts, ..Default::default() };
        Self {
            hosts: old.hosts.into_iter().map(host).collect(),
            groups: old.groups.into_iter().map(group).collect(),
            host_vars: old.host_vars,
            lineages: old.lineages,
            folders: old.folders.into_iter().map(folders).collect(),
            sources: Vec::new(),
        }
    }
}
