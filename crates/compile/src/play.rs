//! One play.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_inventory::SourceError;
use drover_inventory::yaml::Node;
use drover_model::playbook::{Effect, Play, Step, Strategy};
use drover_project::releases::Change;
use drover_variables::context::{Context, Io};
use drover_variables::parents::Inherited;
use drover_variables::source::{RoleNames, Route};
use drover_variables::tree::{self, Layer};

use crate::batching::FAULT_TOLERANCE;
use crate::layout::{Item, Layout, expected_tasks};
use crate::roles::{Origin, PlayRoles};
use crate::task::TaskBuilder;
use crate::whole::CompileOutput;
use crate::{Compiler, Mode};

const FOR_FACTS: [&str; 3] = ["gather_subset", "gather_timeout", "fact_path"];

/// What is gathered while one play is read.
#[derive(Default)]
pub(super) struct PlayState {
    pub(super) index: usize,
    pub(super) folder: PathBuf,
    pub(super) hosts: Vec<Arc<str>>,
    /// An earlier play may add hosts or groups.
    pub(super) may_have_new_hosts: bool,
    pub(super) roles: PlayRoles,
    /// Each plain name that a task notifies, with what to report if no handler answers.
    pub(super) notified: Vec<(String, SourceError)>,
    /// Those of them that a task with no condition notifies, which the tags select.
    pub(super) surely_notified: HashSet<String>,
    pub(super) has_includes: bool,
    pub(super) may_clear: bool,
}

impl Compiler {
    /// The play's variables, and no host's.
    pub(super) fn of_play(&self) -> Context {
        self.context(None, None, Io::Allowed).with(|view| view.unknowable = None)
    }

    pub(super) fn play(
        &mut self,
        node: &Node,
        folder: &Path,
        outer: &Inherited,
        output: &mut CompileOutput<'_>,
    ) {
        let (index, may_have_new_hosts) = (output.plays.len(), self.seen.changes_inventory);
        self.play =
            PlayState { index, folder: folder.to_owned(), may_have_new_hosts, ..PlayState::default() };
        let about = self.play_variables(node, outer, output);
        self.play.roles = PlayRoles::new(self.play_source().scope.clone());
        let pattern = self.foresee_hosts(node, output);
        let mut inherited = Inherited { vars: Vec::new(), folders: vec![folder.to_owned()], ..outer.clone() };
        let written_name = node.get("name").filter(|name| !name.is_null()).and_then(|name| self.text(name));
        let name_of = |this: &Self, inherited: &Inherited, pattern: String| {
            written_name.as_ref().map_or(pattern, |name| this.name_with_lookups(inherited, name))
        };
        let name = name_of(self, &inherited, pattern.clone());
        self.play_keywords(node, &mut inherited);
        self.play_source().login = inherited.settings.login();
        self.describe_play(about, &name);

        let check = self.check_of_play(node, &inherited, &name);
        let sections = self.play_lists(node, &inherited);
        // As in Ansible, the play's own keywords see the variables of its roles.
        let (selected, is_batched_late) = self.select_hosts(node, output);
        let name = name_of(self, &inherited, selected.unwrap_or(pattern));
        self.describe_play(about, &name);
        let header = self.header(node);
        let facts = self.gather_facts(node, &inherited, header.gathers_facts);
        // A play that `--start-at-task` passes over gathers nothing.
        let facts = Vec::from_iter(facts.filter(|_| self.awaited_task.is_none()).into_iter().chain(check));
        let (first_step, forces_handlers) =
            (output.steps.len(), header.forces_handlers.or(self.flag("FORCE_HANDLERS")) == Some(true));
        let mut layout = Layout(&mut output.steps);
        layout.items(&facts);
        let flushes = self.keeps_implicit_steps(&inherited);
        for items in &sections {
            if flushes { layout.section(items, forces_handlers) } else { layout.items(items) }
        }
        layout.push(Step::End);
        let handlers = layout.handlers(&self.play.roles.handlers());

        if !flushes && !handlers.is_empty() && sections.iter().any(|items| expected_tasks(items) > 0) {
            self.warn(
                node.at,
                "`--skip-tags` leaves out what is tagged `always`, so this play's handlers do not run",
            );
        }
        let rollout = self.rollout(node, &inherited, &mut output.steps);
        let play = Play {
            name,
            first_step,
            strategy: if rollout.strategy == Strategy::Linear {
                header.strategy.unwrap_or_default()
            } else {
                rollout.strategy
            },
            max_fail: header.max_fail,
            expected_tasks: sections.iter().chain([&facts]).map(|items| expected_tasks(items)).sum(),
            handlers,
            excuses_unheard: self.flag("ERROR_ON_MISSING_HANDLER") == Some(false),
            may_clear: self.play.may_clear,
            is_batched_late,
            ..rollout
        };
        // An include may bring the handler.
        if !self.play.has_includes && !play.excuses_unheard {
            let unheard =
                self.play.notified.drain(..).filter(|(name, _)| play.notified_by(name).next().is_none());
            for (name, problem) in unheard {
                let is_sure = self.play.surely_notified.contains(&name);
                if is_sure { &mut self.problems } else { &mut self.warnings }.push(problem);
            }
        }
        if self.of_play().variable(FAULT_TOLERANCE) != Ok(None) {
            self.refuse(node.at, format!("`{FAULT_TOLERANCE}` belongs on a group of the inventory"));
        }
        if let Err(problem) = output.planner.add_play(&self.of_play(), self.play.index, &self.play.hosts)
            && !is_batched_late
            && self.mode != Mode::ForADaemon
        {
            self.refuse(node.at, problem.to_string());
        }
        output.plays.push(play);
    }

    fn describe_play(&mut self, layer: usize, name: &str) {
        let mut magic = Layer::from([
            ("playbook_dir".to_owned(), tree::Tree::Path(self.play.folder.as_path().into())),
            ("ansible_play_name".to_owned(), tree::fixed(name)),
        ]);
        RoleNames::list_in(self.play.roles.names(), &mut magic);
        self.world_mut().variables.layers[layer] = Arc::new(magic.into());
    }

    /// The task that `gather_facts` stands for.
    fn gather_facts(&mut self, play: &Node, outer: &Inherited, is_wanted: Option<bool>) -> Option<Item> {
        let configuration = &self.world.setup.configuration;
        is_wanted.unwrap_or(configuration.text("GATHERING") != Some("explicit")).then_some(())?;
        let mut builder = TaskBuilder::new(play, outer);
        let definition = &mut builder.definition;
        (definition.name, definition.action, definition.is_implicit) =
            (drover_model::playbook::Task::GATHERING_FACTS.to_owned(), "setup".to_owned(), true);
        if configuration.text("FACTS_MODULES").is_some_and(|modules| modules != "smart") {
            (definition.action, definition.route) = ("gather_facts".to_owned(), Route::Plugin);
        }
        for key in FOR_FACTS.into_iter().filter(|_| self.world.setup.predates(Change::NoSettingsForFacts)) {
            let set = configuration.text(&key.to_uppercase());
            definition
                .arguments
                .extend(set.map(|text| (key.to_owned(), drover_variables::tree::fixed(text))));
        }
        for (key, value) in FOR_FACTS.into_iter().filter_map(|key| Some((key, play.get(key)?))) {
            self.require_ansible(value.at, &format!("`{key}`"));
            definition.arguments.insert(key.to_owned(), self.tree(value));
        }
        builder.own.settings.set("run_once", tree::fixed(false));
        builder.own.settings.when.truncate(self.conditions_for_facts);
        if outer.tags.is_empty() {
            builder.own.tags.push("always".to_owned());
        }
        self.draft(builder, Effect::Action)
    }

    /// `pre_tasks`, the roles with `tasks`, and `post_tasks`.
    fn play_lists(&mut self, node: &Node, inherited: &Inherited) -> [Vec<Item>; 3] {
        let section = |this: &mut Self, key, origin| {
            this.play.roles.importer = origin;
            node.get(key).map(|tasks| this.tasks(tasks, inherited)).unwrap_or_default()
        };
        // An import may use the roles' variables, but `--start-at-task` must meet the tasks in their order.
        let early = self.awaited_task.is_some().then(|| section(self, "pre_tasks", Origin::PreTasks));
        self.play.roles.importer = Origin::TasksOfRoles;
        let listed = node.get("roles").map(|roles| self.list(roles, "roles")).unwrap_or_default();
        let mut main = Vec::from_iter(
            listed.iter().flat_map(|role| self.play_role(role, inherited).unwrap_or_default()),
        );
        let pre_tasks = early.unwrap_or_else(|| section(self, "pre_tasks", Origin::PreTasks));
        main.extend(section(self, "tasks", Origin::Tasks));
        let post_tasks = section(self, "post_tasks", Origin::PostTasks);
        // They come last, since their names may use the variables of any role.
        if let Some(handlers) = node.get("handlers") {
            let mut outer = Inherited { is_handler: true, ..inherited.clone() };
            // The condition of an `import_playbook` does not reach them.
            outer.settings.when.clear();
            let handlers = self.tasks(handlers, &outer);
            self.play.roles.add_own_handlers(handlers);
        }
        [pre_tasks, main, post_tasks]
    }
}
