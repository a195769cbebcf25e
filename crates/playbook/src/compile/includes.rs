//! Tasks that come from other files. An import is replaced by them. An include brings them in when a host gets there.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_inventory::yaml::{Entry, Node};
use drover_inventory::{Position, SourceError};
use drover_model::Mask;
use drover_model::playbook::{Growth, Step, StepIx};
use serde_json::{Map, Value as Json};

use super::action::Invocation;
use super::layout::{Item, Layout};
use super::play::PlayState;
use super::roles::RoleUse;
use super::task::Sketch;
use super::values::{TEXT, TRUTH};
use super::{Compiler, Mode, mentions, whole};
use crate::context::Leave;
use crate::project::folder_of;
use crate::releases::Change;
use crate::source::{Definition, Inherited, Part, Scope};
use crate::world::World;
use crate::{ListedTask, NEEDS_A_KEY, Problems, actions, stored, tree};

/// Includes within each other. One that includes itself must come to an end.
const MAX_INCLUDES: usize = 200;
const FOR_INCLUDE_TASKS: &str = "action args collections debugger ignore_errors listen loop loop_control \
    name no_log register run_once tags timeout vars when any_errors_fatal";

/// What a host wants from an include.
pub(crate) struct Request<'a> {
    pub(crate) definition: &'a Definition,
    pub(crate) site: StepIx,
    pub(crate) name: &'a str,
    pub(crate) arguments: &'a Map<String, Json>,
    pub(crate) items: Items<'a>,
    /// Names of tasks are as it sees them.
    pub(crate) host: Arc<str>,
}

/// For which items of the loops around it a part is wanted. Each has the loop variables of one.
#[derive(Clone, Copy)]
pub(crate) enum Items<'a> {
    All(&'a Map<String, Json>),
    Only(&'a Map<String, Json>),
}

/// Why a part cannot serve all items.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Variance {
    Tasks,
    Handlers,
}

/// Compiles what an include brings in. It may block.
pub(crate) fn part(world: &World, request: Request<'_>) -> Result<Result<Growth, Variance>, String> {
    let (mut compiler, play) = (Compiler::new(world.clone(), Mode::Part), request.definition.play);
    let (source, first_layer) = (&world.variables.plays[play], world.variables.layers.len());
    compiler.play = PlayState {
        index: play,
        folder: source.folder.clone(),
        hosts: vec![Arc::clone(&request.host)],
        ..PlayState::default()
    };
    let mut heritage = request
        .definition
        .heritage
        .as_deref()
        .cloned()
        .ok_or("the plan is damaged: an include has nothing to pass on")?;
    if heritage.includes > MAX_INCLUDES {
        return Err(format!("includes are nested more than {MAX_INCLUDES} deep"));
    }
    if let Items::Only(variables) = request.items {
        let layer = variables.iter().map(|(name, json)| (name.clone(), tree::fixed(json.clone())));
        heritage.params.push(compiler.add_layer(layer.collect()));
    }
    let items = compiler
        .included(&request.definition.action, request.arguments, &heritage, Position::START)
        .unwrap_or_default();
    if let Some(variance) = compiler.variance(&request) {
        return Ok(Err(variance));
    }
    if compiler.seen.has_secrets && !world.setup.keeps_secrets {
        compiler.problems.push(SourceError::new(format!("it has `no_log` or a password: {NEEDS_A_KEY}")));
    }
    if !compiler.problems.is_empty() {
        let unplaced =
            |error: SourceError| if error.file.is_none() { SourceError { at: None, ..error } } else { error };
        return Err(Problems::new(
            compiler.problems.into_iter().map(unplaced).collect(),
            &Default::default(),
        )
        .to_string());
    }
    let mut steps = Vec::new();
    let mut layout = Layout(&mut steps);
    layout.items(&items);
    layout.push(Step::Return);
    let handlers = layout.handlers(&compiler.play.handlers);
    // A short one would change names by chance, and a retry must find each task under its old name.
    let secrets =
        Vec::from_iter(world.project.secrets().iter().filter(|it| it.as_short().is_none()).cloned());
    whole::hide_names(&mut steps, &Mask::new(&secrets));
    let (variables, definitions) = (&compiler.world.variables, compiler.definitions.len());
    let (old, new) = (&source.scope, &variables.plays[play].scope);
    let part = Part {
        first_layer,
        layers: variables.layers.iter().skip(first_layer).cloned().collect(),
        public: Scope {
            defaults: new.defaults[old.defaults.len()..].to_vec(),
            vars: new.vars[old.vars.len()..].to_vec(),
            params: Vec::new(),
        },
        definitions: compiler.definitions,
        plugin_folders: world.project.plugin_folders(),
    };
    let source = stored::write_part(&part).map_err(|error| error.to_string())?;
    Ok(Ok(Growth {
        site: request.site,
        name: request.name.to_owned(),
        play,
        steps,
        handlers,
        definitions,
        source,
    }))
}

impl Compiler {
    fn variance(&self, request: &Request<'_>) -> Option<Variance> {
        let variables = match request.items {
            Items::All(variables) if !variables.is_empty() => variables,
            _ => return None,
        };
        // An item makes each use of a role another.
        let runs_once = request.arguments.get("allow_duplicates") == Some(&false.into());
        let tasks_differ =
            self.seen.has_settled_a_template || runs_once && request.definition.repeat.is_some();
        let handlers = self.play.handlers.iter().flatten().filter_map(|item| match item {
            Item::Task { task, .. } => Some(&self.definitions[task.definition]),
            _ => None,
        });
        let handlers_differ = self.seen.has_templated_handler
            || mentions::may_read(handlers, &self.world, |name| variables.contains_key(name));
        handlers_differ.then_some(Variance::Handlers).or(tasks_differ.then_some(Variance::Tasks))
    }

    pub(super) fn import(&mut self, sketch: Sketch<'_>, invocation: &Invocation) -> Option<Vec<Item>> {
        self.forbid(sketch.node, invocation, |key| key == "loop" || key.starts_with("with_"));
        if let Some(public) = invocation.get("public") {
            self.require_release(public.at, "`public` for `import_role`", Change::PublicImports);
        }
        let inherited = self.descend(&sketch.own, invocation.at)?;
        let context = self.context(None, Some(&inherited), Leave::Block);
        let mut arguments = Map::new();
        for entry in &invocation.arguments {
            arguments.extend(
                self.settled(entry, &context, (|json| Some(json.clone()), TEXT.1))
                    .map(|json| (entry.key.to_string(), json)),
            );
        }
        let arguments = actions::adapt(invocation.spec?, arguments).ok()?;
        let at = invocation.get("file").or(invocation.get("name"))?.value.at;
        self.included(&invocation.action.name, &arguments, &inherited, at)
    }

    /// Of the include's own keywords only its variables, `no_log` and what it applies reach its tasks.
    pub(super) fn include(&mut self, sketch: &mut Sketch<'_>, invocation: &Invocation) -> Option<()> {
        self.forbid(sketch.node, invocation, |key| {
            !key.starts_with("with_") && !FOR_INCLUDE_TASKS.split(' ').any(|allowed| allowed == key)
        });
        let mut heritage = Inherited {
            params: sketch.own.params.clone(),
            includes: sketch.outer.includes + 1,
            depth: 0,
            ..sketch.outer.clone()
        };
        heritage.settings.keywords.extend(
            sketch
                .own
                .settings
                .keywords
                .get_key_value("no_log")
                .map(|(name, trees)| (name.clone(), trees.clone())),
        );
        heritage.settings.collections.clone_from(&sketch.own.settings.collections);
        if let Some(applied) = invocation.get("apply").map(|entry| &entry.value) {
            self.inherit_vars(&mut heritage, applied, false);
            for entry in self.entries(applied, "a mapping of keywords") {
                if &*entry.key != "name" && !self.inherit(&mut heritage, entry) {
                    self.refuse(entry.at, format!("`{}` is no keyword that can be applied", entry.key));
                }
            }
        }
        if let Some(rescuable) = invocation.get("rescuable") {
            self.rescuable(sketch, rescuable);
        }
        self.play.has_includes = true;
        let is_selected = sketch.own.is_selected(&self.world.setup.tags, &self.world.setup.skip_tags);
        if self.mode != Mode::Part && is_selected {
            sketch.definition.included = self.preview(sketch, invocation, &heritage).unwrap_or_default();
        }
        let own = sketch.node.get("vars").and_then(Node::as_map).unwrap_or_default();
        sketch.definition.own_names = own.iter().map(|entry| entry.key.to_string()).collect();
        sketch.definition.heritage = Some(heritage.into());
        Some(())
    }

    /// Where this is false, a role that cannot be loaded ends the run for all hosts.
    fn rescuable(&mut self, sketch: &mut Sketch<'_>, entry: &Entry) {
        self.require_release(entry.at, "`rescuable`", Change::Rescuable);
        if self.settled_in(&sketch.own, entry, TRUTH) != Some(false) {
            return;
        }
        sketch.own.fatal = true;
        sketch.own.set("ignore_errors", tree::fixed(false));
        if sketch.outer.is_under_rescue {
            self.refuse(entry.at, "`rescuable: false` is not supported in a block that has a `rescue`");
        }
    }

    /// Finds the tasks and the problems of an include whose name is plain. As in Ansible, the problems matter only if a
    /// host gets there.
    fn preview(
        &mut self,
        sketch: &Sketch<'_>,
        invocation: &Invocation,
        heritage: &Inherited,
    ) -> Option<Vec<ListedTask>> {
        let written =
            sketch.definition.arguments.iter().map(|(name, tree)| Some((name.clone(), tree.literal()?)));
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
            heritage.folders.last()
        )) {
            return None;
        }
        let outer = self.descend(&sketch.own, invocation.at)?;
        let heritage = Inherited {
            depth: outer.depth,
            is_conditional: outer.is_conditional || sketch.definition.repeat.is_some(),
            ..heritage.clone()
        };
        let mode = if self.mode == Mode::ForADaemon { self.mode } else { Mode::Preview };
        // All that the file adds is taken back, but for what has been seen.
        let (world, awaited_task) = (Arc::clone(&self.world), self.awaited_task.clone());
        let (definitions, handlers, problems) =
            (self.definitions.len(), self.play.handlers.len(), self.problems.len());
        let (mode, open_files) =
            (std::mem::replace(&mut self.mode, mode), std::mem::take(&mut self.open_files));
        let named = invocation.get("file").or(invocation.get("name"));
        let items = self.included(
            &invocation.action.name,
            &arguments,
            &heritage,
            named.map_or(invocation.at, |entry| entry.value.at),
        );
        let mut steps = Vec::new();
        Layout(&mut steps).items(&items.unwrap_or_default());
        Layout(&mut steps).handlers(&self.play.handlers[handlers..]);
        let tasks = steps.iter().filter_map(Step::task);
        let listed = tasks
            .flat_map(|task| ListedTask::with_included(task, self.definitions.get(task.definition)))
            .collect();
        (self.world, self.mode, self.open_files, self.awaited_task) = (world, mode, open_files, awaited_task);
        self.definitions.truncate(definitions);
        self.tags.truncate(definitions);
        self.play.handlers.truncate(handlers);
        for problem in self.problems.split_off(problems) {
            let is_missing = problem.file.is_none();
            if heritage.is_conditional && (is_missing || self.has_ansible()) {
                self.warnings.push(self.placed(problem));
            } else {
                self.report(problem);
            }
        }
        Some(listed)
    }

    fn included(
        &mut self,
        action: &str,
        arguments: &Map<String, Json>,
        inherited: &Inherited,
        at: Position,
    ) -> Option<Vec<Item>> {
        let is_import = action.starts_with("import_");
        let Some(name) = arguments.get("file").and_then(Json::as_str) else {
            let role = RoleUse::of_task(arguments, at, is_import, self.flag("PRIVATE_ROLE_VARS"));
            return self.role(&role, inherited.clone()).map(|(items, _)| items);
        };
        let found = self.project().first_file(
            self.places_for_tasks(inherited, is_import).into_iter().map(|folder| folder.join(name)),
        );
        if found.is_none() {
            self.refuse(at, format!("there is no file `{name}` in tasks/ or beside the playbook"));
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
        self.within(path, at, |this, root: &Node| this.tasks(root, &inherited))
    }
}
