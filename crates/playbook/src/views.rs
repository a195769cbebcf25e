//! What the compiler has made of each task, as it is written and with nothing evaluated. A test holds this against
//! Ansible's own loader.

use std::collections::HashMap;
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
    /// As the host has them, before any task has run. Tasks of one scope share them.
    pub variables: Arc<Vars>,
}

/// For each play, its tasks and then its handlers. Those that drover or Ansible add by themselves are left out.
pub fn task_views(compiled: &Compiled, host: &str, runtime: &PlaybookRuntime) -> Vec<Vec<TaskView>> {
    let Some(playbook) = compiled.plan.playbook() else { return Vec::new() };
    let Some(source) = stored::read_source(&playbook.source) else { return Vec::new() };
    let mut project = Project::in_memory(Arc::new(Disk::at("")), runtime);
    if let Home::Folder(root) = source.home {
        project.root = root;
    }
    project.hash_behaviour = source.setup.hash_behaviour();
    // As in a run, some variables depend on the installed ansible-core.
    project.helper = runtime.ansible.as_ref().map(|ansible| project.new_helper(ansible, &source.setup));
    project.helper.iter().for_each(|helper| _ = helper.about());
    let world = Arc::new(World::new(Arc::new(project), source.setup, source.variables));
    let mut by_scope = HashMap::new();
    let mut view = |task: &Task| {
        let definition = Some(&source.definitions[task.definition]).filter(|it| !it.is_implicit)?;
        let (host, scope) = (Some(host.into()), Some(Arc::clone(&definition.scope)));
        let context = Context::new(
            &world,
            View { host, scope, play: Some(definition.play), ..View::default() },
            Io::Native,
        );
        let written = |tree: &_| untagged(context.written(tree));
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
        let variables =
            by_scope.entry((definition.play, Arc::as_ptr(&definition.scope))).or_insert_with(|| {
                let entry = |name: &str| Some((name.to_owned(), written(&context.find(name).ok()??)));
                Arc::new(context.names().into_iter().filter_map(entry).collect())
            });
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
            variables: Arc::clone(variables),
        })
    };
    playbook.plays.iter().map(|play| playbook.tasks_of(play).filter_map(&mut view).collect()).collect()
}
