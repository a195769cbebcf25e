//! Sources of format 3, which this version writes.
//!
//! It has the types that differ from format 2's, and those that contain them. To change another, copy it here, and
//! leave format 2's to be read only.

use std::collections::BTreeMap;
use std::path::PathBuf;

use drover_model::{Access, read_and_write_as};
use drover_project::Selection;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::format2::{About, Home, Layer, Route, Variables};
pub(super) use super::format2::{Inputs, SavedHostVars};
use crate::{parents, source};

#[derive(Serialize, Deserialize)]
pub(super) struct Source {
    home: Home,
    setup: Setup,
    variables: Variables,
    definitions: Vec<Definition>,
    plugin_folders: Vec<PathBuf>,
    facts: BTreeMap<String, Map<String, Json>>,
    selection: Option<Selection>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Setup {
    configuration: BTreeMap<String, Vec<String>>,
    environment: BTreeMap<String, String>,
    vault: Vec<String>,
    ssh_password: Option<String>,
    become_password: Option<String>,
    inventories: Vec<PathBuf>,
    limit: Option<String>,
    tags: Vec<String>,
    skip_tags: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    extra_vars: Vec<String>,
    is_check: bool,
    shows_diffs: bool,
    verbosity: u32,
    simulated: bool,
    keeps_secrets: bool,
    ansible: Option<About>,
    access: Option<Access>,
    allowed_hosts: Option<Vec<String>>,
}

/// A part of a [`Source`].
#[derive(Deserialize)]
pub(super) struct OnlySetup {
    pub(super) setup: Setup,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Part {
    first_layer: usize,
    layers: Vec<Layer>,
    definitions: Vec<Definition>,
    public: Scope,
    role_names: Vec<RoleNames>,
    plugin_folders: Vec<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Definition {
    name: String,
    play: usize,
    scope: Scope,
    action: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    written_action: Option<String>,
    route: Route,
    arguments: Layer,
    more_arguments: Vec<Json>,
    search_path: Vec<PathBuf>,
    settings: Settings,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<String>,
    register: Option<String>,
    #[serde(skip_serializing_if = "Layer::is_empty")]
    projections: Layer,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reads_own_results: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_for_all_hosts: bool,
    is_implicit: bool,
    repeat: Option<Loop>,
    changed_when: Vec<Condition>,
    failed_when: Vec<Condition>,
    until: Vec<Condition>,
    that: Vec<Condition>,
    passed_on: Option<Inherited>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    included: Vec<ListedTask>,
    #[serde(skip_serializing_if = "Option::is_none")]
    templated_name: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct ListedTask {
    name: String,
    place: Option<String>,
    is_handler: bool,
    depth: usize,
    action: String,
    arguments: Map<String, Json>,
}

#[derive(Serialize, Deserialize)]
struct RoleNames {
    own: String,
    dependencies: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Scope {
    defaults: Vec<usize>,
    vars: Vec<usize>,
    params: Vec<usize>,
    loop_layers: Vec<usize>,
    nested: (usize, usize),
}

#[derive(Default, Serialize, Deserialize)]
struct Settings {
    when: Vec<Condition>,
    keywords: BTreeMap<String, Vec<Json>>,
    collections: Vec<String>,
    module_defaults: IndexMap<String, (Vec<String>, Json)>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Condition {
    Written(bool),
    Expression(String),
}

#[derive(Serialize, Deserialize)]
struct Inherited {
    settings: Settings,
    #[serde(default)]
    of_play: Settings,
    #[serde(default)]
    of_entries: Settings,
    tags: Vec<String>,
    roles: Vec<Role>,
    dependencies: Vec<Exports>,
    vars: Vec<usize>,
    params: Vec<usize>,
    loop_layers: Vec<usize>,
    folders: Vec<PathBuf>,
    includes: usize,
    is_handler: bool,
}

#[derive(Serialize, Deserialize)]
struct Role {
    name: String,
    folder: PathBuf,
    exports: Exports,
    entry_vars: usize,
    params: usize,
    magic: usize,
    is_from_task: bool,
    once: Option<u64>,
}

#[derive(Serialize, Deserialize)]
struct Exports {
    defaults: usize,
    vars: usize,
}

#[derive(Serialize, Deserialize)]
struct Loop {
    lookup: Option<String>,
    items: Json,
    control: Layer,
    break_when: Vec<Condition>,
}

read_and_write_as! {
    struct Setup as drover_project::Setup {
        configuration, environment, vault, ssh_password, become_password, inventories, limit, tags, skip_tags,
        extra_vars, is_check, shows_diffs, verbosity, simulated, keeps_secrets, ansible, access,
        allowed_hosts
    }
    struct RoleNames as source::RoleNames { own, dependencies }
    struct Scope as source::Scope { defaults, vars, params, loop_layers, nested }
    struct Settings as parents::Settings { when, keywords, collections, module_defaults }
    enum Condition as source::Condition { Written(holds), Expression(text) }
    struct Inherited as parents::Inherited {
        settings, of_play, of_entries, tags, roles, dependencies, vars, params, loop_layers, folders, includes,
        is_handler; depth: 0, is_conditional: false, for_imported_handlers: None
    }
    struct Role as parents::Role { name, folder, exports, entry_vars, params, magic, is_from_task, once }
    struct Exports as parents::Exports { defaults, vars }
    struct Loop as source::Loop { lookup, items, control, break_when }
    struct Source as source::Source {
        home, setup, variables, definitions, plugin_folders, facts, selection
    }
    struct Part as source::Part { first_layer, layers, definitions, public, role_names, plugin_folders }
    struct Definition as source::Definition {
        name, play, scope, action, route, arguments, more_arguments, search_path, settings, tags, register,
        is_for_all_hosts, is_implicit, repeat, changed_when, failed_when, until, that, passed_on,
        projections, reads_own_results, included, templated_name, written_action
    }
    struct ListedTask as crate::listed::ListedTask { name, place, is_handler, depth, action, arguments }
}
