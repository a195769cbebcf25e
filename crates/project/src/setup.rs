//! The settings, secrets and ansible-core that a playbook runs with.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_helper::About;
use drover_inventory::HashBehaviour;
use drover_model::{Access, Node, Secret};

use crate::configuration::Configuration;
use crate::names::short_name;
use crate::releases::Change;

/// How the playbook was asked to run.
#[derive(Clone, Default)]
pub struct Setup {
    pub configuration: Configuration,
    /// For the helper: the `ANSIBLE_*` variables, and the passwords of Vault.
    pub environment: BTreeMap<String, String>,
    pub vault: Vec<Secret>,
    pub ssh_password: Option<Secret>,
    pub become_password: Option<Secret>,
    pub inventories: Vec<PathBuf>,
    pub limit: Option<String>,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    /// The arguments of `-e` as they were typed, for callbacks. A submission has only their variables.
    pub extra_vars: Vec<String>,
    pub is_check: bool,
    pub shows_diffs: bool,
    pub verbosity: u32,
    /// Results are made up, so they are not held to `until` and `failed_when`.
    pub simulated: bool,
    /// Whether it is stored under a key.
    pub keeps_secrets: bool,
    /// The ansible-core that it was accepted with.
    pub ansible: Option<About>,
    pub access: Option<Arc<Access>>,
    /// Those that a project's `hosts` matched when it was planned.
    pub allowed_hosts: Option<BTreeSet<String>>,
}

impl Setup {
    /// drover's own machine is always allowed, unless `is_listed` makes that name a host like any other.
    pub fn check_is_allowed(&self, host: &str, is_listed: bool) -> Result<(), String> {
        let is_own_machine = Node::is_shared(host) && !is_listed;
        match self.allowed_hosts.as_ref().is_none_or(|allowed| is_own_machine || allowed.contains(host)) {
            true => Ok(()),
            false => {
                Err(format!("{host} is not among the hosts that the daemon's settings give this project"))
            }
        }
    }

    pub fn hash_behaviour(&self) -> HashBehaviour {
        match self.configuration.text("HASH_BEHAVIOUR") {
            Some("merge") => HashBehaviour::Merge,
            _ => HashBehaviour::Replace,
        }
    }

    /// The folders whose `group_vars` and `host_vars` a task has, by `playbook_vars_root`. The first ranks highest.
    pub fn vars_roots<'p>(
        &self,
        of_play: Option<&'p Path>,
        of_task: &'p [PathBuf],
    ) -> impl Iterator<Item = &'p Path> + Clone + use<'p> {
        let (of_play, of_task) = match (self.configuration.text("PLAYBOOK_VARS_ROOT"), of_task) {
            (Some("all"), [_, ..]) => (None, of_task),
            (Some("bottom"), [nearest, ..]) => (None, std::slice::from_ref(nearest)),
            _ => (of_play, &[][..]),
        };
        of_play.into_iter().chain(of_task.iter().rev().map(PathBuf::as_path))
    }

    /// Whether a play goes on if none of these names, as they are written in `vars_files`, is a file. One outside the
    /// project may be there for the user, and not for this account or this machine.
    pub fn excuses_vars_file(&self, names: &[String]) -> bool {
        self.has(Change::OptionalVarsFiles) && names.iter().all(|name| !name.starts_with(['/', '~']))
    }

    /// Whether `--tags` and `--skip-tags` let what has these tags run.
    pub fn selects(&self, tags: &[String]) -> bool {
        let (only, skip) = (&self.tags[..], &self.skip_tags[..]);
        let lists = |list: &[String], wanted: &str| list.iter().any(|tag| tag == wanted);
        let is_named = |list: &[String]| {
            list.iter().any(|tag| lists(tags, tag)) || tags.is_empty() && lists(list, "untagged")
        };
        let is_tagged_for = |list| !tags.is_empty() && lists(list, "tagged");
        let is_wanted = lists(tags, "always")
            || is_named(only)
            || !lists(tags, "never") && (only.is_empty() || lists(only, "all") || is_tagged_for(only));
        let is_skipped = match lists(skip, "all") {
            true => !lists(tags, "always") || lists(skip, "always"),
            false => is_named(skip) || is_tagged_for(skip),
        };
        is_wanted && !is_skipped
    }

    /// Whether callback plugins follow the run. They need every task's whole result.
    pub fn has_callbacks(&self) -> bool {
        self.ansible.is_some() && !self.simulated && self.configuration.for_callbacks().next().is_some()
    }

    pub fn caches_facts(&self) -> bool {
        self.configuration.text("CACHE_PLUGIN").is_some_and(|plugin| short_name(plugin) != "memory")
    }
}
