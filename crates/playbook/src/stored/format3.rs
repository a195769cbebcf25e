//! Sources of format 3, which this version writes.
//!
//! It has the types that differ from format 2's, and those that contain them. To change another, copy it here, and
//! leave format 2's to be read only.

use std::collections::BTreeMap;
use std::path::PathBuf;

use drover_model::read_and_write_as;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::format2::{Home, Inherited, Layer, Loop, Route, Scope, Settings, Setup, Variables};
pub(super) use super::format2::{Inputs, SavedHostVars};
use crate::{Selection, source};

#[derive(Serialize, Deserialize)]
pub(crate) struct Source {
    home: Home,
    setup: Setup,
    variables: Variables,
    definitions: Vec<Definition>,
    plugin_folders: Vec<PathBuf>,
    facts: BTreeMap<String, Map<String, Json>>,
    reads_failed_result: bool,
    selection: Option<Selection>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    first_layer: usize,
    layers: Vec<Layer>,
    definitions: Vec<Definition>,
    public: Scope,
    plugin_folders: Vec<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Definition {
    name: String,
    play: usize,
    scope: Scope,
    action: String,
    route: Route,
    arguments: Layer,
    more_arguments: Vec<Json>,
    search_path: Vec<PathBuf>,
    settings: Settings,
    register: Option<String>,
    #[serde(skip_serializing_if = "Layer::is_empty")]
    projections: Layer,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    reads_own_results: bool,
    is_under_rescue: bool,
    is_implicit: bool,
    repeat: Option<Loop>,
    changed_when: Vec<String>,
    failed_when: Vec<String>,
    until: Vec<String>,
    that: Vec<String>,
    retries: Option<Json>,
    delay: Option<Json>,
    #[serde(rename = "async")]
    background: Option<Json>,
    poll: Option<Json>,
    own_names: Vec<String>,
    heritage: Option<Inherited>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    included: Vec<ListedTask>,
    #[serde(skip_serializing_if = "Option::is_none")]
    templated_name: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListedTask {
    name: String,
    place: Option<String>,
    is_handler: bool,
    depth: usize,
    action: String,
    arguments: Map<String, Json>,
}

read_and_write_as! {
    struct Source as source::Source {
        home, setup, variables, definitions, plugin_folders, facts, reads_failed_result, selection
    }
    struct Part as source::Part { first_layer, layers, definitions, public, plugin_folders }
    struct Definition as source::Definition {
        name, play, scope, action, route, arguments, more_arguments, search_path, settings, register,
        is_under_rescue, is_implicit, repeat, changed_when, failed_when, until, that, retries, delay, background,
        poll, own_names, heritage, projections, reads_own_results, included, templated_name
    }
    struct ListedTask as crate::ListedTask { name, place, is_handler, depth, action, arguments }
}
