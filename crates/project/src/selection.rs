//! What the user asks for, besides the playbook's own text.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use drover_inventory::Vars;
use drover_model::Secret;
use serde::{Deserialize, Deserializer, Serialize};

/// With `files`, these are the `args` of `playbook_deploy`. An unknown one, such as `dry_run`, is refused.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Selection {
    #[serde(rename = "playbook", deserialize_with = "one_or_more")]
    pub playbooks: Vec<PathBuf>,
    /// Without any, the installation's own applies, or else that of the configuration.
    #[serde(rename = "inventory", deserialize_with = "one_or_more")]
    pub inventories: Vec<PathBuf>,
    /// The installation's own is meant, even if the configuration names one that differs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drover_inventory: bool,
    /// They outrank all others.
    pub variables: Vars,
    /// More of them, as `-e` takes them.
    #[serde(skip)]
    pub extra_vars: Vec<String>,
    /// A pattern that a host must match besides its play's.
    pub limit: Option<String>,
    pub tags: Vec<String>,
    pub skip_tags: Vec<String>,
    pub start_at_task: Option<String>,
    pub check: bool,
    pub diff: bool,
    pub flush_cache: bool,
    /// An `ansible.cfg`, and the `ANSIBLE_*` variables that outrank it.
    pub configuration: Option<PathBuf>,
    pub environment: BTreeMap<String, String>,
    pub vault_passwords: Vec<Secret>,
    pub ssh_password: Option<Secret>,
    pub become_password: Option<Secret>,
    /// Further text that nobody is to be shown.
    pub secrets: Vec<Secret>,
    /// To `vars_prompt`, by variable.
    pub answers: BTreeMap<String, Secret>,
    /// A playbook that runs if the deployment ends in error, or the word `redeploy`.
    pub on_failure: Option<PathBuf>,
    /// One task, in place of playbooks.
    pub ad_hoc: Option<AdHoc>,
    /// Names of the daemon's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub credentials: Vec<String>,
    /// No request may have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<JobSelection>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct JobSelection {
    pub project: String,
    pub name: String,
    pub repairs: bool,
    pub host_choices: Vec<HostChoice>,
}

/// An input that narrows the limit.
#[derive(Clone, Serialize, Deserialize)]
pub struct HostChoice {
    pub input: String,
    pub pattern: String,
    pub within: Option<String>,
}

impl Selection {
    pub fn rollback_playbook(&self) -> Option<&Path> {
        self.on_failure.as_deref().filter(|path| path.as_os_str() != "redeploy")
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AdHoc {
    pub hosts: String,
    /// Without one, the arguments go to a shell as they are.
    pub module: Option<String>,
    pub arguments: String,
    #[serde(default)]
    pub harmless: bool,
}

impl AdHoc {
    /// As YAML. Its window lets each host go down by itself.
    pub fn play(&self) -> String {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let action = match &self.module {
            Some(module) => format!("{}: {}", quoted(module), quoted(&self.arguments)),
            None => format!("shell: {{cmd: !unsafe {}}}", quoted(&self.arguments)),
        };
        let variables = format!(
            "drover_window: {}, drover_harmless: {}, drover_soak: null, drover_pause_after: 0, drover_approvals: 0, drover_batch_by: ''",
            u32::MAX,
            self.harmless
        );
        format!(
            "{{hosts: {}, gather_facts: false, vars: {{{variables}}}, tasks: [{{{action}}}]}}",
            quoted(&self.hosts)
        )
    }
}

/// What the installation decides.
#[derive(Clone, Default)]
pub struct Options<'a> {
    pub simulated: bool,
    pub max_busy: Option<NonZeroU32>,
    pub inventory: Option<PathBuf>,
    /// The database can keep secrets.
    pub has_key: bool,
    /// A daemon will compile it again, with its own inventory and its own ansible-core.
    pub is_for_a_daemon: bool,
    /// The one that runs the playbook's code, if not drover's own.
    pub account: Option<String>,
    /// A pattern, beyond which no host may be touched.
    pub allowed_hosts: Option<String>,
    /// None if nobody is there to answer.
    pub prompt: Option<Prompter<'a>>,
}

pub type Prompter<'a> = &'a dyn Fn(&Prompt) -> Option<String>;

/// An entry of `vars_prompt`.
pub struct Prompt {
    pub text: String,
    pub default: Option<String>,
    pub is_private: bool,
    pub needs_confirming: bool,
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a path or a list of paths")]
    enum Paths {
        One(PathBuf),
        More(Vec<PathBuf>),
    }
    Ok(match Paths::deserialize(deserializer)? {
        Paths::One(path) => vec![path],
        Paths::More(paths) => paths,
    })
}

// Its JSON is that of a request's `args`.
drover_model::stored_as_it_is!(Selection);
