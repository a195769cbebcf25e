//! Reads a playbook's inventory: by itself where it can, and otherwise through ansible-core's plugins.

use std::path::{Path, PathBuf};

use drover_helper::Question;
use drover_inventory::{FileKind, Files, HashBehaviour, Inventory, SourceError, SourceErrorKind};

use crate::Setup;
use crate::project::Project;

/// Each changes which files are read, or how.
const SETTINGS_FOR_PLUGINS: [&str; 4] =
    ["INVENTORY_ENABLED", "INVENTORY_IGNORE", "INVENTORY_IGNORE_REGEX", "TRANSFORM_INVALID_GROUP_CHARS"];
const A_PLUGIN: &str = "an inventory script or plugin";

pub fn read(project: &Project, setup: &Setup) -> Result<Inventory, SourceError> {
    read_sources(project, setup, &setup.inventories)
}

pub fn read_sources(project: &Project, setup: &Setup, sources: &[PathBuf]) -> Result<Inventory, SourceError> {
    let is_set = |name: &&str| {
        setup.configuration.text(name).is_some_and(|value| !matches!(value, "never" | "ignore"))
    };
    let own = Inventory::read(project, sources);
    let needs_plugins = own.as_ref().is_err_and(|error| error.kind == SourceErrorKind::NeedsAnsible);
    let is_unusual =
        SETTINGS_FOR_PLUGINS.iter().any(is_set) || setup.hash_behaviour() == HashBehaviour::Merge;
    match own {
        Err(error) if needs_plugins && project.helper.is_none() => {
            Err(SourceError { message: drover_helper::needs_ansible(A_PLUGIN), ..error })
        }
        _ if project.helper.is_none() => own,
        Err(error) if error.may_pass() => Err(error),
        _ if needs_plugins || is_unusual => through_plugins(project, sources),
        // With no line at fault, it may be a source that only a plugin knows.
        Err(error) if error.at.is_none() => through_plugins(project, sources).map_err(|_| error),
        _ => own,
    }
}

fn through_plugins(project: &Project, sources: &[PathBuf]) -> Result<Inventory, SourceError> {
    let named = |source: &PathBuf| {
        if project.kind(source).is_some() {
            project.absolute(source)
        } else {
            source.to_string_lossy().into_owned()
        }
    };
    let question = Question::Inventory { sources: sources.iter().map(named).collect() };
    let listing = project
        .ask(A_PLUGIN, &question)
        .map_err(|problem| SourceError::new(format!("in the inventory: {problem}")))?;
    Inventory::from_listing(project, sources, listing)
}

/// Reads the `group_vars` and `host_vars` beside a playbook.
pub fn read_beside(project: &Project, inventory: &mut Inventory, folder: &Path) -> Result<(), SourceError> {
    inventory.read_vars_folders(project, folder, true)
}

/// Adds what vars plugins give, if there are any beside the one that reads `group_vars` and `host_vars`.
pub fn add_plugins_variables(
    project: &Project,
    setup: &Setup,
    inventory: &mut Inventory,
    known: usize,
) -> Result<(), SourceError> {
    let folders = Vec::from_iter(inventory.vars_folders().skip(known).map(Path::to_owned));
    let has_own = |folder: &PathBuf| project.kind(&folder.join("vars_plugins")) == Some(FileKind::Folder);
    let is_further = |name: &String| !name.ends_with("host_group_vars");
    let enabled = setup.configuration.words("VARS_ENABLED");
    if !enabled.is_empty() && enabled.iter().all(is_further) {
        return Err(SourceError::new(
            "`vars_plugins_enabled` lacks `host_group_vars`, and drover always reads `group_vars` and `host_vars`",
        ));
    }
    let has_path =
        setup.configuration.paths("VARS_PLUGINS").iter().any(|folder| project.kind(folder).is_some());
    if !(has_path || project.plugin_folders().iter().any(has_own) || enabled.iter().any(is_further)) {
        return Ok(());
    }
    for folder in folders {
        let (groups, hosts) = (Vec::from_iter(inventory.groups()), Vec::from_iter(inventory.hosts()));
        let question = Question::PluginVariables { folder: project.absolute(&folder), groups, hosts };
        let found =
            project.ask("a vars plugin", &question).map_err(|fault| SourceError::new(fault.to_string()))?;
        inventory.add_folder_vars(&folder, found, setup.hash_behaviour());
    }
    Ok(())
}
