//! The YAML form of an inventory, which JSON also fits.

use super::builder::Builder;
use super::load::NEEDS_A_PLUGIN;
use super::vars_folders::vars_of;
use crate::SourceError;
use crate::yaml::{self, Entry, Node};

pub(super) fn read(root: &Node, builder: &mut Builder) -> Result<(), SourceError> {
    if let Some(plugin) = root.get("plugin").filter(|plugin| plugin.as_str().is_some()) {
        return Err(SourceError::at(plugin.at, NEEDS_A_PLUGIN));
    }
    entries(root, "a mapping of groups")?.iter().try_for_each(|entry| group(entry, builder).map(drop))
}

fn entries<'a>(node: &'a Node, what: &str) -> Result<&'a [Entry], SourceError> {
    node.as_map().or(node.is_null().then_some(&[])).ok_or_else(|| node.expected(what))
}

/// The entries of `hosts` or `children`, where a lone name needs no colon.
fn named(node: &Node, what: &str) -> Result<Vec<Entry>, SourceError> {
    match node.as_str() {
        Some(name) => Ok(vec![Entry::new(name, node.at, Node { at: node.at, kind: yaml::Kind::Null })]),
        None => entries(node, what).map(<[Entry]>::to_vec),
    }
}

fn group(definition: &Entry, builder: &mut Builder) -> Result<usize, SourceError> {
    let at = |entry: &Entry| {
        let at = entry.at;
        move |message: String| SourceError::at(at, message)
    };
    let this = builder.group(&definition.key).map_err(at(definition))?;
    for part in entries(&definition.value, "a group: a mapping with hosts, children or vars")? {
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
                for var in entries(&part.value, "a mapping of variables")? {
                    builder.set_group_var(this, &var.key, var.value.to_variable()).map_err(at(var))?;
                }
            }
            other => return Err(at(part)(format!("a group has hosts, children and vars, but no {other:?}"))),
        }
    }
    Ok(this)
}
