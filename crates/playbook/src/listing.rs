//! What a stored plan would do, for those who read it before it runs.

use drover_inventory::Vars;
use drover_model::playbook::Task;
use drover_model::{Mask, Plan};
use serde_json::Value as Json;

use crate::inputs::masked;
use crate::source::Definition;
use crate::stored;

#[derive(Clone)]
pub struct ListedTask {
    pub name: String,
    pub place: Option<String>,
    pub is_handler: bool,
    /// How many includes lead to it.
    pub depth: usize,
    /// Empty where the plan's format does not keep it.
    pub action: String,
    /// As they are written.
    pub arguments: Vars,
}

impl ListedTask {
    /// The task, and then those that it includes.
    pub(crate) fn with_included(task: &Task, definition: Option<&Definition>) -> Vec<Self> {
        let own = Self {
            name: task.name.clone(),
            place: task.place.clone(),
            is_handler: task.is_handler,
            depth: 0,
            action: definition.map(|definition| definition.action.clone()).unwrap_or_default(),
            arguments: definition.map(written_arguments).unwrap_or_default(),
        };
        let included = definition.iter().flat_map(|definition| &definition.included);
        [own].into_iter().chain(included.map(|task| Self { depth: task.depth + 1, ..task.clone() })).collect()
    }
}

fn written_arguments(definition: &Definition) -> Vars {
    let path = |path: &std::path::Path| Json::from(path.to_string_lossy());
    let mut arguments =
        Vars::from_iter(definition.arguments.iter().map(|(name, tree)| (name.clone(), tree.written(&path))));
    if !definition.more_arguments.is_empty() {
        arguments.insert(
            "args".to_owned(),
            definition.more_arguments.iter().map(|tree| tree.written(&path)).collect(),
        );
    }
    if !definition.that.is_empty() {
        arguments.insert("that".to_owned(), definition.that.iter().map(Json::from).collect());
    }
    if definition.settings.may_hide() {
        arguments.values_mut().for_each(|value| *value = drover_model::MASKED.into());
    }
    arguments
}

/// The tasks of each play, with secrets masked. A graph has no plays.
pub fn listed_tasks(plan: &Plan) -> Vec<Vec<ListedTask>> {
    let Some(playbook) = plan.playbook() else { return Vec::new() };
    let (source, mask) = (stored::read_source(&playbook.source), Mask::new(&playbook.secrets));
    let list = |task: &Task| {
        let definition = source.as_ref().and_then(|source| source.definitions.get(task.definition));
        ListedTask::with_included(task, definition.map(|definition| &**definition))
    };
    let hide = |mut task: ListedTask| {
        mask.hide(&mut task.name);
        task.arguments
            .iter_mut()
            .for_each(|(name, json)| *json = masked(&playbook.secrets, &mask, name, json));
        task
    };
    playbook.plays.iter().map(|play| playbook.tasks_of(play).flat_map(list).map(hide).collect()).collect()
}

/// The terms of a pattern that name nothing in the plan's inventory, unless its tasks may yet add to that.
pub fn unknown_terms<'p>(plan: &Plan, pattern: &'p str) -> Vec<&'p str> {
    let source = plan.playbook().and_then(|playbook| stored::read_source(&playbook.source));
    let adds_hosts = |source: &crate::source::Source| {
        source.definitions.iter().any(|it| matches!(it.action.as_str(), "add_host" | "group_by"))
    };
    source
        .filter(|source| !adds_hosts(source))
        .map(|source| source.variables.inventory.unmatched(pattern))
        .unwrap_or_default()
}
