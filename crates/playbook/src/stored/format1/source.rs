//! The source in working types.

use std::collections::BTreeMap;
use std::sync::Arc;

use drover_inventory::Bundle;
use serde_json::Value as Json;

use super::files::folder_of_task;
use super::types::{Definition, Layer, Loop, LoopKind, Scope, Settings, Variables};
use crate::project::Home;
use crate::source;
use crate::tree::{self, Tree};

/// The variable in which a former include leaves the name of its file or role.
pub(super) const INCLUDED: &str = "drover_included";

pub(super) fn source(
    variables: Variables,
    definitions: Vec<Definition>,
    simulated: bool,
    reads_failed_result: bool,
) -> source::Source {
    let shared = |layer: &Layer| Arc::new(tree::layer(layer).into());
    let play = |scope: Scope| Arc::new(source::PlaySource { scope: scope.into(), ..Default::default() });
    source::Source {
        home: Home::Inline(Bundle::default()),
        setup: Arc::new(source::Setup { simulated, keeps_secrets: true, ..Default::default() }),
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
        reads_failed_result,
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
        Self { defaults, vars, params }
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
