//! Lists of tasks, blocks, and single tasks.

use std::sync::Arc;

use drover_inventory::Position;
use drover_inventory::yaml::{Entry, Node};
use drover_model::playbook::{Effect, Meta, Task};
use serde_json::Value as Json;

use super::Compiler;
use super::action::Invocation;
use super::keywords::Inherited;
use super::layout::{Draft, Item};
use super::values::NAMES;
use crate::actions;
use crate::jinja::{Form, is_template, value};
use crate::source::{Definition, Loop, LoopKind};
use crate::tree::{self, Tree};
use crate::world::Stage;

const SECTIONS: [&str; 3] = ["block", "rescue", "always"];

/// A task that is being read.
pub(super) struct Sketch<'n> {
    pub(super) node: &'n Node,
    /// What it inherits from outside, and that with its own keywords added.
    pub(super) outer: &'n Inherited,
    pub(super) own: Inherited,
    pub(super) definition: Definition,
    listen: Vec<String>,
}

impl Compiler<'_> {
    pub(super) fn tasks(&mut self, list: &Node, outer: &Inherited) -> Vec<Item> {
        let mut items = Vec::new();
        for node in self.list(list, "tasks") {
            if !self.spend_effort(node.at) {
                break;
            } else if node.as_map().is_none() {
                self.report(node.expected("a task"));
            } else if SECTIONS.iter().any(|section| node.get(section).is_some()) {
                items.extend(self.block(node, outer).unwrap_or_default());
            } else {
                items.extend(self.task(node, outer).unwrap_or_default());
            }
        }
        items
    }

    fn block(&mut self, node: &Node, outer: &Inherited) -> Option<Vec<Item>> {
        let mut inherited = self.descend(outer, node.at)?;
        self.inherit_vars(&mut inherited, node, false);
        for entry in node.as_map()? {
            if &*entry.key != "name"
                && !SECTIONS.contains(&&*entry.key)
                && !self.inherit(&mut inherited, entry)
            {
                self.refuse(entry.at, format!("the keyword `{}` is not supported on a block", entry.key));
            }
        }
        if node.get("block").is_none() {
            self.refuse(node.at, "`rescue` and `always` belong to a `block`, and this has none");
        }
        // A rescue still catches if tags have emptied it.
        let has_rescue = node.get("rescue").and_then(Node::as_list).is_some_and(|tasks| !tasks.is_empty());
        let [body, rescue, always] = SECTIONS.map(|section| {
            inherited.is_under_rescue = outer.is_under_rescue || has_rescue && section == "block";
            node.get(section).map(|list| self.tasks(list, &inherited)).unwrap_or_default()
        });
        if !has_rescue && always.is_empty() {
            return Some(body);
        }
        if outer.is_handler && !outer.is_included {
            self.refuse(
                node.at,
                "a handler cannot be a block with `rescue` or `always`; let it include a file that has one",
            );
        }
        Some(vec![Item::Block { body, rescue: has_rescue.then_some(rescue), always }])
    }

    fn task(&mut self, node: &Node, outer: &Inherited) -> Option<Vec<Item>> {
        let mut sketch =
            Sketch { node, outer, own: outer.clone(), definition: Definition::default(), listen: Vec::new() };
        let entries = node.as_map()?;
        let is_include = entries.iter().any(|entry| actions::short_name(&entry.key).starts_with("include_"));
        self.inherit_vars(&mut sketch.own, node, is_include);
        let is_unknown =
            |entry: &&Entry| !self.inherit(&mut sketch.own, entry) && !self.task_keyword(&mut sketch, entry);
        let unknown: Vec<_> = entries.iter().filter(is_unknown).collect();
        if let Some(control) = node.get("loop_control") {
            self.loop_control(&mut sketch.definition, control);
        }
        if node.get("local_action").is_some() {
            sketch.own.settings.delegate_to = Some(tree::fixed("localhost"));
        }
        let invocation = self.invocation(node, &unknown)?;
        self.define(&mut sketch, &invocation);
        let (effect, branches) = match invocation.spec.name {
            "import_tasks" | "import_role" => return self.import(sketch, &invocation),
            "include_tasks" | "include_role" => {
                (Effect::Include { branches: Vec::new(), after: 0 }, self.include(&mut sketch, &invocation)?)
            }
            "meta" => (Effect::Meta(self.meta(&sketch, &invocation)?), Vec::new()),
            _ => {
                self.attach_files(&mut sketch, &invocation);
                self.foresee_delegates(&sketch);
                (Effect::Action, Vec::new())
            }
        };
        Some(Vec::from_iter(self.draft(sketch, effect, branches)))
    }

    /// The task that `gather_facts` stands for.
    pub(super) fn gather_facts(&mut self, play: &Node, outer: &Inherited) -> Option<Item> {
        let mut own = outer.clone();
        own.tags.push("always".to_owned());
        let name = "Gathering Facts".to_owned();
        let definition = Definition { name, action: "setup".to_owned(), ..Definition::default() };
        self.draft(
            Sketch { node: play, outer, own, definition, listen: Vec::new() },
            Effect::Action,
            Vec::new(),
        )
    }

    /// False if the entry is no keyword of a task.
    fn task_keyword(&mut self, sketch: &mut Sketch<'_>, entry: &Entry) -> bool {
        let (definition, value) = (&mut sketch.definition, &entry.value);
        let kind = match &*entry.key {
            "loop" | "with_list" => Some(LoopKind::List),
            "with_items" => Some(LoopKind::Items),
            "with_dict" => Some(LoopKind::Entries),
            _ => None,
        };
        match (&*entry.key, kind) {
            (_, Some(_)) if definition.repeat.is_some() => {
                self.refuse(entry.at, "a task has one loop, and this is its second")
            }
            (_, Some(kind)) => {
                let items = match kind {
                    LoopKind::List => self.deferred(entry, (|json| json.as_array().map(drop), "a list")),
                    LoopKind::Items | LoopKind::Entries => self.tree(value),
                };
                let variable = "item".to_owned();
                definition.repeat =
                    Some(Loop { kind, items, variable, index_variable: None, label: None, pause: None });
            }
            ("name", _) if value.is_null() => {}
            ("name", _) => definition.name = self.text(value).unwrap_or_default(),
            ("register", _) => {
                definition.register = self.text(value).map(|name| self.variable_name(&name, value.at))
            }
            ("changed_when", _) => definition.changed_when = self.conditions(value),
            ("failed_when", _) => definition.failed_when = self.conditions(value),
            ("until", _) => definition.until = self.conditions(value),
            ("retries", _) => {
                definition.retries = Some(self.deferred(entry, (value::integer, "a whole number")))
            }
            ("delay", _) => definition.delay = Some(self.seconds(entry)),
            ("listen", _) if sketch.outer.is_handler => {
                sketch.listen = self.settled_in(&sketch.own, entry, NAMES).unwrap_or_default();
            }
            ("args" | "loop_control", _) => {}
            _ => return false,
        }
        true
    }

    fn loop_control(&mut self, definition: &mut Definition, control: &Node) {
        for entry in self.entries(control, "a mapping") {
            let mut name = || self.text(&entry.value).map(|name| self.variable_name(&name, entry.value.at));
            match (&*entry.key, &mut definition.repeat) {
                ("loop_var", Some(repeat)) => repeat.variable = name().unwrap_or_default(),
                ("index_var", Some(repeat)) => repeat.index_variable = name(),
                ("label", Some(repeat)) => repeat.label = Some(self.tree(&entry.value)),
                ("pause", Some(repeat)) => repeat.pause = Some(self.seconds(entry)),
                (key, Some(_)) => {
                    self.refuse(entry.at, format!("`{key}` is not supported in `loop_control`"))
                }
                (_, None) => self.refuse(control.at, "`loop_control` needs a loop"),
            }
        }
    }

    fn define(&mut self, sketch: &mut Sketch<'_>, invocation: &Invocation) {
        let action = invocation.spec.name;
        sketch.definition.action = action.to_owned();
        // A name may show a variable's value, which `no_log` is there to prevent.
        sketch.definition.name = match sketch.definition.name.trim() {
            "" => action.to_owned(),
            name if sketch.own.settings.no_log.is_some() => name.to_owned(),
            name => self.label(&sketch.own, name),
        };
        for entry in &invocation.arguments {
            if (action, &*entry.key) == ("assert", "that") {
                sketch.definition.that = self.conditions(&entry.value);
                continue;
            }
            let tree = self.tree(&entry.value);
            self.check_argument(invocation, entry, &tree);
            sketch.definition.arguments.insert(entry.key.to_string(), tree);
        }
    }

    fn check_argument(&mut self, invocation: &Invocation, entry: &Entry, tree: &Tree) {
        let spec = invocation.spec;
        match (spec.name, spec.argument(&entry.key), tree.literal()) {
            ("set_fact", ..) => {
                self.variable_name(&entry.key, entry.at);
                self.forbid_connection_variable(&entry.key, entry.at);
            }
            ("debug", _, Some(Json::String(expression)))
                if &*entry.key == "var" && !is_template(&expression) =>
            {
                self.check_jinja(Form::Expression, &expression, entry.value.at);
            }
            (_, Some(argument), Some(json)) => {
                if let Err(problem) = actions::convert(spec.name, argument, json) {
                    self.refuse(entry.value.at, problem);
                }
            }
            _ => {}
        }
    }

    fn meta(&mut self, sketch: &Sketch<'_>, invocation: &Invocation) -> Option<Meta> {
        let written = &invocation.get("action")?.value;
        self.allow_only(sketch.node, invocation, &["when", "tags", "vars", "listen", "run_once", "no_log"]);
        Some(match written.as_str().unwrap_or_default() {
            "noop" => Meta::Noop,
            "end_host" => Meta::EndHost,
            "end_batch" => Meta::EndBatch,
            "end_play" => Meta::EndPlay,
            "clear_host_errors" => Meta::ClearHostErrors,
            "flush_handlers" if !sketch.outer.is_handler => Meta::FlushHandlers { after: 0 },
            "flush_handlers" => {
                return self.refuse_meta(written.at, "a handler cannot flush handlers".to_owned());
            }
            other => {
                return self.refuse_meta(written.at, format!("the `meta` action `{other}` is not supported"));
            }
        })
    }

    fn refuse_meta(&mut self, at: Position, message: String) -> Option<Meta> {
        self.refuse(at, message);
        None
    }

    /// Refuses the keywords that would have no effect on this action.
    pub(super) fn allow_only(&mut self, task: &Node, invocation: &Invocation, allowed: &[&str]) {
        let is_allowed = |entry: &&Entry| {
            entry.at == invocation.at || ["name", "args"].iter().chain(allowed).any(|key| **key == *entry.key)
        };
        for entry in task.as_map().unwrap_or_default().iter().filter(|entry| !is_allowed(entry)) {
            self.refuse(entry.at, format!("`{}` does not apply to `{}`", entry.key, invocation.spec.name));
        }
    }

    /// None if tags leave the task out.
    fn draft(&mut self, sketch: Sketch<'_>, effect: Effect, branches: Vec<Vec<Item>>) -> Option<Item> {
        let Sketch { node, mut own, mut definition, listen, .. } = sketch;
        own.is_selected(&self.selection.tags, &self.selection.skip_tags).then_some(())?;
        let facts = definition.arguments.keys().filter(|_| definition.action == "set_fact");
        facts.chain(&definition.register).for_each(|name| self.note_unknowable(name));
        let spec = actions::find(&self.options.actions, &definition.action);
        if let Stage::Compiling { has_facts, .. } = &mut self.world_mut().stage {
            *has_facts |= spec.is_some_and(|spec| spec.gathers_facts);
        }
        // Each host works these out for itself.
        let templated = own.notify.extract_if(.., |notification| is_template(&notification.name));
        definition.notify = templated.map(|notification| Json::from(notification.name).into()).collect();
        // A handler may be flushed within any block.
        definition.is_under_rescue = own.is_under_rescue || own.is_handler;
        definition.mark = own.roles.last().and_then(|role| role.mark.clone());
        let role = own.roles.last().map(|role| format!("{} : ", role.name)).unwrap_or_default();
        let task = Task {
            name: format!("{role}{}", definition.name),
            definition: self.definitions.len(),
            loops: definition.repeat.is_some(),
            once: match effect {
                Effect::Meta(meta) => matches!(meta, Meta::EndBatch | Meta::EndPlay | Meta::ClearHostErrors),
                Effect::Action => own.once || definition.action == "pause",
                Effect::Include { .. } => own.once,
            },
            effect,
            fatal: own.fatal,
            throttle: own.throttle,
            notify: Vec::new(),
        };
        let names = node.get("name").map(|_| [task.name.clone(), definition.name.clone()]);
        (definition.play, definition.scope, definition.settings) =
            (self.plays.len(), Arc::clone(&own.scope), own.settings);
        self.definitions.push(definition);
        Some(Item::Task(Box::new(Draft { task, notify: own.notify, branches, names, listen })))
    }
}
