//! Finds out whether any callback plugin is going to follow the run. Only then are all results kept whole.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_inventory::{Files, SourceError};

use crate::Compiler;

const SETTING: &str = "CALLBACK_PLUGINS";
const USUAL_FOLDERS: [&str; 2] = ["~/.ansible/plugins/callback", "/usr/share/ansible/plugins/callback"];

impl Compiler {
    /// Leaves in `callback_plugins` the folders that have any, with those of playbooks and roles.
    pub(super) fn find_callbacks(&mut self) {
        let project = self.project();
        let mut folders = self.world.setup.configuration.paths(SETTING);
        if folders.is_empty() {
            folders.extend(USUAL_FOLDERS.map(|folder| project.relative(Path::new(folder))));
        }
        folders.extend(project.plugin_folders().iter().map(|folder| folder.join("callback_plugins")));
        let plugins = |folder: &PathBuf| {
            let names = project.kind(folder).and_then(|_| project.list(folder).ok()).unwrap_or_default();
            let names = names.into_iter().filter(|name| name.ends_with(".py") && name != "__init__.py");
            Vec::from_iter(names.map(|name| folder.join(name)))
        };
        folders.retain(|folder| !plugins(folder).is_empty());
        let found = folders.iter().map(|folder| folder.to_string_lossy().into_owned()).collect();
        Arc::make_mut(&mut self.world_mut().setup).configuration.0.insert(SETTING.to_owned(), found);
        if !self.has_ansible() {
            let settings = self.world.setup.configuration.for_callbacks().filter(|name| *name != SETTING);
            let settings = settings.map(|name| format!("`{}`", name.to_lowercase()));
            let files = folders.iter().flat_map(plugins).map(|file| file.display().to_string());
            let warning = |what| SourceError::new(format!("{what} has no effect without ansible-core"));
            self.warnings.extend(settings.chain(files).map(warning));
        }
    }
}
