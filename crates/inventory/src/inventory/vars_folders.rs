//! The `group_vars` and `host_vars` folders beside an inventory or a playbook.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use drover_model::Node;

use super::{Inventory, Vars};
use crate::files::check_depth;
use crate::{FileKind, Files, SourceError, SourceErrorKind, yaml};

/// Of several entries for one name, only the first by this order is read.
const EXTENSIONS: [&str; 4] = ["", ".yml", ".yaml", ".json"];

#[derive(Clone, Default, PartialEq)]
pub(super) struct VarsFolders {
    pub(super) path: PathBuf,
    /// It applies only to the plays of the playbooks there.
    pub(super) is_playbooks: bool,
    pub(super) groups: BTreeMap<String, Vars>,
    pub(super) hosts: BTreeMap<String, Vars>,
    /// What is wrong with those that no password opens, or whose group or host the inventory does not have yet.
    pub(super) unreadable: BTreeMap<String, String>,
}

impl Inventory {
    /// Reads `group_vars` and `host_vars` in `folder`. Each outranks its like from an earlier call, as a
    /// playbook's outrank its inventory's.
    pub fn read_vars_folders(
        &mut self,
        files: &dyn Files,
        folder: &Path,
        is_playbooks: bool,
    ) -> Result<(), SourceError> {
        let is_on_top =
            self.folders.iter().rfind(|known| !known.is_playbooks).is_some_and(|top| top.path == folder);
        if is_on_top || self.folders.iter().any(|known| known.path == folder && known.is_playbooks) {
            return Ok(());
        }
        let mut found = VarsFolders { path: folder.to_owned(), is_playbooks, ..VarsFolders::default() };
        let groups = named(files, &folder.join("group_vars"), |name| self.groups.contains_key(name))?;
        let hosts =
            named(files, &folder.join("host_vars"), |name| self.lists(name) || Node::is_shared(name))?;
        for (paths, known) in [(groups, &mut found.groups), (hosts, &mut found.hosts)] {
            for (name, path) in paths {
                match read_tree(files, &path, 0) {
                    // As in Ansible, that counts only for a run that needs one of these hosts.
                    Err(error) if error.kind == SourceErrorKind::NoPassword => {
                        found.unreadable.insert(name, error.to_string());
                    }
                    read => _ = known.insert(name, read?),
                }
            }
        }
        self.folders.push(found);
        Ok(())
    }

    /// Also reads those of the groups and hosts that a task may add.
    pub fn read_spare_vars(&mut self, files: &dyn Files) -> Result<(), SourceError> {
        for VarsFolders { path, groups, hosts, unreadable, .. } in &mut self.folders {
            for (part, known) in [("group_vars", groups), ("host_vars", hosts)] {
                let is_new = |name: &str| {
                    !known.contains_key(name) && !EXTENSIONS[1..].iter().any(|ending| name.ends_with(ending))
                };
                for (name, path) in named(files, &path.join(part), is_new)? {
                    match read_tree(files, &path, 0) {
                        Ok(vars) => _ = known.insert(name, vars),
                        Err(error) => _ = unreadable.insert(name, error.to_string()),
                    }
                }
            }
        }
        Ok(())
    }

    /// What plugins give for a folder's groups and hosts, which outranks what was read from there.
    pub fn add_folder_vars(
        &mut self,
        folder: &Path,
        (groups, hosts): (BTreeMap<String, Vars>, BTreeMap<String, Vars>),
        behaviour: crate::HashBehaviour,
    ) {
        let Some(known) = self.folders.iter_mut().rfind(|known| known.path == folder) else { return };
        for (known, more) in [(&mut known.groups, groups), (&mut known.hosts, hosts)] {
            more.into_iter().for_each(|(name, vars)| behaviour.combine(known.entry(name).or_default(), vars));
        }
    }

    /// Why some of the host's variables could not be read.
    pub fn unreadable(&self, host: &str) -> Option<&str> {
        let mut damaged = self.folders.iter().filter(|folders| !folders.unreadable.is_empty());
        damaged.find_map(|folders| {
            let mut names = self.lineage(host).map(|(group, _)| group).chain(["all", host]);
            names.find_map(|name| folders.unreadable.get(name)).map(String::as_str)
        })
    }

    /// Where `group_vars` and `host_vars` were looked for.
    pub fn vars_folders(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().map(|folders| folders.path.as_path())
    }
}

/// A YAML file of variables. An empty file has none.
pub fn read_vars(files: &dyn Files, path: &Path) -> Result<Vars, SourceError> {
    vars_of(&files.yaml(path)?).map_err(|error| error.in_file(path))
}

/// A file of a play's `vars_files`, which may also be a list of mappings.
pub fn read_play_vars(files: &dyn Files, path: &Path) -> Result<Vars, SourceError> {
    let mappings: Result<Vec<_>, _> = files.yaml(path)?.one_or_more().iter().map(vars_of).collect();
    let mut vars = Vars::new();
    for mapping in mappings.map_err(|error| error.in_file(path))? {
        files.hash_behaviour().combine(&mut vars, mapping);
    }
    Ok(vars)
}

pub(super) fn vars_of(node: &yaml::Node) -> Result<Vars, SourceError> {
    let entries = node.entries("a mapping of variables")?;
    Ok(entries.iter().map(|entry| (entry.key.to_string(), entry.value.to_variable())).collect())
}

/// Lists the folder once, instead of asking for four files for each of many hosts.
fn named(
    files: &dyn Files,
    folder: &Path,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<BTreeMap<String, PathBuf>, SourceError> {
    let mut found = BTreeMap::new();
    if files.kind(folder) != Some(FileKind::Folder) {
        return Ok(found);
    }
    let entries = files.list(folder)?;
    for extension in EXTENSIONS {
        for entry in &entries {
            if let Some(name) = entry.strip_suffix(extension).filter(|&name| is_wanted(name)) {
                found.entry(name.to_owned()).or_insert_with(|| folder.join(entry));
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
    check_depth(path, depth)?;
    let mut vars = Vars::new();
    for name in files.list(path)? {
        let extension = name.rfind('.').map_or("", |dot| &name[dot..]);
        if EXTENSIONS.contains(&extension) && !name.starts_with('.') && !name.ends_with('~') {
            files.hash_behaviour().combine(&mut vars, read_tree(files, &path.join(name), depth + 1)?);
        }
    }
    Ok(vars)
}
