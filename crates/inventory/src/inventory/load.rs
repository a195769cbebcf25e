//! Finds an inventory's files, and the reader for each.

use std::path::Path;

use super::builder::Builder;
use super::{Inventory, UNGROUPED, Vars, ini, yaml};
use crate::{Disk, FileKind, Files, SourceError};

/// What a folder of inventories may hold besides them.
const IGNORED_ENDINGS: [&str; 10] =
    ["~", ".bak", ".cfg", ".md", ".orig", ".pyc", ".retry", ".rst", ".swp", ".txt"];

impl Inventory {
    /// [`Inventory::read`] from the disk.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, SourceError> {
        Self::read(&Disk::default(), path.as_ref())
    }

    /// Reads a file or a folder of files, with the `group_vars` and `host_vars` there. A path that does not exist
    /// and has a comma, such as `web1,web2`, is a list of hosts.
    pub fn read(files: &dyn Files, path: &Path) -> Result<Self, SourceError> {
        let mut builder = Builder::default();
        let folder = match (files.kind(path), path.to_str()) {
            (Some(FileKind::Folder), _) => read_folder(files, path, &mut builder).map(|()| Some(path)),
            (None, Some(list)) if list.contains(',') => read_list(list, &mut builder).map(|()| None),
            _ => read_file(files, path, &mut builder).map(|()| path.parent()),
        }?;
        let mut inventory = builder.finish().map_err(|error| error.in_file(path))?;
        folder.map_or(Ok(()), |folder| inventory.read_vars_folders(files, folder))?;
        Ok(inventory)
    }

    /// Reads INI or YAML that has no file, and so no folders of variables.
    pub fn parse(text: &str) -> Result<Self, SourceError> {
        let mut builder = Builder::default();
        read_text(&crate::decode(text.as_bytes())?, &mut builder)?;
        builder.finish()
    }
}

fn read_folder(files: &dyn Files, folder: &Path, builder: &mut Builder) -> Result<(), SourceError> {
    for name in files.list(folder)? {
        let is_ignored = name.starts_with('.') || IGNORED_ENDINGS.iter().any(|ending| name.ends_with(ending));
        let path = folder.join(name);
        if !is_ignored && files.kind(&path) == Some(FileKind::File) {
            read_file(files, &path, builder)?;
        }
    }
    Ok(())
}

fn read_list(list: &str, builder: &mut Builder) -> Result<(), SourceError> {
    let mut hosts = list.split(',').map(str::trim).filter(|host| !host.is_empty());
    hosts.try_for_each(|host| builder.add_hosts(UNGROUPED, host, Vars::new())).map_err(SourceError::new)
}

fn read_file(files: &dyn Files, path: &Path, builder: &mut Builder) -> Result<(), SourceError> {
    let text = files.text(path)?;
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("yml" | "yaml" | "json") => yaml::read(&text, builder),
        Some("ini") => ini::read(&text, builder),
        _ => read_text(&text, builder),
    }
    .map_err(|error| error.in_file(path))
}

/// Goes by the first word, so that a mistake further down is explained in the terms of the right format.
fn read_text(text: &str, builder: &mut Builder) -> Result<(), SourceError> {
    if text.starts_with("#!") {
        return Err(SourceError::new("inventory scripts are not supported; list the hosts in a file"));
    }
    let mut words = text.lines().filter_map(|line| line.split_whitespace().next());
    let first = words.find(|word| !word.starts_with(['#', ';'])).unwrap_or_default();
    if first == "---" || first == "-" || first.starts_with('{') || first.ends_with(':') {
        yaml::read(text, builder)
    } else {
        ini::read(text, builder)
    }
}
