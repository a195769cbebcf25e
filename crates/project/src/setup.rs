//! The settings, secrets and ansible-core that a playbook runs with.

use std::collections::BTreeMap;
use std::path::PathBuf;

use drover_helper::About;
use drover_model::Secret;

use crate::configuration::Configuration;
use crate::names::short_name;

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
    pub is_check: bool,
    pub shows_diffs: bool,
    pub verbosity: u32,
    /// Results are made up, so they are not held to `until` and `failed_when`.
    pub simulated: bool,
    /// Whether it is stored under a key.
    pub keeps_secrets: bool,
    /// The ansible-core that it was accepted with.
    pub ansible: Option<About>,
}

impl Setup {
    pub fn caches_facts(&self) -> bool {
        self.configuration.text("CACHE_PLUGIN").is_some_and(|plugin| short_name(plugin) != "memory")
    }
}
