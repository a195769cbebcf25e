//! All that drover asks the helper. `questions.py` has a method for each.

use std::collections::BTreeMap;
use std::path::PathBuf;

use drover_model::Secret;
use serde::Serialize;
use serde_json::{Map, Value};

#[derive(Serialize)]
#[serde(tag = "ask", rename_all = "snake_case")]
pub enum Question<'a> {
    Version,
    Begin {
        #[serde(flatten)]
        greeting: &'a Greeting,
        /// Where built modules are kept for later runs.
        cache: Option<PathBuf>,
    },
    About,
    /// Runs a module, a plugin and a lookup, to try a version that is untested.
    Trial,
    Role {
        name: &'a str,
        collections: &'a [String],
    },
    Playbook {
        name: &'a str,
    },
    CollectionOf {
        path: &'a str,
    },
    /// Which module or plugin an action's name stands for.
    Resolve {
        name: &'a str,
        collections: &'a [String],
    },
    /// Fails unless a connection plugin can work here.
    Connection {
        name: &'a str,
    },
    /// The actions in a group of `module_defaults`.
    ActionGroup {
        name: &'a str,
    },
    /// The code of a plain module.
    Build {
        name: &'a str,
        collections: &'a [String],
    },
    Inventory {
        sources: Vec<String>,
    },
    PluginVariables {
        folder: String,
        groups: Vec<&'a str>,
        hosts: Vec<&'a str>,
    },
    CachedFacts {
        hosts: Vec<&'a str>,
        flush: bool,
    },
    CacheFacts {
        host: &'a str,
        facts: &'a Map<String, Value>,
    },
    Encrypt {
        text: &'a str,
        scheme: &'a str,
        salt: Option<&'a Value>,
        salt_size: Option<&'a Value>,
    },
    /// The `form` is `template`, `expression` or `condition`.
    Evaluate {
        form: &'a str,
        source: Value,
    },
    /// Those of a `with_` loop.
    Items {
        lookup: Option<&'a str>,
        terms: Value,
        action: &'a str,
        collections: &'a [String],
    },
    /// Starts an action plugin in a fork.
    Converse(&'a PluginCall<'a>),
    /// Tells the callback plugins what has happened, and gives what they have printed.
    Tell {
        notices: &'a [Value],
    },
}

/// What each process of a helper hears first.
#[derive(Clone, Default, Serialize)]
pub struct Greeting {
    pub vault: Vec<Secret>,
    pub simulated: bool,
    pub check: bool,
    pub verbosity: u32,
    /// The folder of the daemon's snapshots, if the project is one.
    pub snapshots: Option<String>,
}

#[derive(Serialize)]
pub struct PluginCall<'a> {
    pub name: &'a str,
    pub collections: &'a [String],
    /// A plugin that is run again with the same one makes the same random choices.
    pub seed: u32,
    /// That of the text which an earlier run has sent.
    pub checksum: Option<&'a str>,
    pub arguments: Map<String, Value>,
    /// Those of the other actions, which the plugin may call.
    pub module_defaults: BTreeMap<&'a str, Map<String, Value>>,
    pub environment: &'a Map<String, Value>,
    pub check_mode: bool,
    pub diff: bool,
    pub no_log: bool,
    pub login: PluginLogin,
    pub interpreter: Option<String>,
    pub includes_variables: bool,
    /// An earlier run has begun to copy file by file, as drover did in format 2.
    pub copies_stepwise: bool,
    /// The seconds of `async`, for a job that nobody waits for.
    #[serde(rename = "async")]
    pub background: Option<u64>,
}

#[derive(Clone, Default, Serialize)]
pub struct PluginLogin {
    pub connection: String,
    pub host: Option<String>,
    pub port: Option<i64>,
    pub user: Option<String>,
    pub key_file: Option<String>,
    pub password: Option<Secret>,
    /// How often the playbook has asked for a fresh connection.
    pub resets: Option<u32>,
    pub becomes: bool,
    pub run_as: Option<String>,
    pub become_method: String,
    pub become_password: Option<Secret>,
    pub become_exe: Option<String>,
    pub become_flags: Option<String>,
}

/// A question as it is sent.
#[derive(Serialize)]
pub(crate) struct Request<'a> {
    #[serde(flatten)]
    pub(crate) question: &'a Question<'a>,
    /// Those of playbooks and roles that have plugins of their own.
    pub(crate) folders: &'a [String],
    /// The variables that it is about, if any.
    pub(crate) place: Value,
}

impl<'a> Request<'a> {
    pub(crate) fn bare(question: &'a Question<'a>) -> Self {
        Self { question, folders: &[], place: Value::Null }
    }
}
