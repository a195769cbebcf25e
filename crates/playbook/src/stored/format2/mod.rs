//! Sources of format 2, as release 0.2 wrote them. The types that format 3 has replaced are only read.

mod types;

use std::collections::BTreeMap;

use drover_model::stored::{FromWorking, IntoWorking};
use drover_model::{read_and_write_as, read_as, stored_as_it_is};
use serde_json::Value as Json;

pub(super) use self::types::*;
use crate::tree::{self, Stamped, Tree};
use crate::{Configuration, Selection, source};

read_as! {
    struct Source as source::Source {
        home, setup, variables, definitions, plugin_folders, facts, reads_failed_result, selection
    }
    struct Part as source::Part { first_layer, layers, definitions, public, plugin_folders }
    struct Definition as source::Definition {
        name, play, scope, action, route, arguments, more_arguments, search_path, settings, register,
        is_under_rescue, is_implicit, repeat, changed_when, failed_when, until, that, retries, delay, background,
        poll, own_names, heritage; projections: Default::default(), reads_own_results: false, included: Vec::new(),
        templated_name: None
    }
    struct Inputs as crate::Inputs { home, selection }
}

read_and_write_as! {
    enum Home as crate::Home { Folder(root), Snapshot { name, files }, Inline(files) }
    struct Setup as source::Setup {
        configuration, environment, vault, ssh_password, become_password, inventories, limit, tags, skip_tags,
        is_check, shows_diffs, verbosity, simulated, keeps_secrets, ansible
    }
    struct About as drover_helper::About {
        version, is_legacy, python, collections, has_sites_plugins, interpreter, candidates
    }
    struct Variables as source::Variables { inventory, overriding, layers, plays }
    struct PlaySource as source::PlaySource { folder, scope, chosen_files, hosts, order, serial, login }
    struct Scope as source::Scope { defaults, vars, params }
    enum Route as source::Route { Native, Module, Plugin, Late }
    struct Settings as source::Settings { when, environment, login, keywords, notify, collections, module_defaults }
    struct Inherited as source::Inherited {
        settings, tags, fatal, once, throttle, roles, dependencies, vars, params, folders, includes, is_handler,
        is_under_rescue; depth: 0, is_conditional: false
    }
    struct Role as source::Role { name, folder, layers }
    struct Loop as source::Loop { lookup, items, control, break_when }
    struct SavedHostVars as source::SavedHostVars { variables, included, facts, has_few_facts }
}

// Its JSON is that of a request's `args`.
stored_as_it_is!(Selection);

impl FromWorking<Tree> for Json {
    fn from_working(tree: &Tree) -> Self {
        tree.clone().into()
    }
}

impl IntoWorking<Tree> for Json {
    fn into_working(self) -> Tree {
        self.into()
    }
}

impl FromWorking<Stamped<tree::Layer>> for Layer {
    fn from_working(layer: &Stamped<tree::Layer>) -> Self {
        Self::from_working(&layer.content)
    }
}

impl IntoWorking<Stamped<tree::Layer>> for Layer {
    fn into_working(self) -> Stamped<tree::Layer> {
        IntoWorking::<tree::Layer>::into_working(self).into()
    }
}

impl FromWorking<Configuration> for BTreeMap<String, Vec<String>> {
    fn from_working(configuration: &Configuration) -> Self {
        configuration.0.clone()
    }
}

impl IntoWorking<Configuration> for BTreeMap<String, Vec<String>> {
    fn into_working(self) -> Configuration {
        Configuration(self)
    }
}
