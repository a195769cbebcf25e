//! Finds an inventory's files, and the reader for each.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::builder::Builder;
use super::{Inventory, UNGROUPED, Vars, ini, yaml};
use crate::files::{check_depth, refuse_vault};
use crate::{Disk, FileKind, Files, SourceError};

pub(super) fn needs_a_plugin() -> SourceError {
    SourceError::new(
        "this inventory is a script or is for a plugin, which only a playbook can use, with ansible-core",
    )
    .of_kind(crate::SourceErrorKind::NeedsAnsible)
}

/// What a folder of inventories may hold besides them.
const IGNORED_ENDINGS: [&str; 12] =
    ["~", ".bak", ".cfg", ".md", ".orig", ".pyc", ".pyo", ".retry", ".rpm", ".rst", ".swp", ".txt"];
const IGNORED_NAMES: [&str; 3] = ["group_vars", "host_vars", "vars_plugins"];

/// What ansible-core has made of the sources.
#[derive(Deserialize)]
struct Listing {
    hosts: Vec<(String, Vars, PathBuf)>,
    groups: indexmap::IndexMap<String, ListedGroup>,
}

#[derive(Deserialize)]
struct ListedGroup {
    hosts: Vec<String>,
    children: Vec<String>,
    vars: Vars,
    priority: i64,
}

impl Inventory {
    /// [`Inventory::read`] from the disk.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, SourceError> {
        Self::read(&Disk::default(), &[path.as_ref().to_owned()])
    }

    /// Reads files and folders of files, with the `group_vars` and `host_vars` there. A path that does not exist
    /// and has a comma, such as `web1,web2`, is a list of hosts.
    pub fn read(files: &dyn Files, sources: &[PathBuf]) -> Result<Self, SourceError> {
        let mut builder = Builder::default();
        for path in sources {
            match (files.kind(path), path.to_str()) {
                (None, Some(list)) if list.contains(',') => read_list(list, &mut builder),
                _ => read_tree(files, path, 0, &mut builder),
            }?;
        }
        let placed = |error: SourceError| sources.iter().fold(error, |error, path| error.in_file(path));
        builder.finish().map_err(placed)?.with_vars_folders(files, sources)
    }

    /// From the listing that the helper makes of `sources`.
    pub fn from_listing(
        files: &dyn Files,
        sources: &[PathBuf],
        listing: serde_json::Value,
    ) -> Result<Self, SourceError> {
        let Listing { hosts, groups } = serde_json::from_value(listing)
            .map_err(|_| SourceError::new("the inventory's listing is garbled"))?;
        let (mut builder, mut positions) = (Builder::default(), BTreeMap::new());
        for name in groups.keys() {
            positions.insert(name, builder.group(name).map_err(SourceError::new)?);
        }
        let inventory = &mut builder.inventory;
        for (name, vars, source) in hosts {
            inventory.hosts.insert(name, super::Host { vars: vec![inventory.host_vars.len()], lineage: 0 });
            inventory.host_vars.push(vars);
            inventory.sources.pop_if(|(_, last)| *last == source);
            inventory.sources.push((inventory.hosts.len(), source));
        }
        for (name, listed) in &groups {
            let group = &mut inventory.groups[positions[name]];
            group.hosts.extend(listed.hosts.iter().filter_map(|host| inventory.hosts.get_index_of(host)));
            group.children.extend(listed.children.iter().filter_map(|child| positions.get(child)));
            (group.vars, group.priority) = (listed.vars.clone(), Some(listed.priority));
        }
        builder.finish()?.with_vars_folders(files, sources)
    }

    /// Reads INI or YAML that has no file, and so no folders of variables.
    pub fn parse(text: &str) -> Result<Self, SourceError> {
        let (mut builder, text) = (Builder::default(), crate::decode(text.as_bytes())?);
        if is_yaml(&text) {
            yaml::read(&crate::yaml::parse_leniently(&text)?.faultless()?, &mut builder)
        } else {
            ini::read(&text, &mut builder)
        }?;
        builder.finish()
    }

    fn with_vars_folders(mut self, files: &dyn Files, sources: &[PathBuf]) -> Result<Self, SourceError> {
        for path in sources {
            let folder = files
                .kind(path)
                .and_then(|kind| if kind == FileKind::Folder { Some(path.as_path()) } else { path.parent() });
            folder.map_or(Ok(()), |folder| self.read_vars_folders(files, folder, false))?;
        }
        Ok(self)
    }
}

fn read_tree(files: &dyn Files, path: &Path, depth: usize, builder: &mut Builder) -> Result<(), SourceError> {
    if files.kind(path) != Some(FileKind::Folder) {
        read_file(files, path, builder).map_err(|error| error.in_file(path))?;
        builder.inventory.sources.push((builder.inventory.hosts.len(), path.to_owned()));
        return Ok(());
    }
    check_depth(path, depth)?;
    let is_ignored = |name: &str| {
        name.starts_with('.')
            || IGNORED_NAMES.contains(&name)
            || IGNORED_ENDINGS.iter().any(|ending| name.ends_with(ending))
    };
    let names = files.list(path)?.into_iter().filter(|name| !is_ignored(name));
    names.into_iter().try_for_each(|name| read_tree(files, &path.join(name), depth + 1, builder))
}

fn read_list(list: &str, builder: &mut Builder) -> Result<(), SourceError> {
    let mut hosts = list.split(',').map(str::trim).filter(|host| !host.is_empty());
    hosts.try_for_each(|host| builder.add_hosts(UNGROUPED, host, Vars::new())).map_err(SourceError::new)?;
    builder.inventory.sources.push((builder.inventory.hosts.len(), PathBuf::new()));
    Ok(())
}

fn read_file(files: &dyn Files, path: &Path, builder: &mut Builder) -> Result<(), SourceError> {
    let extension = path.extension().and_then(|extension| extension.to_str());
    if matches!(extension, Some("yml" | "yaml" | "json")) {
        return yaml::read(&files.yaml(path)?, builder);
    }
    let text = files.text(path)?;
    refuse_vault(text.as_bytes())?;
    match extension {
        _ if text.starts_with("#!") || extension == Some("toml") => Err(needs_a_plugin()),
        Some("ini") => ini::read(&text, builder),
        _ if is_yaml(&text) => yaml::read(&files.yaml(path)?, builder),
        _ => ini::read(&text, builder),
    }
}

/// Goes by the first word, so that a mistake further down is explained in the terms of the right format.
fn is_yaml(text: &str) -> bool {
    let mut words = text.lines().filter_map(|line| line.split_whitespace().next());
    let first = words.find(|word| !word.starts_with(['#', ';'])).unwrap_or_default();
    first == "---" || first == "-" || first.starts_with('{') || first.ends_with(':')
}
