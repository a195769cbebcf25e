//! Never change these types. A test pins this file.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::PathBuf;

use drover_inventory::Bundle;
use drover_inventory::format2::Inventory;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use crate::Selection;

/// Its strings may be templates.
pub(crate) type Layer = IndexMap<String, Json>;

#[derive(Serialize, Deserialize)]
pub(crate) struct Source {
    pub(super) home: Home,
    pub(super) setup: Setup,
    pub(super) variables: Variables,
    pub(super) definitions: Vec<Definition>,
    pub(super) plugin_folders: Vec<PathBuf>,
    pub(super) facts: BTreeMap<String, Map<String, Json>>,
    pub(super) reads_failed_result: bool,
    pub(super) selection: Option<Selection>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    pub(super) first_layer: usize,
    pub(super) layers: Vec<Layer>,
    pub(super) definitions: Vec<Definition>,
    pub(super) public: Scope,
    pub(super) plugin_folders: Vec<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Definition {
    pub(super) name: String,
    pub(super) play: usize,
    pub(super) scope: Scope,
    pub(super) action: String,
    pub(super) route: Route,
    pub(super) arguments: Layer,
    pub(super) more_arguments: Vec<Json>,
    pub(super) search_path: Vec<PathBuf>,
    pub(super) settings: Settings,
    pub(super) register: Option<String>,
    pub(super) is_under_rescue: bool,
    pub(super) is_implicit: bool,
    pub(super) repeat: Option<Loop>,
    pub(super) changed_when: Vec<String>,
    pub(super) failed_when: Vec<String>,
    pub(super) until: Vec<String>,
    pub(super) that: Vec<String>,
    pub(super) retries: Option<Json>,
    pub(super) delay: Option<Json>,
    #[serde(rename = "async")]
    pub(super) background: Option<Json>,
    pub(super) poll: Option<Json>,
    pub(super) own_names: Vec<String>,
    pub(super) heritage: Option<Inherited>,
}

/// The part of a source from which it can be compiled again.
#[derive(Deserialize)]
pub(crate) struct Inputs {
    pub(super) home: Home,
    pub(super) selection: Selection,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Home {
    Folder(PathBuf),
    Snapshot { name: String, files: Bundle },
    Inline(Bundle),
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Setup {
    pub(super) configuration: BTreeMap<String, Vec<String>>,
    pub(super) environment: BTreeMap<String, String>,
    pub(super) vault: Vec<String>,
    pub(super) ssh_password: Option<String>,
    pub(super) become_password: Option<String>,
    pub(super) inventories: Vec<PathBuf>,
    pub(super) limit: Option<String>,
    pub(super) tags: Vec<String>,
    pub(super) skip_tags: Vec<String>,
    pub(super) is_check: bool,
    pub(super) shows_diffs: bool,
    pub(super) verbosity: u32,
    pub(super) simulated: bool,
    pub(super) keeps_secrets: bool,
    pub(super) ansible: Option<About>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct About {
    pub(super) version: String,
    pub(super) is_legacy: bool,
    pub(super) python: String,
    pub(super) collections: BTreeMap<String, String>,
    pub(super) has_sites_plugins: bool,
    pub(super) interpreter: Option<String>,
    pub(super) candidates: Option<Vec<String>>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Variables {
    pub(super) inventory: Inventory,
    pub(super) overriding: Layer,
    pub(super) layers: Vec<Layer>,
    pub(super) plays: Vec<PlaySource>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PlaySource {
    pub(super) folder: PathBuf,
    pub(super) scope: Scope,
    pub(super) chosen_files: Vec<(usize, Json)>,
    pub(super) hosts: Option<Json>,
    pub(super) order: Option<Json>,
    pub(super) serial: Option<Json>,
    pub(super) login: BTreeMap<String, Vec<Json>>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Scope {
    pub(super) defaults: Vec<usize>,
    pub(super) vars: Vec<usize>,
    pub(super) params: Vec<usize>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Route {
    #[default]
    Native,
    Module,
    Plugin,
    Late,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Settings {
    pub(super) when: Vec<String>,
    pub(super) environment: Vec<Json>,
    pub(super) login: BTreeMap<String, Vec<Json>>,
    pub(super) keywords: BTreeMap<String, Vec<Json>>,
    pub(super) notify: Vec<Json>,
    pub(super) collections: Vec<String>,
    pub(super) module_defaults: IndexMap<String, (Vec<String>, Json)>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Inherited {
    pub(super) settings: Settings,
    pub(super) tags: Vec<String>,
    pub(super) fatal: bool,
    pub(super) once: bool,
    pub(super) throttle: Option<NonZeroU32>,
    pub(super) roles: Vec<Role>,
    pub(super) dependencies: Vec<[usize; 2]>,
    pub(super) vars: Vec<usize>,
    pub(super) params: Vec<usize>,
    pub(super) folders: Vec<PathBuf>,
    pub(super) includes: usize,
    pub(super) is_handler: bool,
    pub(super) is_under_rescue: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Role {
    pub(super) name: String,
    pub(super) folder: PathBuf,
    pub(super) layers: [usize; 5],
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Loop {
    pub(super) lookup: Option<String>,
    pub(super) items: Json,
    pub(super) control: Layer,
    pub(super) break_when: Vec<String>,
}

/// One host's facts and registered values, for a retry.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedHostVars {
    pub(super) variables: Map<String, Json>,
    pub(super) included: Layer,
    pub(super) facts: Map<String, Json>,
    pub(super) has_few_facts: bool,
}
