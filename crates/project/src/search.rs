//! Finds the files that plays and tasks name.

use std::path::{Path, PathBuf};

use crate::project::{Project, expand_home};

/// Where Ansible looks for a file of this kind.
pub fn places_for(folders: &[PathBuf], kind: &str, name: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let name = expand_home(Path::new(name));
    Vec::from_iter(folders.iter().flat_map(|folder| [folder.join(kind).join(&name), folder.join(&name)]))
        .into_iter()
}

pub fn find_vars_file(project: &Project, folder: &Path, names: &[String]) -> Option<PathBuf> {
    project.first_file(names.iter().flat_map(|name| places_for(&[folder.to_owned()], "vars", name)))
}
