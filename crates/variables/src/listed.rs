//! A task as it is listed for those who read a plan.

use drover_inventory::Vars;
use drover_model::playbook::Task;
use serde_json::Value as Json;

use crate::source::Definition;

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
    pub fn with_included(task: &Task, definition: Option<&Definition>) -> Vec<Self> {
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
