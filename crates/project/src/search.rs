//! Finds the files that plays and tasks name.

use std::path::{Path, PathBuf};

use crate::project::Project;

/// Where Ansible looks for a file of this kind.
pub fn places_for(folders: &[PathBuf], kind: &str, name: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let both = |folder: &PathBuf| [within(&folder.join(kind), name), within(folder, name)];
    Vec::from_iter(folders.iter().flat_map(both)).into_iter()
}

/// A name that begins with `~` is in no folder. [`Project::relative`] knows whose home that is.
pub fn within(folder: &Path, name: &str) -> PathBuf {
    if Path::new(name).starts_with("~") { name.into() } else { folder.join(name) }
}

/// The files that name what `ansible-galaxy` is to install.
pub const REQUIREMENTS: [&str; 3] =
    ["requirements.yml", "roles/requirements.yml", "collections/requirements.yml"];

/// The end of a message about a role or a collection that is missing. `first` is the likeliest of the files.
pub fn hint_at_requirements(project: &Project, first: &str) -> String {
    let file = project.first_file([first, REQUIREMENTS[0]].map(PathBuf::from));
    file.map(|file| format!("; `ansible-galaxy install -r {}` may install it", file.display()))
        .unwrap_or_default()
}

pub fn find_vars_file(project: &Project, folder: &Path, names: &[String]) -> Option<PathBuf> {
    project.first_file(names.iter().flat_map(|name| places_for(&[folder.to_owned()], "vars", name)))
}
