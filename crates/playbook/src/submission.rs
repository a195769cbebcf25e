//! A playbook with the files that it needs, as `playbook_deploy` carries it.

use std::path::{Path, PathBuf};

use drover_inventory::{Bundle, Disk, FileKind, Files, Inventory, MAX_FOLDER_DEPTH, SourceError, Vars};
use drover_model::Plan;
use serde::{Deserialize, Serialize};

use crate::{Hosts, NodeActions, Options, Problems, Selection, compile};

/// Where a bundle appears to lie, for `playbook_dir` and `role_path`. A command that uses them finds nothing there.
const BUNDLE_ROOT: &str = "/nonexistent";

/// The `args` of `playbook_deploy`. An unknown one, such as `dry_run`, is refused and not ignored.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    #[serde(default, skip_serializing, rename = "task_uuid")]
    _task_uuid: serde::de::IgnoredAny,
    playbook: PathBuf,
    files: Bundle,
    /// Without one, the daemon's own applies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    inventory: Option<PathBuf>,
    #[serde(default)]
    variables: Option<Vars>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    limit: Option<String>,
    #[serde(default)]
    tags: Option<Vec<String>>,
    #[serde(default)]
    skip_tags: Option<Vec<String>>,
}

impl Submission {
    /// Checks the playbook on the disk, and packs the files that this reads.
    pub fn pack(
        playbook: &Path,
        inventory: Option<&Path>,
        selection: Selection,
        actions: NodeActions,
    ) -> Result<Self, Problems> {
        let disk = Disk::recording();
        let hosts = inventory.map_or(Hosts::Unknown, Hosts::Read);
        let root = std::env::current_dir().unwrap_or_default();
        compile(&disk, playbook, hosts, &selection, &Options { root, actions, ..Options::default() })?;
        if inventory.is_none() {
            let folder = playbook.parent().unwrap_or(playbook);
            ["group_vars", "host_vars"]
                .into_iter()
                .try_for_each(|name| read_all(&disk, &folder.join(name), 0))?;
        }
        // An inventory that is no file is a list of hosts.
        let inventory_file = inventory.filter(|path| disk.kind(path).is_some());
        let (files, entrances) =
            disk.into_bundle(&Vec::from_iter([playbook].into_iter().chain(inventory_file)))?;
        let mut entrances = entrances.into_iter();
        Ok(Self {
            _task_uuid: serde::de::IgnoredAny,
            playbook: entrances.next().unwrap_or_default(),
            files,
            inventory: entrances.next().or(inventory.map(Path::to_owned)),
            variables: Some(selection.variables),
            limit: selection.limit,
            tags: Some(selection.tags),
            skip_tags: Some(selection.skip_tags),
        })
    }

    /// The error quotes no value, since that may be a file's content or a secret.
    pub fn parse(args: &str) -> Result<Self, SourceError> {
        serde_json::from_str(args).map_err(|error| {
            let message = error.to_string();
            let quoted =
                message.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected "));
            let message = quoted.map_or(message.clone(), |(_, expected)| format!("expected {expected}"));
            SourceError::new(format!("in the args of playbook_deploy: {message}"))
        })
    }

    /// `own_inventory` is asked only if the bundle has none.
    pub fn compile(
        self,
        own_inventory: impl FnOnce() -> Result<Inventory, SourceError>,
        options: Options,
    ) -> Result<Plan, Problems> {
        let hosts = match &self.inventory {
            Some(path) => Hosts::Read(path),
            None => Hosts::Given(Box::new(own_inventory()?)),
        };
        let selection = Selection {
            variables: self.variables.unwrap_or_default(),
            limit: self.limit,
            tags: self.tags.unwrap_or_default(),
            skip_tags: self.skip_tags.unwrap_or_default(),
        };
        let options = Options { root: BUNDLE_ROOT.into(), ..options };
        compile(&Rooted(&self.files), &self.playbook, hosts, &selection, &options)
    }
}

fn read_all(disk: &Disk, path: &Path, depth: usize) -> Result<(), SourceError> {
    match disk.kind(path) {
        Some(FileKind::File) => disk.read(path).map(drop),
        Some(FileKind::Folder) if depth < MAX_FOLDER_DEPTH => {
            let names = disk.list(path)?.into_iter().filter(|name| !name.starts_with('.'));
            names.into_iter().try_for_each(|name| read_all(disk, &path.join(name), depth + 1))
        }
        _ => Ok(()),
    }
}

/// A bundle that also answers to paths under [`BUNDLE_ROOT`]. It refuses any other absolute path by itself.
struct Rooted<'a>(&'a Bundle);

fn inside(path: &Path) -> &Path {
    path.strip_prefix(BUNDLE_ROOT).unwrap_or(path)
}

impl Files for Rooted<'_> {
    fn kind(&self, path: &Path) -> Option<FileKind> {
        self.0.kind(inside(path))
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, SourceError> {
        self.0.read(inside(path))
    }

    fn list(&self, folder: &Path) -> Result<Vec<String>, SourceError> {
        self.0.list(inside(folder))
    }
}
