//! Tasks that come from other files. An import is replaced by them. An include brings them in when a host gets there.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_actions as actions;
use drover_inventory::yaml::Node;
use drover_inventory::{Position, SourceError, SourceErrorKind};
use drover_jinja::{self as jinja, Fault, Value};
use drover_model::playbook::{Growth, Step, StepIx};
use drover_project::releases::Change;
use drover_project::{NEEDS_A_KEY, folder_of};
use drover_variables::context::Io;
use drover_variables::keywords::{Keyword, Place};
use drover_variables::parents::Inherited;
use drover_variables::source::{Definition, Part, Scope};
use drover_variables::tree::Layer;
use drover_variables::world::World;
use drover_variables::{ListedTask, stored};
use serde_json::{Map, Value as Json, json};

use crate::action::Invocation;
use crate::keywords::VarsOwner;
use crate::layout::{Item, Layout};
use crate::play::PlayState;
use crate::problems::Problems;
use crate::roles::PlayRoles;
use crate::task::TaskBuilder;
use crate::values::TEXT;
use crate::{Compiler, Mode, whole};

/// Includes within each other. One that includes itself must come to an end.
const MAX_INCLUDES: usize = 200;

/// What a host wants from an include.
pub struct Request<'a> {
    pub definition: &'a Definition,
    pub site: StepIx,
    pub name: &'a str,
    /// Any template that is left in what they apply is for each task to evaluate.
    pub arguments: &'a Map<String, Json>,
    /// The loop variables of the includes around it, each with the layer that they fill, and those that have none yet.
    pub outer_loops: Vec<(usize, Vec<(String, Value)>)>,
    pub locals: Vec<(String, Value)>,
    pub own_loop: &'a Map<String, Json>,
    /// Names of tasks are as it sees them.
    pub host: Arc<str>,
}

/// What an include brings in.
#[derive(Clone)]
pub struct Compiled {
    pub growth: Arc<Growth>,
    /// Other loop variables might have given other tasks.
    pub depends_on_items: bool,
}

/// It may block.
pub fn part(world: &World, request: Request<'_>) -> jinja::Result<Compiled> {
    let (mut compiler, play) = (Compiler::new(world.clone(), Mode::Part), request.definition.play);
    let (source, first_layer) = (&world.variables.plays[play], world.variables.layers.len());
    compiler.play = PlayState {
        index: play,
        folder: source.folder.clone(),
        hosts: vec![Arc::clone(&request.host)],
        roles: PlayRoles::new(source.scope.clone()),
        ..PlayState::default()
    };
    let passed_on = request.definition.passed_on.as_deref();
    let mut passed_on = passed_on.cloned().ok_or("the plan is damaged: an include has nothing to pass on")?;
    if passed_on.includes > MAX_INCLUDES {
        return Err(format!("includes are nested more than {MAX_INCLUDES} deep").into());
    }
    let identity = json!([compiler.innermost_layer(&passed_on.params), request.own_loop]);
    let layer = compiler.add_layer(Layer::new());
    passed_on.params.push(layer);
    passed_on.loop_layers.push(layer);
    compiler.loops = request.outer_loops;
    compiler.loops.push((layer, request.locals));
    if let Some(applied) = request.arguments.get("apply") {
        compiler.apply(&mut passed_on, &Node::of_variable(applied, Position::START));
    }
    let items = compiler
        .included((false, identity), request.arguments, &passed_on, Position::START)
        .unwrap_or_default();
    if compiler.seen.has_secrets && !world.setup.keeps_secrets {
        compiler.problems.push(SourceError::new(format!("it has `no_log` or a password: {NEEDS_A_KEY}")));
    }
    if !compiler.problems.is_empty() {
        let unplaced =
            |error: SourceError| if error.file.is_none() { SourceError { at: None, ..error } } else { error };
        let is_rescuable = request.arguments.get("rescuable") != Some(&false.into())
            && compiler.problems.iter().all(SourceError::is_about_unreadable_input);
        let problems =
            Problems::new(compiler.problems.into_iter().map(unplaced).collect(), &Default::default());
        return Err(if is_rescuable { Fault::Final } else { Fault::EndsRun }(problems.to_string()));
    }
    let mut steps = Vec::new();
    let mut layout = Layout(&mut steps);
    layout.items(&items);
    layout.push(Step::Return);
    let handlers = layout.handlers(&compiler.play.roles.handlers());
    // A short one would change names by chance, and a retry must find each task under its old name.
    let secrets =
        Vec::from_iter(world.project.secrets().iter().filter(|it| it.as_short().is_none()).cloned());
    whole::hide_names(&mut steps, &world.project.rights.values.mask().and(&secrets));
    let (variables, definitions) = (&compiler.world.variables, compiler.definitions.len());
    let part = Part {
        first_layer,
        layers: variables.layers.iter().skip(first_layer).cloned().collect(),
        public: compiler.play.roles.publish_in(Scope::default()),
        role_names: compiler.play.roles.names().cloned().collect(),
        definitions: compiler.definitions,
        plugin_folders: world.project.plugin_folders(),
    };
    let source = stored::write_part(&part).map_err(|error| error.to_string())?;
    let (site, name) = (request.site, request.name.to_owned());
    let growth = Growth { site, name, play, steps, handlers, is_for_whole_play: false, definitions, source };
    // An item makes each use of a role another, which matters only where the role runs once.
    let runs_once = request.arguments.get("allow_duplicates") == Some(&false.into());
    Ok(Compiled {
        growth: Arc::new(growth),
        depends_on_items: compiler.seen.has_settled_a_template || runs_once,
    })
}

impl Compiler {
    fn innermost_layer(&self, layers: &[usize]) -> Json {
        layers.last().map_or(json!({}), |&layer| json!(self.world.variables.layers[layer].content))
    }

    fn apply(&mut self, passed_on: &mut Inherited, applied: &Node) {
        self.inherit_vars(passed_on, applied, VarsOwner::TaskOrBlock);
        for entry in self.entries(applied, "a mapping of keywords") {
            if !self.inherit(passed_on, entry, Place::Block) {
                self.refuse(entry.at, format!("`{}` is no keyword that can be applied", entry.key));
            }
        }
    }

    pub(super) fn import(&mut self, builder: TaskBuilder<'_>, invocation: &Invocation) -> Option<Vec<Item>> {
        self.forbid(builder.node, invocation, |key| key == "loop" || key.starts_with("with_"));
        if let Some(public) = invocation.get("public") {
            self.require_release(public.at, "`public` for `import_role`", Change::PublicImports);
        }
        let inherited = self.descend(&builder.own, invocation.at)?;
        let context = self.context(None, Some(&inherited), Io::Allowed);
        let mut arguments = Map::new();
        for entry in &invocation.arguments {
            arguments.extend(
                self.settled(entry, &context, (|json| Some(json.clone()), TEXT.1))
                    .map(|json| (entry.key.to_string(), json)),
            );
        }
        let arguments = actions::adapt(invocation.spec?, arguments).ok()?;
        let at = invocation.get("file").or(invocation.get("name"))?.value.at;
        let vars = self.innermost_layer(&inherited.vars[builder.outer.vars.len()..]);
        self.included((true, json!([vars, {}])), &arguments, &inherited, at)
    }

    /// Of the include's own keywords only its variables, `no_log` and what it applies reach its tasks.
    pub(super) fn include(&mut self, builder: &mut TaskBuilder<'_>, invocation: &Invocation) -> Option<()> {
        self.forbid(builder.node, invocation, |key| {
            !key.starts_with("with_") && key != "listen" && Keyword::at(Place::Include, key).is_none()
        });
        if builder.node.get("vars").is_none() {
            // The last layer is always the include's own, since a role is known by it.
            builder.own.params.push(self.add_layer(Layer::new()));
        }
        let mut passed_on = Inherited {
            params: builder.own.params.clone(),
            includes: builder.outer.includes + 1,
            depth: 0,
            for_imported_handlers: None,
            ..builder.outer.clone()
        };
        passed_on.settings.keywords.extend(
            builder
                .own
                .settings
                .keywords
                .get_key_value("no_log")
                .map(|(name, trees)| (name.clone(), trees.clone())),
        );
        passed_on.settings.collections.clone_from(&builder.own.settings.collections);
        let mut applied = passed_on.clone();
        if let Some(entry) =
            invocation.get("apply").filter(|entry| entry.value.as_map().is_some() && self.mode != Mode::Part)
        {
            // Only a host can tell what its templates come to.
            self.previewing(|this| this.apply(&mut applied, &entry.value));
        }
        if let Some(rescuable) = invocation.get("rescuable") {
            self.require_release(rescuable.at, "`rescuable`", Change::Rescuable);
        }
        self.play.has_includes = true;
        let is_selected = builder.own.is_selected(&self.world.setup);
        if self.mode != Mode::Part && is_selected {
            builder.definition.included = self.preview(builder, invocation, &applied).unwrap_or_default();
        }
        builder.definition.passed_on = Some(passed_on.into());
        if invocation.action.name == "include_role" {
            self.add_parent_role(&mut builder.own);
        }
        Some(())
    }

    /// Finds the tasks and the problems of an include whose name is plain. As in Ansible, the problems matter only if a
    /// host gets there.
    fn preview(
        &mut self,
        builder: &TaskBuilder<'_>,
        invocation: &Invocation,
        passed_on: &Inherited,
    ) -> Option<Vec<ListedTask>> {
        let written = builder
            .definition
            .arguments
            .iter()
            .filter(|(name, _)| *name != "apply")
            .map(|(name, tree)| Some((name.clone(), tree.literal()?)));
        let arguments = written.collect::<Option<Map<_, _>>>().filter(|_| invocation.more.is_empty());
        let Some(arguments) =
            arguments.zip(invocation.spec).and_then(|(arguments, spec)| actions::adapt(spec, arguments).ok())
        else {
            (self.seen.has_unknown_tasks, self.play.may_clear) = (true, true);
            return None;
        };
        if !self.seen.previewed.insert(format!(
            "{} {arguments:?} {:?}",
            self.play.index,
            passed_on.folders.last()
        )) {
            return None;
        }
        let outer = self.descend(&builder.own, invocation.at)?;
        let passed_on = Inherited {
            depth: outer.depth,
            is_conditional: outer.is_conditional || builder.definition.repeat.is_some(),
            ..passed_on.clone()
        };
        // All that the file adds is taken back, but for what has been seen, and for the `group_vars` beside it.
        let (mut world, awaited_task) = (Arc::clone(&self.world), self.awaited_task.clone());
        let (definitions, problems) = (self.definitions.len(), self.problems.len());
        let own_roles = PlayRoles::new(self.play_source().scope.clone());
        let (roles, open_files) =
            (std::mem::replace(&mut self.play.roles, own_roles), std::mem::take(&mut self.open_files));
        let at =
            invocation.get("file").or(invocation.get("name")).map_or(invocation.at, |entry| entry.value.at);
        let items = self.previewing(|this| this.included((false, Json::Null), &arguments, &passed_on, at));
        let mut steps = Vec::new();
        Layout(&mut steps).items(&items.unwrap_or_default());
        Layout(&mut steps).handlers(&self.play.roles.handlers());
        let tasks = steps.iter().filter_map(Step::task);
        let listed = tasks
            .flat_map(|task| ListedTask::with_included(task, self.definitions.get(task.definition)))
            .collect();
        Arc::make_mut(&mut world).variables.inventory = Arc::clone(&self.world.variables.inventory);
        (self.world, self.play.roles, self.open_files, self.awaited_task) =
            (world, roles, open_files, awaited_task);
        self.definitions.truncate(definitions);
        for problem in self.problems.split_off(problems) {
            let is_missing = problem.file.is_none();
            if passed_on.is_conditional && (is_missing || self.has_ansible()) {
                self.warnings.push(self.placed(problem));
            } else {
                self.report(problem);
            }
        }
        Some(listed)
    }

    fn previewing<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let mode = self.mode;
        self.mode = if mode == Mode::ForADaemon { mode } else { Mode::Preview };
        let found = read(self);
        self.mode = mode;
        found
    }

    /// `identity` tells one use of a role from another.
    fn included(
        &mut self,
        (is_import, identity): (bool, Json),
        arguments: &Map<String, Json>,
        inherited: &Inherited,
        at: Position,
    ) -> Option<Vec<Item>> {
        let Some(name) = arguments.get("file").and_then(Json::as_str) else {
            return self.task_role(arguments, (is_import, identity), inherited, at);
        };
        let found = self.project().first_file(
            self.places_for_tasks(inherited, is_import).into_iter().map(|folder| folder.join(name)),
        );
        if found.is_none() {
            let problem = format!("there is no file `{name}` in tasks/ or beside the playbook");
            self.report(SourceError::at(at, problem).of_kind(SourceErrorKind::NotFound));
        }
        self.tasks_file(&found?, at, inherited)
    }

    /// Within a role, an import looks first beside its own file, and an include first in the role's own folder.
    fn places_for_tasks(&self, inherited: &Inherited, is_import: bool) -> Vec<PathBuf> {
        let kinds = if inherited.is_handler { &["handlers", "tasks"][..] } else { &["tasks"] };
        let of_role =
            inherited.roles.last().into_iter().flat_map(|role| {
                kinds.iter().map(|kind| role.folder.join(kind)).chain([role.folder.clone()])
            });
        let (beside, of_role) =
            (Vec::from_iter(inherited.folders.iter().rev().cloned()), Vec::from_iter(of_role));
        let of_play = vec![self.play.folder.clone(), self.play.folder.join("tasks")];
        if is_import { [beside, of_role, of_play] } else { [of_role, beside, of_play] }.concat()
    }

    pub(super) fn tasks_file(
        &mut self,
        path: &Path,
        at: Position,
        inherited: &Inherited,
    ) -> Option<Vec<Item>> {
        let mut inherited = inherited.clone();
        inherited.folders.retain(|folder| folder != folder_of(path));
        inherited.folders.push(folder_of(path).to_owned());
        self.within(path, at, |this, root: &Node| match root.as_list().is_some() || root.is_null() {
            true => Some(this.tasks(root, &inherited)),
            false => this.checked(Err(root.expected("a list of tasks").of_kind(SourceErrorKind::NoTasks))),
        })?
    }
}
