//! A playbook's files and plugins, as one deployment uses them.

mod cache;
mod confined;
mod files;
mod gather;
mod ignores;
mod overrides;
mod snapshot;
mod tenancy;
mod warnings;

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use drover_access::{Account, Credentials, KeyFiles, Rights};
use drover_helper::{Ansible, Greeting, Helper, Question, VariableSource};
use drover_inventory::{Bundle, Disk, Files, HashBehaviour, SourceError};
use drover_jinja::{self as jinja, Jinja};
use drover_model::{Access, Blob, DeploymentId, Mask, Secret};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value as Json;

pub use self::cache::Cache;
use self::confined::ConfinedDisk;
pub use self::gather::{Wanted, gather};
use self::snapshot::Unpacked;
pub use self::tenancy::ProjectFolder;
use self::warnings::PluginWarnings;
use crate::{Configuration, Setup};

/// The actions that run on a node, which the executor defines.
pub type NodeActions = Vec<&'static drover_model::playbook::ActionSpec>;

/// Gives the content of a file in the store. It may block.
pub type StoredFiles<'a> = &'a dyn Fn(&Blob) -> Result<Vec<u8>, String>;

/// What a process has for running playbooks.
#[derive(Default)]
pub struct PlaybookRuntime {
    pub actions: NodeActions,
    pub ansible: Option<Arc<Ansible>>,
    /// Where snapshots are unpacked, unless they are another account's.
    pub projects: PathBuf,
    pub credentials: Arc<Credentials>,
    /// How much memory the results that one deployment keeps may take.
    pub max_kept_bytes: Option<usize>,
    /// The helper that has compiled a playbook in a folder, which is then warm for its run.
    spare: Mutex<Option<(PathBuf, Arc<Helper>)>>,
}

/// Where a playbook's files are.
#[derive(Clone)]
pub enum Home {
    /// Relative paths start from here.
    Folder(PathBuf),
    /// In the store, and while it runs in a folder of this name.
    Snapshot { name: String, files: Bundle },
    /// In the plan itself, and on no disk.
    Inline(Bundle),
}

pub struct Project {
    raw: Arc<dyn Files>,
    pub root: PathBuf,
    /// Reading its files takes no time.
    pub is_inline: bool,
    pub actions: NodeActions,
    pub max_kept_bytes: Option<usize>,
    pub helper: Option<Arc<Helper>>,
    pub jinja: Jinja,
    pub hash_behaviour: HashBehaviour,
    pub plugin_warnings: PluginWarnings,
    pub rights: Rights,
    /// For the plugins that log in by themselves.
    pub key_files: Option<Arc<KeyFiles>>,
    /// A daemon has the password, so a file that none opens here counts as empty.
    pub leaves_vault_to_a_daemon: bool,
    vault: Vec<Secret>,
    secrets: Mutex<Arc<Vec<Secret>>>,
    /// The folders of playbooks and roles that have plugins of their own.
    plugin_folders: Mutex<Vec<PathBuf>>,
    overrides: Mutex<std::collections::HashSet<String>>,
    /// What has been read, and what is wrong there but does no harm.
    pub read_log: Mutex<files::ReadLog>,
    unpacked: Option<Unpacked>,
}

impl PlaybookRuntime {
    pub fn new(actions: NodeActions, ansible: Option<Arc<Ansible>>, projects: PathBuf) -> Self {
        Self { actions, ansible, projects, ..Self::default() }
    }

    pub fn projects_of(&self, account: &Account) -> PathBuf {
        let in_home = account.name().and(account.folder());
        in_home.map_or_else(|| self.projects.clone(), |folder| folder.join("projects"))
    }

    /// It blocks.
    fn rights(&self, access: Option<&Access>) -> Result<Rights, SourceError> {
        let Some(access) = access else { return Ok(Rights::default()) };
        let rights = self.credentials.rights(access).map_err(|error| {
            SourceError::new(error.to_string()).of_kind(drover_inventory::SourceErrorKind::NoAccess)
        })?;
        match rights.values.environment.keys().find(|name| Configuration::is_variable(name)) {
            Some(name) => {
                Err(SourceError::new(format!("a credential cannot set {name}; put it in ansible.cfg")))
            }
            None => Ok(rights),
        }
    }
}

impl Project {
    /// It has no helper yet. Without a `tenant` it is only for planning.
    pub fn open(
        home: &Home,
        tenant: Option<DeploymentId>,
        (vault, access): (&[Secret], Option<&Access>),
        runtime: &PlaybookRuntime,
        stored: StoredFiles<'_>,
    ) -> Result<Self, SourceError> {
        let rights = runtime.rights(access)?;
        let (account, vault) = (rights.account.clone(), [vault, &rights.values.vault_passwords].concat());
        let (root, unpacked) = match home {
            Home::Folder(root) => (root.clone(), None),
            Home::Inline(files) => {
                return Ok(Self { vault, ..Self::in_memory(Arc::new(files.clone()), runtime) });
            }
            Home::Snapshot { name, files } => {
                let root = runtime.projects_of(&account).join(name);
                let failed = |error: std::io::Error| {
                    SourceError::new(format!("cannot unpack the project in {}: {error}", root.display()))
                        .shortage_if(snapshot::is_lack_of_room(&error))
                };
                let root = std::path::absolute(&root).map_err(failed)?;
                let unpacked = Unpacked::new(&root, &account, files, tenant, stored).map_err(failed)?;
                (root, Some(unpacked))
            }
        };
        let key_files =
            rights.key_files().map_err(|error| SourceError::new(format!("cannot write a key: {error}")))?;
        let on_disk = Self::in_memory(Arc::new(ConfinedDisk { disk: Disk::at(&root), account }), runtime);
        Ok(Self { root, is_inline: false, vault, rights, key_files, unpacked, ..on_disk })
    }

    /// The copy that was unpacked for planning stays for the run. If none follows, it goes with those of ended deployments.
    pub fn leave_unpacked(&self) {
        self.unpacked.iter().for_each(Unpacked::leave);
    }

    /// Its files are on no disk.
    pub fn in_memory(raw: Arc<dyn Files>, runtime: &PlaybookRuntime) -> Self {
        Self {
            raw,
            root: PathBuf::from("/nonexistent"),
            is_inline: true,
            actions: runtime.actions.clone(),
            max_kept_bytes: runtime.max_kept_bytes,
            helper: None,
            jinja: Jinja::default(),
            hash_behaviour: HashBehaviour::Replace,
            plugin_warnings: PluginWarnings::default(),
            rights: Rights::default(),
            key_files: None,
            leaves_vault_to_a_daemon: false,
            vault: Vec::new(),
            secrets: Mutex::default(),
            plugin_folders: Mutex::default(),
            overrides: Mutex::default(),
            read_log: Mutex::default(),
            unpacked: None,
        }
    }

    /// A helper for `compiling` is kept for the run that follows.
    pub fn start_helper(&mut self, setup: &Setup, runtime: &PlaybookRuntime, compiling: bool) {
        let Some(ansible) = runtime.ansible.as_ref().filter(|_| !self.is_inline) else { return };
        let usual = ["~/.ansible/plugins/filter", "/usr/share/ansible/plugins/filter"]
            .map(|path| self.relative(Path::new(path)));
        setup
            .configuration
            .paths("FILTER_PLUGINS")
            .iter()
            .chain(&usual)
            .for_each(|folder| self.note_overrides(folder));
        let mut spare = runtime.spare.lock();
        let warm =
            spare.take().filter(|(root, _)| !compiling && *root == self.root).map(|(_, helper)| helper);
        let helper = warm.unwrap_or_else(|| self.new_helper(ansible, setup));
        *spare = (compiling && self.unpacked.is_none()).then(|| (self.root.clone(), Arc::clone(&helper)));
        self.helper = Some(helper);
    }

    pub fn new_helper(&self, ansible: &Arc<Ansible>, setup: &Setup) -> Arc<Helper> {
        let greeting = Greeting {
            vault: self.vault.clone(),
            simulated: setup.simulated,
            check: setup.is_check,
            verbosity: setup.verbosity,
            snapshots: self.unpacked.as_ref().map(|_| folder_of(&self.root).to_string_lossy().into_owned()),
        };
        Helper::new(ansible, self.root.clone(), setup.environment.clone(), self.rights.clone(), greeting)
    }

    pub fn absolute(&self, path: &Path) -> String {
        tidy(&self.root.join(path)).to_string_lossy().into_owned()
    }

    /// The one spelling of a path, which is the same on every daemon if it leads into the project.
    pub fn relative(&self, path: &Path) -> PathBuf {
        let path = tidy(&expand_home(path, self.home()));
        path.strip_prefix(&self.root).map_or_else(|_| path.clone(), Path::to_owned)
    }

    /// Where the path's symbolic links lead. One that leads nowhere stays as it is.
    pub fn without_links(&self, path: PathBuf) -> PathBuf {
        let real = |path: &Path| self.rights.account.act(|| std::fs::canonicalize(self.absolute(path))).ok();
        match real(Path::new("")).zip(real(&path)) {
            Some((root, real)) => real.strip_prefix(root).unwrap_or(&real).to_owned(),
            None => path,
        }
    }

    pub fn plugin_folders(&self) -> Vec<PathBuf> {
        self.plugin_folders.lock().clone()
    }

    pub fn add_plugin_folders(&self, more: &[PathBuf]) {
        let mut known = self.plugin_folders.lock();
        let new = Vec::from_iter(more.iter().filter(|folder| !known.contains(folder)).cloned());
        for folder in &new {
            ["filter_plugins", "test_plugins"]
                .iter()
                .for_each(|kind| self.note_overrides(&folder.join(kind)));
        }
        known.extend(new);
    }

    /// Every question to the helper carries these.
    pub fn absolute_plugin_folders(&self) -> Vec<String> {
        self.plugin_folders.lock().iter().map(|folder| self.absolute(folder)).collect()
    }

    /// `what` says what needs it, in case there is none.
    pub fn helper_for(&self, what: &str) -> jinja::Result<&Arc<Helper>> {
        self.helper.as_ref().ok_or_else(|| drover_helper::needs_ansible(what).into())
    }

    /// For a question about no variables. It blocks.
    pub fn ask<T: DeserializeOwned>(&self, what: &str, question: &Question<'_>) -> jinja::Result<T> {
        Ok(self.helper_for(what)?.ask(question, &self.absolute_plugin_folders(), &mut &*self)?)
    }

    pub fn secrets(&self) -> Arc<Vec<Secret>> {
        Arc::clone(&self.secrets.lock())
    }

    /// Hides those, and the values of its credentials.
    pub fn mask(&self) -> Mask {
        self.rights.values.mask().and(&self.secrets())
    }

    pub fn note_secrets(&self, found: impl IntoIterator<Item = Secret>) {
        let mut found = BTreeSet::from_iter(found);
        let mut known = self.secrets.lock();
        if !found.is_empty() {
            known.iter().for_each(|secret| _ = found.remove(secret));
        }
        if !found.is_empty() {
            Arc::make_mut(&mut known).extend(found);
        }
    }
}

impl VariableSource for &Project {
    fn secret(&mut self, text: &str) {
        self.note_opened(text);
    }

    fn warning(&mut self, text: String) {
        self.plugin_warnings.add(text);
    }

    fn declared(&mut self, secrets: Vec<String>) {
        self.note_secrets(secrets.into_iter().map(Secret::declared));
    }

    fn secrets_in(&mut self, text: &str, _only_planned: bool) -> Vec<String> {
        secrets_in(&self.secrets(), text)
    }
}

/// Those that drover masks, and that the text has as they are or within JSON, in a fixed order.
pub fn secrets_in(secrets: &[Secret], text: &str) -> Vec<String> {
    let is_there = |secret: &&str| {
        let quoted = Json::from(*secret).to_string();
        let inner = &quoted[1..quoted.len() - 1];
        text.contains(secret)
            || inner != *secret && text.contains(inner)
            || !inner.is_ascii() && text.contains(&drover_jinja::python::in_ascii(inner))
    };
    let found = secrets.iter().filter_map(Secret::masked_text).map(str::trim).filter(is_there);
    BTreeSet::from_iter(found).into_iter().map(str::to_owned).collect()
}

/// One spelling for a path, so that a file is known again.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if tidied.file_name().is_some() => _ = tidied.pop(),
            other => tidied.push(other),
        }
    }
    tidied
}

pub fn expand_home(path: &Path, home: Option<PathBuf>) -> PathBuf {
    path.strip_prefix("~").ok().zip(home).map_or_else(|| path.to_owned(), |(rest, home)| home.join(rest))
}

pub fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}
