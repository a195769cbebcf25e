//! The YAML form of an inventory, which JSON also fits.

use super::builder::Builder;
use super::load::needs_a_plugin;
use super::vars_folders::vars_of;
use crate::SourceError;
use crate::yaml::{self, Entry, Node};

pub(super) fn read(root: &Node, builder: &mut Builder) -> Result<(), SourceError> {
    if let Some(plugin) = root.get("plugin").filter(|plugin| plugin.as_str().is_some()) {
        return Err(SourceError { at: Some(plugin.at), ..needs_a_plugin() });
    }
    root.entries("a mapping of groups")?.iter().try_for_each(|entry| group(entry, builder).map(drop))
}

/// The entries of `hosts` or `children`, where a lone name needs no colon.
fn named(node: &Node, what: &str) -> Result<Vec<Entry>, SourceError> {
    match node.as_str() {
        Some(name) => Ok(vec![Entry::new(name, node.at, Node { at: node.at, kind: yaml::Kind::Null })]),
        None => node.entries(what).map(<[Entry]>::to_vec),
    }
}

fn group(definition: &Entry, builder: &mut Builder) -> Result<usize, SourceError> {
    let at = |entry: &Entry| {
        let at = entry.at;
        move |message: String| SourceError::at(at, message)
    };
    let this = builder.group(&definition.key).map_err(at(definition))?;
    for part in definition.value.entries("a group: a mapping with hosts, children or vars")? {
        match &*part.key {
            "hosts" => {
                for host in &named(&part.value, "a mapping of hosts, each as `name:`")? {
                    builder.add_hosts(this, &host.key, vars_of(&host.value)?).map_err(at(host))?;
                }
            }
            "children" => {
                for child in &named(&part.value, "a mapping of groups, each as `name:`")? {
                    let child_group = group(child, builder)?;
                    builder.add_child(this, child_group).map_err(at(child))?;
                }
            }
            "vars" => {
                for var in part.value.entries("a mapping of variables")? {
                    builder.set_group_var(this, &var.key, var.value.to_variable()).map_err(at(var))?;
                }
            }
            other => return Err(at(part)(format!("a group has hosts, children and vars, but no {other:?}"))),
        }
    }
    Ok(this)
}
