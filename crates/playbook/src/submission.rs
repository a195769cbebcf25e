//! A playbook with a snapshot of its project, as `playbook_deploy` carries it.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use drover_compile::{Compiled, Problems, compile};
use drover_inventory::{Bundle, SourceError};
use drover_model::Digest;
use drover_project::{
    Configuration, Home, Options, PlaybookRuntime, Selection, Wanted, folder_of, gather, tidy,
};
use serde::Serialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::Inputs;

/// Variables that name folders of the project.
const PATH_VARIABLES: [&str; 5] = ["_PATH", "_PATHS", "_LIBRARY", "_PLUGINS", "_MODULE_UTILS"];

/// The `args` of `playbook_deploy`.
#[derive(Serialize)]
pub struct Submission {
    #[serde(flatten)]
    selection: Selection,
    files: Bundle,
    /// What has stayed behind because git ignores it, or because it lies outside the project.
    #[serde(skip)]
    pub left_out: String,
}

impl Submission {
    /// Checks the playbook in the current folder, and packs its project with all else that it reads. `withheld` are
    /// files that stay behind, such as those of passwords.
    pub fn pack(
        selection: Selection,
        options: &Options<'_>,
        runtime: &PlaybookRuntime,
        withheld: &[PathBuf],
    ) -> Result<Self, Problems> {
        let here = std::env::current_dir()
            .map_err(|error| SourceError::new(format!("no current folder: {error}")))?;
        let options = Options { is_for_a_daemon: true, ..options.clone() };
        let Compiled { mut selection, paths, .. } =
            compile(Home::Folder(here.clone()), selection, &options, runtime, &|_| Err(String::new()))?;
        let absolute = |path: &Path| tidy(&here.join(path));
        let configuration = Configuration::read(
            &drover_inventory::Disk::default(),
            selection.configuration.as_deref(),
            &selection.environment,
        )?;
        // The project is the playbook's folder, or that of an ansible.cfg above it other than the user's own.
        let above = selection
            .configuration
            .as_deref()
            .filter(|file| file.ends_with("ansible.cfg"))
            .map(|file| absolute(folder_of(file)));
        let project = |playbook: &PathBuf| {
            above
                .clone()
                .filter(|above| absolute(playbook).starts_with(above))
                .unwrap_or_else(|| absolute(folder_of(playbook)))
        };
        let rollback_playbook = selection.rollback_playbook().map(Path::to_owned);
        let projects = selection.playbooks.iter().chain(&rollback_playbook).map(project);
        let wanted = Wanted {
            withheld: withheld.iter().map(|path| absolute(path)).collect(),
            ..wanted(projects.collect(), paths, &selection.inventories, &configuration, absolute)
        };
        let tops = wanted.tops();
        let holds_all = |root: &&Path| root.is_dir() && tops.iter().all(|path| path.starts_with(root));
        let root =
            tops.first().and_then(|first| first.ancestors().find(holds_all)).unwrap_or(&here).to_owned();
        let gathered = gather(&root, &wanted)?;

        // A path that leads into the snapshot must do so on the daemon too.
        let inside = |path: &Path| {
            let is_packed =
                |whole: &PathBuf| tops.iter().any(|top| whole.starts_with(top) || top.starts_with(whole));
            Some(absolute(path))
                .filter(is_packed)
                .and_then(|whole| Some(Path::new(".").join(whole.strip_prefix(&root).ok()?)))
                .unwrap_or_else(|| path.to_owned())
        };
        let entrances = selection
            .playbooks
            .iter_mut()
            .chain(&mut selection.inventories)
            .chain(selection.on_failure.as_mut().filter(|_| rollback_playbook.is_some()))
            .chain(&mut selection.configuration);
        entrances.filter(|path| path.exists()).for_each(|path| *path = tidy(&inside(path)));
        selection.environment.insert(
            "ANSIBLE_ROLES_PATH".to_owned(),
            std::env::join_paths(configuration.roles_path())
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
        );
        for (_, paths) in selection
            .environment
            .iter_mut()
            .filter(|(name, _)| PATH_VARIABLES.iter().any(|ending| name.ends_with(ending)))
        {
            *paths = Vec::from_iter(
                paths.split(':').map(|path| inside(Path::new(path)).to_string_lossy().into_owned()),
            )
            .join(":");
        }
        Ok(Self { selection, files: gathered.files, left_out: gathered.left_out })
    }

    pub fn digests(&mut self) -> BTreeSet<Digest> {
        self.files.blobs_mut().map(|blob| blob.digest).collect()
    }

    /// Leaves out the content of all other files, which the daemon has.
    pub fn carry_only(&mut self, missing: &HashSet<Digest>) {
        self.files
            .blobs_mut()
            .filter(|blob| !missing.contains(&blob.digest))
            .for_each(|blob| blob.content = None);
    }

    /// The error quotes no value, since that may be a file's content or a secret.
    pub fn parse(args: &str) -> Result<Self, SourceError> {
        let parse = || {
            let mut parts: BTreeMap<String, &RawValue> = serde_json::from_str(args)?;
            let files = serde_json::from_str(
                parts.remove("files").ok_or_else(|| serde::de::Error::missing_field("files"))?.get(),
            )?;
            parts.retain(|name, value| name != "task_uuid" && value.get() != "null");
            let parts =
                parts.into_iter().map(|(name, value)| Ok((name, serde_json::from_str::<Json>(value.get())?)));
            Ok(Self {
                selection: serde_json::from_value(parts.collect::<serde_json::Result<Json>>()?)?,
                files,
                left_out: String::new(),
            })
        };
        parse().map_err(|error: serde_json::Error| {
            let message = error.to_string();
            let quoted =
                message.strip_prefix("invalid type: ").and_then(|rest| rest.rsplit_once(", expected "));
            let message = quoted.map_or(message.clone(), |(_, expected)| format!("expected {expected}"));
            SourceError::new(format!("in the args of playbook_deploy: {message}"))
        })
    }

    /// The name of its first playbook.
    pub fn name(&self) -> Option<String> {
        Some(self.selection.playbooks.first()?.file_name()?.to_string_lossy().into_owned())
    }

    pub fn into_inputs(self) -> Result<Inputs, SourceError> {
        let Self { selection, files, .. } = self;
        if selection.job.is_some() {
            return Err(SourceError::new("only the daemon makes a job's deployment; use job_launch"));
        }
        let is_outside = |path: &&PathBuf| path.is_absolute() || tidy(path).starts_with("..");
        match selection
            .playbooks
            .iter()
            .chain(&selection.inventories)
            .chain(&selection.on_failure)
            .find(is_outside)
        {
            Some(path) => Err(SourceError::new("this path leads out of the bundle").in_file(path)),
            None => Ok(Inputs { home: Home::Snapshot { name: String::new(), files }, selection }),
        }
    }
}

/// `read` are the paths that planning has read. Of the places that the configuration names for collections and roles,
/// those outside the project are the daemon's to have, but for the roles that are used.
fn wanted(
    mut projects: BTreeSet<PathBuf>,
    read: BTreeSet<PathBuf>,
    inventories: &[PathBuf],
    configuration: &Configuration,
    absolute: impl Fn(&Path) -> PathBuf,
) -> Wanted {
    projects.retain(|project| project.exists());
    let existing =
        |paths: Vec<PathBuf>| paths.into_iter().map(|path| absolute(&path)).filter(|path| path.exists());
    let configured =
        |settings: &[&str]| existing(settings.iter().flat_map(|name| configuration.paths(name)).collect());
    let own = configured(&["ROLES_PATH", "COLLECTIONS_PATH", "VARS_PLUGINS"])
        .filter(|path| projects.iter().any(|project| path.starts_with(project)));
    let needed =
        existing(Vec::from_iter(read)).chain(configured(&["LIBRARY", "FILTER_PLUGINS"])).chain(own).collect();
    let with_variables = |source: &PathBuf| {
        [source.clone(), folder_of(source).join("group_vars"), folder_of(source).join("host_vars")]
    };
    let sources = inventories.iter().filter(|source| source.exists());
    let inventories = existing(sources.flat_map(with_variables).collect()).collect();
    Wanted { projects, needed, inventories, ..Wanted::default() }
}
