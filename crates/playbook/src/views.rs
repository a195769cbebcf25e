//! What the compiler has made of each task, as it is written and with nothing evaluated. A test holds this against
//! Ansible's own loader.

use std::sync::Arc;

use drover_compile::Compiled;
use drover_inventory::tagged::untagged;
use drover_inventory::{Disk, Vars};
use drover_model::playbook::Task;
use drover_project::{Home, PlaybookRuntime, Project};
use drover_variables::context::{Context, Io, View};
use drover_variables::keywords::{Inheritance, Keyword};
use drover_variables::stored;
use drover_variables::world::World;
use serde_json::Value as Json;

pub struct TaskView {
    pub action: String,
    /// Its own, and those that it inherits.
    pub keywords: Vars,
    pub search_path: Vec<String>,
    /// As the host has them, before any task has run.
    pub variables: Vars,
}

/// For each play, its tasks and then its handlers. Those that drover or Ansible add by themselves are left out.
pub fn task_views(compiled: &Compiled, host: &str, runtime: &PlaybookRuntime) -> Vec<Vec<TaskView>> {
    let Some(playbook) = compiled.plan.playbook() else { return Vec::new() };
    let Some(source) = stored::read_source(&playbook.source) else { return Vec::new() };
    let mut project = Project::in_memory(Arc::new(Disk::at("")), runtime);
    if let Home::Folder(root) = source.home {
        project.root = root;
    }
    let world = Arc::new(World::new(Arc::new(project), source.setup, source.variables));
    let view = |task: &Task| {
        let definition = Some(&source.definitions[task.definition]).filter(|it| !it.is_implicit)?;
        let (host, scope) = (Some(host.into()), Some(Arc::clone(&definition.scope)));
        let context = Context::new(
            &world,
            View { host, scope, play: Some(definition.play), ..View::default() },
            Io::Native,
        );
        let written = |tree| untagged(context.written(tree));
        let keyword = |(name, trees): (&String, &'_ Vec<_>)| match Keyword::find(name)?.inheritance {
            Inheritance::All => {
                Some((name.clone(), trees.iter().map(|tree| untagged(context.written(tree))).collect()))
            }
            _ => Some((name.clone(), untagged(context.written(trees.last()?)))),
        };
        let listed = [
            ("when", Json::from_iter(&definition.settings.when)),
            ("tags", compiled.tags[task.definition].clone().into()),
        ];
        let variables = Vec::from_iter(
            context.names().into_iter().filter_map(|name| Some((name.to_owned(), context.find(name).ok()??))),
        );
        Some(TaskView {
            action: definition.action.clone(),
            keywords: definition
                .settings
                .keywords
                .iter()
                .filter_map(keyword)
                .chain(listed.map(|(name, json)| (name.to_owned(), json)))
                .collect(),
            search_path: definition.search_path.iter().map(|folder| world.project.absolute(folder)).collect(),
            variables: variables.iter().map(|(name, tree)| (name.clone(), written(tree))).collect(),
        })
    };
    playbook.plays.iter().map(|play| playbook.tasks_of(play).filter_map(view).collect()).collect()
}
