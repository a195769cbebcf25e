//! The source of a playbook in format 1, and its conversion. Never change these types.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_inventory::Bundle;
use drover_inventory::format1::Inventory;
use drover_model::{Blob, NodeIx};
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use crate::project::Home;
use crate::source;
use crate::tree::{self, Tree};

type Layer = Map<String, Json>;

#[derive(Deserialize)]
pub(crate) struct Source {
    variables: Variables,
    definitions: Vec<Definition>,
    templates: BTreeMap<String, TemplateFile>,
    /// In Base64.
    files: BTreeMap<String, String>,
    unusable: BTreeMap<String, String>,
    local: Option<u32>,
    reads_failed_result: bool,
    simulated: bool,
}

#[derive(Deserialize)]
pub(crate) struct TemplateFile {
    pub(crate) text: String,
    pub(crate) references: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct Variables {
    inventory: Inventory,
    overriding: Layer,
    layers: Vec<Layer>,
    plays: Vec<Scope>,
}

#[derive(Deserialize)]
struct Scope {
    defaults: Vec<usize>,
    vars: Vec<usize>,
    params: Vec<usize>,
}

#[derive(Deserialize)]
struct Definition {
    name: String,
    play: usize,
    scope: Scope,
    action: String,
    arguments: Layer,
    files: BTreeMap<String, String>,
    branches: BTreeMap<String, usize>,
    settings: Settings,
    register: Option<String>,
    mark: Option<String>,
    repeat: Option<Loop>,
    changed_when: Vec<String>,
    failed_when: Vec<String>,
    until: Vec<String>,
    that: Vec<String>,
    retries: Option<Json>,
    delay: Option<Json>,
}

#[derive(Deserialize)]
struct Settings {
    when: Vec<String>,
    environment: Vec<Json>,
    #[serde(rename = "become")]
    becomes: Option<Json>,
    become_user: Option<Json>,
    delegate_to: Option<Json>,
    ignore_errors: Option<Json>,
    ignore_unreachable: Option<Json>,
    no_log: Option<Json>,
    timeout: Option<Json>,
    local: bool,
}

#[derive(Deserialize)]
struct Loop {
    kind: LoopKind,
    items: Json,
    variable: String,
    index_variable: Option<String>,
    label: Option<Json>,
    pause: Option<Json>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum LoopKind {
    List,
    Items,
    Entries,
}

/// What such a plan holds in place of a project.
pub(crate) struct Packed {
    pub(crate) templates: BTreeMap<String, TemplateFile>,
    /// The store has none of them, so they keep their content, which each attempt then brings along.
    pub(crate) files: BTreeMap<String, Blob>,
    /// Why a host that only a variable can name as a delegate cannot be reached.
    pub(crate) unusable: BTreeMap<String, String>,
    /// A node that is drover's own machine.
    pub(crate) local: Option<NodeIx>,
}

/// What was worked out for a task before the run.
pub(crate) struct Foreseen {
    /// The files that its arguments may name: the path, or for an include the branch, by the name as written.
    pub(crate) files: BTreeMap<String, String>,
    pub(crate) branches: BTreeMap<String, usize>,
    /// A variable that is set once the task has passed. It tells a role that is listed again where it has run.
    pub(crate) mark: Option<String>,
}

pub(crate) fn not_packed(name: &str) -> String {
    format!("`{name}` is not among the files that were found for this task before the run")
}

impl TryFrom<Source> for source::Source {
    type Error = base64::DecodeError;

    fn try_from(old: Source) -> Result<Self, Self::Error> {
        let file = |(path, encoded)| Ok((path, Blob::new(BASE64_STANDARD.decode(encoded)?)));
        let files = old.files.into_iter().map(file).collect::<Result<_, Self::Error>>()?;
        let packed =
            Packed { templates: old.templates, files, unusable: old.unusable, local: old.local.map(NodeIx) };
        let shared = |layer: &Layer| Arc::new(tree::layer(layer).into());
        let play = |scope: Scope| Arc::new(source::PlaySource { scope: scope.into(), ..Default::default() });
        Ok(Self {
            home: Home::Inline(Bundle::default()),
            setup: Arc::new(source::Setup {
                simulated: old.simulated,
                keeps_secrets: true,
                packed: Some(packed.into()),
                ..Default::default()
            }),
            variables: source::Variables {
                inventory: Arc::new(old.variables.inventory.into()),
                overriding: shared(&old.variables.overriding),
                layers: old.variables.layers.iter().map(shared).collect(),
                plays: old.variables.plays.into_iter().map(play).collect(),
            },
            definitions: old.definitions.into_iter().map(|definition| Arc::new(definition.into())).collect(),
            plugin_folders: Vec::new(),
            facts: BTreeMap::new(),
            reads_failed_result: old.reads_failed_result,
            selection: None,
        })
    }
}

impl From<Scope> for source::Scope {
    fn from(Scope { defaults, vars, params }: Scope) -> Self {
        Self { defaults, vars, params }
    }
}

impl From<Definition> for source::Definition {
    fn from(old: Definition) -> Self {
        Self {
            name: old.name,
            play: old.play,
            scope: Arc::new(old.scope.into()),
            action: old.action,
            arguments: tree::layer(&old.arguments),
            settings: old.settings.into(),
            register: old.register,
            is_under_rescue: true,
            repeat: old.repeat.map(Into::into),
            changed_when: old.changed_when,
            failed_when: old.failed_when,
            until: old.until,
            that: old.that,
            retries: old.retries.map(Tree::from),
            delay: old.delay.map(Tree::from),
            foreseen: Some(Arc::new(Foreseen { files: old.files, branches: old.branches, mark: old.mark })),
            ..Self::default()
        }
    }
}

fn those_set<const N: usize>(all: [(&str, Option<Json>); N]) -> impl Iterator<Item = (String, Tree)> {
    all.into_iter().filter_map(|(name, json)| Some((name.to_owned(), json?.into())))
}

impl From<Settings> for source::Settings {
    fn from(old: Settings) -> Self {
        let login = [
            ("ansible_become", old.becomes),
            ("ansible_become_user", old.become_user),
            ("ansible_connection", old.local.then(|| "local".into())),
        ];
        let keywords = [
            ("delegate_to", old.delegate_to),
            ("ignore_errors", old.ignore_errors),
            ("ignore_unreachable", old.ignore_unreachable),
            ("no_log", old.no_log),
            ("timeout", old.timeout),
        ];
        Self {
            when: old.when,
            environment: old.environment.into_iter().map(Tree::from).collect(),
            login: those_set(login).map(|(name, tree)| (name, vec![tree])).collect(),
            keywords: those_set(keywords).map(|(name, tree)| (name, vec![tree])).collect(),
            ..Self::default()
        }
    }
}

impl From<Loop> for source::Loop {
    fn from(old: Loop) -> Self {
        let control = [
            ("loop_var", Some(old.variable.into())),
            ("index_var", old.index_variable.map(Json::from)),
            ("label", old.label),
            ("pause", old.pause),
        ];
        Self {
            lookup: match old.kind {
                LoopKind::List => None,
                LoopKind::Items => Some("items".to_owned()),
                LoopKind::Entries => Some("dict".to_owned()),
            },
            items: old.items.into(),
            control: those_set(control).collect(),
            break_when: Vec::new(),
        }
    }
}
