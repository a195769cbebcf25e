//! One play.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_inventory::SourceError;
use drover_inventory::yaml::{Entry, Node};
use drover_model::Tolerance;
use drover_model::playbook::{Effect, Play, Step, Strategy};
use serde_json::Value as Json;

use super::layout::{Item, Layout, expected_tasks};
use super::task::Sketch;
use super::values::{Reading, TEXT, TRUTH};
use super::whole::Production;
use super::{Compiler, Mode};
use crate::actions::short_name;
use crate::cast::FAULT_TOLERANCE;
use crate::context::{Context, Leave};
use crate::jinja::{Fault, json};
use crate::source::{Inherited, Route};
use crate::tree::{self, Layer};

const LISTS: [&str; 5] = ["roles", "handlers", "pre_tasks", "tasks", "post_tasks"];
const FOR_FACTS: [&str; 3] = ["gather_subset", "gather_timeout", "fact_path"];
const MAX_FAIL: Reading<Option<Tolerance>> = (
    |json| match json {
        Json::Null => Some(None),
        _ => format!("{}%", json::text(json)?.trim().trim_end_matches('%')).parse().ok().map(Some),
    },
    "a percentage, 0 or more",
);

/// What is gathered while one play is read.
#[derive(Default)]
pub(super) struct PlayState {
    pub(super) index: usize,
    pub(super) folder: PathBuf,
    pub(super) hosts: Vec<Arc<str>>,
    /// One list for each role, and the play's own.
    pub(super) handlers: Vec<Vec<Item>>,
    /// Each plain name that a task notifies, with what to report if no handler answers.
    pub(super) notified: Vec<(String, SourceError)>,
    /// Each with whether it is a dependency.
    pub(super) role_names: Vec<(String, bool)>,
    pub(super) has_includes: bool,
    pub(super) may_clear: bool,
}

/// The keywords that only a play has.
#[derive(Default)]
struct Header {
    gathers_facts: Option<bool>,
    forces_handlers: Option<bool>,
    strategy: Option<Strategy>,
    max_fail: Option<Tolerance>,
}

impl Compiler {
    /// The play's variables, and no host's.
    pub(super) fn of_play(&self) -> Context {
        self.context(None, None, Leave::Block).with(|view| view.unknowable = None)
    }

    pub(super) fn play(
        &mut self,
        node: &Node,
        folder: &Path,
        outer: &Inherited,
        production: &mut Production<'_>,
    ) {
        self.play =
            PlayState { index: production.plays.len(), folder: folder.to_owned(), ..PlayState::default() };
        let about = self.play_variables(node, outer, production);
        let (pattern, is_cast_late) = self.select_hosts(node, production);
        let mut inherited = Inherited { vars: Vec::new(), folders: vec![folder.to_owned()], ..outer.clone() };
        let name = node.get("name").filter(|name| !name.is_null()).and_then(|name| self.text(name));
        let name = name.map_or(pattern, |name| self.label(None, &inherited, &name));
        let header = self.header(node, &mut inherited);
        self.play_source().login = inherited.settings.login.clone();
        self.describe_play(about, &name);

        let facts = self.gather_facts(node, &inherited, header.gathers_facts);
        let facts = Vec::from_iter(facts.into_iter().chain(self.check_of_play(node, &inherited, &name)));
        let sections = self.play_lists(node, &inherited);
        self.describe_play(about, &name);
        let (first_step, forces_handlers) =
            (production.steps.len(), header.forces_handlers.or(self.flag("FORCE_HANDLERS")) == Some(true));
        let mut layout = Layout(&mut production.steps);
        layout.items(&facts);
        sections.iter().for_each(|items| layout.section(items, forces_handlers));
        layout.push(Step::End);
        let handlers = layout.handlers(&self.play.handlers);

        let rollout = self.rollout(node, &inherited, &mut production.steps);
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
            is_cast_late,
            ..rollout
        };
        // An include may bring the handler.
        if !self.play.has_includes && !play.excuses_unheard {
            let unheard =
                self.play.notified.drain(..).filter(|(name, _)| play.notified_by(name).next().is_none());
            self.problems.extend(unheard.map(|(_, problem)| problem));
        }
        if self.of_play().variable(FAULT_TOLERANCE) != Ok(None) {
            self.refuse(node.at, format!("`{FAULT_TOLERANCE}` belongs on a group of the inventory"));
        }
        if let Err(problem) = production.director.add_play(&self.of_play(), self.play.index, &self.play.hosts)
            && !is_cast_late
            && self.mode != Mode::ForADaemon
        {
            self.refuse(node.at, problem);
        }
        production.plays.push(play);
    }

    fn describe_play(&mut self, layer: usize, name: &str) {
        let names = |wanted: &[bool]| {
            let names =
                self.play.role_names.iter().filter(|(_, is_dependency)| wanted.contains(is_dependency));
            tree::fixed(Json::from_iter(indexmap::IndexSet::<_>::from_iter(
                names.map(|(name, _)| name.as_str()),
            )))
        };
        let about = [
            ("playbook_dir", tree::Tree::Path(self.play.folder.as_path().into())),
            ("ansible_play_name", tree::fixed(name)),
            ("role_names", names(&[false])),
            ("ansible_play_role_names", names(&[false])),
            ("ansible_dependent_role_names", names(&[true])),
            ("ansible_role_names", names(&[false, true])),
        ];
        self.world_mut().variables.layers[layer] =
            Arc::new(Layer::from_iter(about.map(|(name, tree)| (name.to_owned(), tree))).into());
    }

    /// Gives the pattern, and whether only the run can tell what that is.
    fn select_hosts(&mut self, node: &Node, production: &Production<'_>) -> (String, bool) {
        let Some(written) = node.get("hosts") else {
            self.refuse(node.at, "a play needs `hosts`");
            return Default::default();
        };
        let [hosts, order, serial] =
            ["hosts", "order", "serial"].map(|key| node.get(key).map(|value| self.tree(value)));
        let is_plain = hosts.as_ref().and_then(tree::Tree::literal).is_some();
        let has_template =
            [&hosts, &order, &serial].into_iter().flatten().any(|tree| tree.literal().is_none());
        let source = self.play_source();
        (source.hosts, source.order, source.serial) = (hosts, order, serial);
        let may_read_new_file =
            has_template && !source.chosen_files.is_empty() && !production.director.cast.batches.is_empty();
        let may_change = !is_plain && !production.director.cast.batches.is_empty();
        match production.director.select(&self.of_play(), self.play.index) {
            Ok((pattern, _)) if pattern.trim().is_empty() && is_plain => {
                self.refuse(written.at, "`hosts` is empty")
            }
            Ok((pattern, hosts)) => {
                self.check_pattern(&pattern, Some(written.at));
                self.play.hosts = hosts;
                let reads_hostvars = may_change && written.to_json().to_string().contains("hostvars");
                return (pattern, reads_hostvars || may_read_new_file);
            }
            Err(Fault::Undefined(_)) if may_change => return (json::shown(&written.to_json()), true),
            Err(_) if self.mode == Mode::ForADaemon && !is_plain => {}
            Err(fault) => self.refuse(written.at, format!("`hosts`: {fault}")),
        }
        Default::default()
    }

    fn header(&mut self, node: &Node, inherited: &mut Inherited) -> Header {
        let (mut header, context) = (Header::default(), self.of_play());
        let mut strategy =
            self.world.setup.configuration.text("STRATEGY").map(|name| (name.to_owned(), node.at));
        for entry in node.as_map().unwrap_or_default() {
            match &*entry.key {
                "name" | "hosts" | "order" | "serial" | "vars_files" | "vars_prompt" | "validate_argspec" => {
                }
                key if LISTS.contains(&key) || FOR_FACTS.contains(&key) => {}
                "gather_facts" if entry.value.is_null() => {}
                "gather_facts" => header.gathers_facts = self.settled(entry, &context, TRUTH),
                "force_handlers" => header.forces_handlers = self.settled(entry, &context, TRUTH),
                "max_fail_percentage" => header.max_fail = self.settled(entry, &context, MAX_FAIL).flatten(),
                "strategy" => {
                    strategy = self.settled(entry, &context, TEXT).map(|name| (name, entry.value.at))
                }
                "user" => _ = self.inherit(inherited, &Entry { key: "remote_user".into(), ..entry.clone() }),
                key if !matches!(key, "when" | "notify" | "delegate_to")
                    && self.inherit(inherited, entry) => {}
                key => self.refuse(entry.at, format!("`{key}` is no keyword of a play")),
            }
        }
        let forks = self.world.setup.configuration.count("FORKS").and_then(NonZeroU32::new);
        // Mitogen's strategies differ from Ansible's only in how they reach hosts.
        header.strategy =
            strategy.and_then(|(name, at)| match short_name(&name).trim_start_matches("mitogen_") {
                "linear" => Some(Strategy::Linear),
                "free" => Some(Strategy::Free),
                "host_pinned" => Some(forks.map_or(Strategy::Free, Strategy::Window)),
                other => self.checked(Err(SourceError::at(
                    at,
                    format!("the strategy `{other}` is not supported; use linear, free or host_pinned"),
                ))),
            });
        header
    }

    /// The task that `gather_facts` stands for.
    fn gather_facts(&mut self, play: &Node, outer: &Inherited, is_wanted: Option<bool>) -> Option<Item> {
        let configuration = &self.world.setup.configuration;
        is_wanted.unwrap_or(configuration.text("GATHERING") != Some("explicit")).then_some(())?;
        let mut sketch = Sketch::new(play, outer);
        let definition = &mut sketch.definition;
        (definition.name, definition.action, definition.is_implicit) =
            ("Gathering Facts".to_owned(), "setup".to_owned(), true);
        if configuration.text("FACTS_MODULES").is_some_and(|modules| modules != "smart") {
            (definition.action, definition.route) = ("gather_facts".to_owned(), Route::Plugin);
        }
        for (key, value) in FOR_FACTS.into_iter().filter_map(|key| Some((key, play.get(key)?))) {
            self.require_ansible(value.at, &format!("`{key}`"));
            definition.arguments.insert(key.to_owned(), self.tree(value));
        }
        if outer.tags.is_empty() {
            sketch.own.tags.push("always".to_owned());
        }
        self.draft(sketch, Effect::Action)
    }

    /// `pre_tasks`, the roles with `tasks`, and `post_tasks`. They are read in Ansible's order, but for the first task.
    fn play_lists(&mut self, node: &Node, inherited: &Inherited) -> [Vec<Item>; 3] {
        let early = self
            .awaited_task
            .is_some()
            .then(|| node.get("pre_tasks").map(|tasks| self.tasks(tasks, inherited)).unwrap_or_default());
        let is_public = self.flag("PRIVATE_ROLE_VARS") != Some(true);
        let [mut roles, _, pre_tasks, tasks, post_tasks] = LISTS.map(|key| match (key, node.get(key)) {
            (_, None) => Vec::new(),
            ("pre_tasks", _) if early.is_some() => Vec::new(),
            ("roles", Some(roles)) => self
                .list(roles, "roles")
                .iter()
                .flat_map(|role| self.listed_role(role, inherited, is_public).unwrap_or_default().0)
                .collect(),
            ("handlers", Some(handlers)) => {
                let handlers = self.tasks(handlers, &Inherited { is_handler: true, ..inherited.clone() });
                self.play.handlers.push(handlers);
                Vec::new()
            }
            (_, Some(tasks)) => self.tasks(tasks, inherited),
        });
        roles.extend(tasks);
        [early.unwrap_or(pre_tasks), roles, post_tasks]
    }
}
