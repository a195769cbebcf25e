//! What a stored plan would do, for those who read it before it runs.

use std::sync::Arc;

use drover_inventory::{Bundle, Inventory};
use drover_model::playbook::Task;
use drover_model::{Mask, Plan};
use drover_project::Home;
use drover_variables::{ListedTask, stored};

use crate::inputs::masked;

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
    let adds_hosts = |source: &drover_variables::source::Source| {
        source.definitions.iter().any(|it| matches!(it.action.as_str(), "add_host" | "group_by"))
    };
    source
        .filter(|source| !adds_hosts(source))
        .map(|source| source.variables.inventory.unmatched(pattern))
        .unwrap_or_default()
}

/// How the plan's playbook was asked to run.
pub fn setup_of(plan: &Plan) -> Option<drover_project::Setup> {
    stored::read_setup(&plan.playbook()?.source)
}

/// As it was when the playbook was planned. A host that no task can reach may lack its variables.
pub fn inventory_of(plan: &Plan) -> Option<Arc<Inventory>> {
    Some(stored::read_source(&plan.playbook()?.source)?.variables.inventory)
}

/// The name of the folder in which it runs, and the files that it has begun with.
pub fn snapshot_of(plan: &Plan) -> Option<(String, Bundle)> {
    match stored::read_inputs(&plan.playbook()?.source)?.0 {
        Home::Snapshot { name, files } => Some((name, files)),
        Home::Folder(_) | Home::Inline(_) => None,
    }
}
