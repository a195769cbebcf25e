//! The source in working types.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_inventory::Bundle;
use drover_project::Home;
use drover_variables::stored::conditions;
use drover_variables::tree::{self, Tree};
use drover_variables::{parents, source};
use serde_json::Value as Json;

use super::files::folder_of_task;
use super::types::{Definition, Layer, Loop, LoopKind, Scope, Settings, Variables};

/// The variable in which a former include leaves the name of its file or role.
pub(super) const INCLUDED: &str = "drover_included";

pub(super) fn source(variables: Variables, definitions: Vec<Definition>, simulated: bool) -> source::Source {
    let shared = |layer: &Layer| Arc::new(tree::layer(layer).into());
    let play = |scope: Scope| Arc::new(source::PlaySource { scope: scope.into(), ..Default::default() });
    source::Source {
        home: Home::Inline(Bundle::default()),
        setup: Arc::new(drover_project::Setup { simulated, keeps_secrets: true, ..Default::default() }),
        variables: source::Variables {
            inventory: Arc::new(variables.inventory.into()),
            overriding: shared(&variables.overriding),
            layers: variables.layers.iter().map(shared).collect(),
            plays: variables.plays.into_iter().map(play).collect(),
        },
        definitions: definitions
            .into_iter()
            .enumerate()
            .map(|(ix, old)| Arc::new(definition(ix, old)))
            .collect(),
        plugin_folders: Vec::new(),
        facts: BTreeMap::new(),
        selection: None,
    }
}

/// An include has its tasks in the plan already. So it only works out a name, and the adapter picks the branch.
fn definition(position: usize, old: Definition) -> source::Definition {
    let (action, arguments) = match old.arguments.get("file").or(old.arguments.get("name")) {
        Some(target) if old.is_include() => {
            ("set_fact".to_owned(), [(INCLUDED.to_owned(), target.into())].into())
        }
        _ => (old.action.clone(), tree::layer(&old.arguments)),
    };
    source::Definition {
        search_path: vec![folder_of_task(position, &old)],
        name: old.name,
        play: old.play,
        scope: Arc::new(old.scope.into()),
        action,
        arguments,
        settings: settings(old.settings, old.retries, old.delay),
        register: old.register,
        repeat: old.repeat.map(Into::into),
        changed_when: conditions(old.changed_when),
        failed_when: conditions(old.failed_when),
        until: conditions(old.until),
        that: conditions(old.that),
        ..Default::default()
    }
}

impl Definition {
    pub(super) fn is_include(&self) -> bool {
        matches!(self.action.as_str(), "include_tasks" | "include_role")
    }
}

impl From<Scope> for source::Scope {
    fn from(Scope { defaults, vars, params }: Scope) -> Self {
        Self { defaults, vars, params, loop_layers: Vec::new(), nested: (0, 0) }
    }
}

fn those_set<const N: usize>(all: [(&str, Option<Json>); N]) -> impl Iterator<Item = (String, Tree)> {
    all.into_iter().filter_map(|(name, json)| Some((name.to_owned(), json?.into())))
}

fn settings(old: Settings, retries: Option<Json>, delay: Option<Json>) -> parents::Settings {
    let keywords = [
        ("become", old.becomes),
        ("become_user", old.become_user),
        ("connection", old.local.then(|| "local".into())),
        ("delay", delay),
        ("delegate_to", old.delegate_to),
        ("ignore_errors", old.ignore_errors),
        ("ignore_unreachable", old.ignore_unreachable),
        ("no_log", old.no_log),
        ("retries", retries),
        ("timeout", old.timeout),
    ];
    let mut settings = parents::Settings { when: conditions(old.when), ..Default::default() };
    those_set(keywords).for_each(|(name, tree)| settings.set(&name, tree));
    old.environment.into_iter().for_each(|json| settings.set("environment", json.into()));
    settings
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
