//! The source of a playbook in format 1, and its conversion. Never change these types.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_inventory::format1::Inventory;
use drover_model::{Blob, NodeIx};
use serde::Deserialize;
use serde_json::{Map, Value as Json};

use crate::tree::{self, Tree};
use crate::{jinja, source};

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
struct TemplateFile {
    text: String,
    references: BTreeMap<String, String>,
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

impl TryFrom<Source> for source::Source {
    type Error = base64::DecodeError;

    /// The store has none of its files, so they keep their content, which each attempt then brings along.
    fn try_from(old: Source) -> Result<Self, Self::Error> {
        let file = |(path, encoded)| Ok((path, Blob::new(BASE64_STANDARD.decode(encoded)?)));
        let template =
            |(path, TemplateFile { text, references })| (path, jinja::TemplateFile { text, references });
        Ok(Self {
            variables: source::Variables {
                inventory: Arc::new(old.variables.inventory.into()),
                overriding: tree::layer(&old.variables.overriding),
                layers: old.variables.layers.iter().map(tree::layer).collect(),
                plays: old.variables.plays.into_iter().map(Into::into).collect(),
            },
            definitions: old.definitions.into_iter().map(Into::into).collect(),
            templates: old.templates.into_iter().map(template).collect(),
            files: old.files.into_iter().map(file).collect::<Result<_, Self::Error>>()?,
            handlers: Vec::new(),
            unusable: old.unusable,
            local: old.local.map(NodeIx),
            reads_failed_result: old.reads_failed_result,
            simulated: old.simulated,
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
            files: old.files,
            branches: old.branches,
            settings: old.settings.into(),
            register: old.register,
            is_under_rescue: true,
            notify: Vec::new(),
            mark: old.mark,
            repeat: old.repeat.map(Into::into),
            changed_when: old.changed_when,
            failed_when: old.failed_when,
            until: old.until,
            that: old.that,
            retries: old.retries.map(Tree::from),
            delay: old.delay.map(Tree::from),
        }
    }
}

impl From<Settings> for source::Settings {
    fn from(old: Settings) -> Self {
        Self {
            when: old.when,
            environment: old.environment.into_iter().map(Tree::from).collect(),
            becomes: old.becomes.map(Tree::from),
            become_user: old.become_user.map(Tree::from),
            delegate_to: old.delegate_to.map(Tree::from),
            ignore_errors: old.ignore_errors.map(Tree::from),
            ignore_unreachable: old.ignore_unreachable.map(Tree::from),
            no_log: old.no_log.map(Tree::from),
            timeout: old.timeout.map(Tree::from),
            local: old.local,
        }
    }
}

impl From<Loop> for source::Loop {
    fn from(old: Loop) -> Self {
        Self {
            kind: match old.kind {
                LoopKind::List => source::LoopKind::List,
                LoopKind::Items => source::LoopKind::Items,
                LoopKind::Entries => source::LoopKind::Entries,
            },
            items: old.items.into(),
            variable: old.variable,
            index_variable: old.index_variable,
            label: old.label.map(Tree::from),
            pause: old.pause.map(Tree::from),
        }
    }
}
