//! Sources of format 2, as release 0.2 wrote them. The types that format 3 has replaced are only read.

mod tasks;
#[allow(dead_code, reason = "they are frozen, with the fields that nothing needs any more")]
mod types;

use drover_model::stored::{FromWorking, IntoWorking};
use drover_model::{read_and_write_as, read_as};
use drover_project::Selection;
use serde_json::Value as Json;

pub use self::tasks::conditions;
pub(super) use self::types::*;
use crate::source;
use crate::tree::{self, Stamped, Tree};

read_as! {
    struct Setup as drover_project::Setup {
        configuration, environment, vault, ssh_password, become_password, inventories, limit, tags, skip_tags,
        is_check, shows_diffs, verbosity, simulated, keeps_secrets, ansible; access: None, allowed_hosts: None,
        extra_vars: Vec::new()
    }
    struct Part as source::Part { first_layer, layers, definitions, public, plugin_folders; role_names: Vec::new() }
}

read_and_write_as! {
    enum Home as drover_project::Home { Folder(root), Snapshot { name, files }, Inline(files) }
    struct About as drover_helper::About {
        version, is_legacy, python, collections, has_sites_plugins, interpreter, candidates; restricted_facts: Default::default(),
        filters_plugins: false
    }
    struct Variables as source::Variables { inventory, overriding, layers, plays }
    struct PlaySource as source::PlaySource { folder, scope, chosen_files, hosts, order, serial, login }
    struct Scope as source::Scope { defaults, vars, params; loop_layers: Vec::new(), nested: (0, 0) }
    enum Route as source::Route { Native, Module, Plugin, Late }
    struct SavedHostVars as source::SavedHostVars { variables, included, facts, has_few_facts }
}

impl IntoWorking<source::Source> for Source {
    fn into_working(self) -> source::Source {
        source::Source {
            home: self.home.into_working(),
            setup: self.setup.into_working(),
            variables: self.variables.into_working(),
            definitions: self.definitions.into_working(),
            plugin_folders: self.plugin_folders,
            facts: self.facts,
            selection: self.selection,
        }
    }
}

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

impl IntoWorking<(drover_project::Home, Selection)> for Inputs {
    fn into_working(self) -> (drover_project::Home, Selection) {
        (self.home.into_working(), self.selection)
    }
}
