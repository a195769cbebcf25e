//! Never change these types. A test pins this file.

use std::collections::BTreeMap;

use drover_inventory::format1::Inventory;
use serde::Deserialize;
use serde_json::{Map, Value as Json};

pub(super) type Layer = Map<String, Json>;

#[derive(Deserialize)]
pub(super) struct Source {
    pub(super) variables: Variables,
    pub(super) definitions: Vec<Definition>,
    pub(super) templates: BTreeMap<String, TemplateFile>,
    /// In Base64.
    pub(super) files: BTreeMap<String, String>,
    pub(super) unusable: BTreeMap<String, String>,
    pub(super) local: Option<u32>,
    pub(super) reads_failed_result: bool,
    pub(super) simulated: bool,
}

#[derive(Deserialize)]
pub(super) struct TemplateFile {
    pub(super) text: String,
    pub(super) references: BTreeMap<String, String>,
}

#[derive(Deserialize)]
pub(super) struct Variables {
    pub(super) inventory: Inventory,
    pub(super) overriding: Layer,
    pub(super) layers: Vec<Layer>,
    pub(super) plays: Vec<Scope>,
}

#[derive(Deserialize)]
pub(super) struct Scope {
    pub(super) defaults: Vec<usize>,
    pub(super) vars: Vec<usize>,
    pub(super) params: Vec<usize>,
}

#[derive(Deserialize)]
pub(super) struct Definition {
    pub(super) name: String,
    pub(super) play: usize,
    pub(super) scope: Scope,
    pub(super) action: String,
    pub(super) arguments: Layer,
    pub(super) files: BTreeMap<String, String>,
    pub(super) branches: BTreeMap<String, usize>,
    pub(super) settings: Settings,
    pub(super) register: Option<String>,
    pub(super) mark: Option<String>,
    pub(super) repeat: Option<Loop>,
    pub(super) changed_when: Vec<String>,
    pub(super) failed_when: Vec<String>,
    pub(super) until: Vec<String>,
    pub(super) that: Vec<String>,
    pub(super) retries: Option<Json>,
    pub(super) delay: Option<Json>,
}

#[derive(Deserialize)]
pub(super) struct Settings {
    pub(super) when: Vec<String>,
    pub(super) environment: Vec<Json>,
    #[serde(rename = "become")]
    pub(super) becomes: Option<Json>,
    pub(super) become_user: Option<Json>,
    pub(super) delegate_to: Option<Json>,
    pub(super) ignore_errors: Option<Json>,
    pub(super) ignore_unreachable: Option<Json>,
    pub(super) no_log: Option<Json>,
    pub(super) timeout: Option<Json>,
    pub(super) local: bool,
}

#[derive(Deserialize)]
pub(super) struct Loop {
    pub(super) kind: LoopKind,
    pub(super) items: Json,
    pub(super) variable: String,
    pub(super) index_variable: Option<String>,
    pub(super) label: Option<Json>,
    pub(super) pause: Option<Json>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum LoopKind {
    List,
    Items,
    Entries,
}
