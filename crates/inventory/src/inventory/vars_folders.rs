//! The `group_vars` and `host_vars` folders beside an inventory or a playbook.

use std::collections::BTreeMap;
use std::path::Path;

use drover_model::Node;
use serde::{Deserialize, Serialize};

use super::{Inventory, Vars};
use crate::{FileKind, Files, MAX_FOLDER_DEPTH, SourceError, refuse_vault, yaml};

/// Of several entries for one name, only the first by this order is read.
const EXTENSIONS: [&str; 4] = ["", ".yml", ".yaml", ".json"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct VarsFolders {
    pub(super) groups: BTreeMap<String, Vars>,
    pub(super) hosts: BTreeMap<String, Vars>,
}

impl Inventory {
    /// Reads `group_vars` and `host_vars` in `folder`. Each outranks its like from an earlier call, as a
    /// playbook's outrank its inventory's.
    pub fn read_vars_folders(&mut self, files: &dyn Files, folder: &Path) -> Result<(), SourceError> {
        let groups = read_named(files, &folder.join("group_vars"), |name| self.groups.contains_key(name))?;
        let hosts =
            read_named(files, &folder.join("host_vars"), |name| self.lists(name) || Node::is_shared(name))?;
        let found = VarsFolders { groups, hosts };
        let is_empty = found.groups.is_empty() && found.hosts.is_empty();
        if !is_empty && self.folders.last() != Some(&found) {
            self.folders.push(found);
        }
        Ok(())
    }
}

/// A YAML file of variables. An empty file has none.
pub fn read_vars(files: &dyn Files, path: &Path) -> Result<Vars, SourceError> {
    let text = files.text(path)?;
    let root = refuse_vault(text.as_bytes()).and_then(|()| yaml::parse(&text));
    root.and_then(|root| vars_of(&root)).map_err(|error| error.in_file(path))
}

pub(super) fn vars_of(node: &yaml::Node) -> Result<Vars, SourceError> {
    match node.to_json() {
        serde_json::Value::Object(vars) => Ok(vars),
        serde_json::Value::Null => Ok(Vars::new()),
        _ => Err(node.expected("a mapping of variables")),
    }
}

/// Lists the folder once, instead of asking for four files for each of many hosts.
fn read_named(
    files: &dyn Files,
    folder: &Path,
    is_known: impl Fn(&str) -> bool,
) -> Result<BTreeMap<String, Vars>, SourceError> {
    let mut found = BTreeMap::new();
    if files.kind(folder) != Some(FileKind::Folder) {
        return Ok(found);
    }
    let entries = files.list(folder)?;
    for extension in EXTENSIONS {
        for entry in &entries {
            let name = entry.strip_suffix(extension);
            if let Some(name) = name.filter(|&name| is_known(name) && !found.contains_key(name)) {
                found.insert(name.to_owned(), read_tree(files, &folder.join(entry), 0)?);
            }
        }
    }
    Ok(found)
}

/// A file, or all the files of a folder, of which a later one wins.
fn read_tree(files: &dyn Files, path: &Path, depth: usize) -> Result<Vars, SourceError> {
    if files.kind(path) != Some(FileKind::Folder) {
        return read_vars(files, path);
    }
    if depth == MAX_FOLDER_DEPTH {
        return Err(
            SourceError::new(format!("is nested more than {MAX_FOLDER_DEPTH} folders deep")).in_file(path)
        );
    }
    let mut vars = Vars::new();
    for name in files.list(path)? {
        let extension = name.rfind('.').map_or("", |dot| &name[dot..]);
        if EXTENSIONS.contains(&extension) && !name.starts_with('.') && !name.ends_with('~') {
            vars.extend(read_tree(files, &path.join(name), depth + 1)?);
        }
    }
    Ok(vars)
}
