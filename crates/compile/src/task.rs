//! Lists of tasks, blocks, and single tasks.

use std::sync::Arc;

use drover_inventory::SourceError;
use drover_inventory::yaml::{Entry, Kind, Node};
use drover_jinja::{self as jinja, Form, is_template, json};
use drover_model::playbook::{Effect, Meta, Pace, Task};
use drover_model::{Blob, LOCALHOST};
use drover_project::releases::Change;
use drover_project::short_name;
use drover_variables::keywords::{self, Place};
use drover_variables::parents::Inherited;
use drover_variables::source::{Definition, Loop};
use drover_variables::tree::{self, Layer, Tree};
use serde_json::json;

use crate::action::Invocation;
use crate::keywords::VarsOwner;
use crate::layout::Item;
use crate::values::NAMES;
use crate::{Compiler, Mode};

const SECTIONS: [&str; 3] = ["block", "rescue", "always"];
/// As in Ansible, these take no notice of `when`.
const UNCONDITIONAL_METAS: [&str; 3] = ["noop", "refresh_inventory", "reset_connection"];
/// The `meta` actions that are for the evaluator, and not for the engine.
const EVALUATED_METAS: [&str; 3] = ["clear_facts", "refresh_inventory", "reset_connection"];

/// A task that is being read.
pub(super) struct TaskBuilder<'n> {
    pub(super) node: &'n Node,
    /// What it inherits from outside, and that with its own keywords added.
    pub(super) outer: &'n Inherited,
    pub(super) own: Inherited,
    pub(super) definition: Definition,
    listen: Vec<String>,
    /// That which an `include_role` brings in. It is part of the name of a task that has none.
    included_role: Option<String>,
}

impl<'n> TaskBuilder<'n> {
    pub(super) fn new(node: &'n Node, outer: &'n Inherited) -> Self {
        Self {
            node,
            outer,
            own: outer.clone(),
            definition: Definition::default(),
            listen: Vec::new(),
            included_role: None,
        }
    }
}

impl Compiler {
    pub(super) fn tasks(&mut self, list: &Node, outer: &Inherited) -> Vec<Item> {
        let mut items = Vec::new();
        // Ansible passes over a stray dash.
        for node in self.list(list, "tasks").iter().filter(|node| !node.is_null()) {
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
        self.inherit_vars(&mut inherited, node, VarsOwner::TaskOrBlock);
        for entry in node.as_map()? {
            if !self.inherit(&mut inherited, entry, Place::Block) {
                self.refuse(entry.at, format!("`{}` is no keyword of a block", entry.key));
            }
        }
        if node.get("block").is_none() {
            self.refuse(node.at, "`rescue` and `always` belong to a `block`, and this has none");
        }
        let [body, rescue, always] = SECTIONS
            .map(|section| node.get(section).map(|list| self.tasks(list, &inherited)).unwrap_or_default());
        // A rescue that tags have emptied catches nothing.
        if rescue.is_empty() && always.is_empty() {
            return Some(body);
        }
        if outer.is_handler && outer.includes == 0 {
            self.refuse(
                node.at,
                "a handler cannot be a block with `rescue` or `always`; let it include a file that has one",
            );
        }
        Some(vec![Item::Block { body, rescue: (!rescue.is_empty()).then_some(rescue), always }])
    }

    fn task(&mut self, node: &Node, outer: &Inherited) -> Option<Vec<Item>> {
        let (mut builder, entries) = (TaskBuilder::new(node, outer), node.as_map()?);
        let owner = entries.iter().find_map(|entry| match short_name(&entry.key) {
            "include_tasks" | "include_role" => Some(VarsOwner::Include),
            "import_role" => Some(VarsOwner::Import),
            _ => None,
        });
        self.inherit_vars(&mut builder.own, node, owner.unwrap_or(VarsOwner::TaskOrBlock));
        let is_unknown = |entry: &&Entry| !self.task_keyword(&mut builder, entry);
        let unknown: Vec<_> = entries.iter().filter(is_unknown).collect();
        if let Some(control) = node.get("loop_control") {
            self.loop_control(&mut builder.definition, control);
        }
        if node.get("local_action").is_some() {
            builder.own.settings.set("delegate_to", tree::fixed(LOCALHOST));
        }
        let invocation = self.invocation(node, &unknown, &builder.own.settings.collections)?;
        self.define(&mut builder, &invocation);
        let role = invocation.get("name").filter(|_| invocation.action.name == "include_role");
        builder.included_role = role.and_then(|role| role.value.as_str()).map(str::to_owned);
        let effect = match invocation.spec.map(|spec| spec.name) {
            Some("import_tasks" | "import_role") => return self.import(builder, &invocation),
            Some("include_tasks" | "include_role") => {
                self.include(&mut builder, &invocation).map(|()| Effect::Call)?
            }
            Some("meta") => self.meta(&mut builder, &invocation)?,
            _ => Effect::Action,
        };
        Some(Vec::from_iter(self.draft(builder, effect)))
    }

    /// False if the entry is no keyword of a task.
    fn task_keyword(&mut self, builder: &mut TaskBuilder<'_>, entry: &Entry) -> bool {
        let (definition, value) = (&mut builder.definition, &entry.value);
        match (&*entry.key, entry.key.strip_prefix("with_")) {
            ("loop", _) if value.is_null() => {}
            (key, Some(_)) if value.is_null() => self.refuse(entry.at, format!("`{key}` has no value")),
            ("loop", _) | (_, Some(_)) if definition.repeat.is_some() => {
                self.refuse(entry.at, "a task has one loop, and this is its second")
            }
            ("loop", lookup) | (_, lookup @ Some(_)) => {
                if lookup.is_some_and(|lookup| !matches!(short_name(lookup), "list" | "items" | "dict")) {
                    self.require_ansible(entry.at, &format!("`{}`", entry.key));
                }
                let items = self.tree(value);
                if lookup.is_none() && items.literal().is_some_and(|json| !json.is_array()) {
                    self.refuse(value.at, "`loop`: expected a list");
                }
                definition.repeat = Some(Loop {
                    lookup: lookup.map(|name| short_name(name).to_owned()),
                    items,
                    control: Layer::new(),
                    break_when: Vec::new(),
                });
            }
            ("name", _) if value.is_null() => {}
            ("name", _) => definition.name = self.text(value).unwrap_or_default(),
            ("register", _) if value.is_null() => {}
            ("register", _) if value.as_map().is_some() => definition.projections = self.projections(value),
            ("register", _) => {
                definition.register = self.text(value).map(|name| self.variable_name(&name, value.at))
            }
            ("changed_when", _) => definition.changed_when = self.conditions(value),
            ("failed_when", _) => definition.failed_when = self.conditions(value),
            ("until", _) => definition.until = self.conditions(value),
            ("listen", _) if builder.outer.is_handler => {
                builder.listen = self
                    .checked(NAMES.0(&value.to_json()).ok_or_else(|| value.expected(NAMES.1)))
                    .unwrap_or_default()
            }
            ("action", _) => return false,
            _ => return self.inherit(&mut builder.own, entry, Place::Task),
        }
        true
    }

    /// `register` as a mapping. Its text is an expression, and any other value stands for itself.
    fn projections(&mut self, mapping: &Node) -> Layer {
        self.require_release(mapping.at, "`register` as a mapping", Change::Projections);
        let projection = |entry: &Entry| {
            let tree = match &entry.value.kind {
                Kind::Text(expression) => {
                    self.check_jinja(Form::Expression, expression, entry.value.at);
                    // Only between the braces that print does Ansible double backslashes.
                    Tree::Template(
                        format!("{{% set _value = ({}) %}}{{{{ _value }}}}", expression.trim()).into(),
                    )
                }
                _ => self.tree(&entry.value),
            };
            (self.variable_name(&entry.key, entry.at), tree)
        };
        mapping.as_map().unwrap_or_default().iter().map(projection).collect()
    }

    fn reads_own_results(&self, task: &Definition) -> bool {
        let has_conditions =
            [&task.changed_when, &task.failed_when, &task.until].iter().any(|it| !it.is_empty());
        !task.projections.is_empty()
            || (has_conditions || task.repeat.is_some()) && self.world.setup.has(Change::Projections)
    }

    fn loop_control(&mut self, definition: &mut Definition, control: &Node) {
        let mut unused =
            Loop { lookup: None, items: tree::fixed(()), control: Layer::new(), break_when: Vec::new() };
        let repeat = definition.repeat.as_mut().unwrap_or(&mut unused);
        for entry in self.entries(control, "a mapping") {
            let tree = match &*entry.key {
                "loop_var" | "index_var" => {
                    let name = self.text(&entry.value).unwrap_or_default();
                    if is_template(&name) {
                        self.tree(&entry.value)
                    } else {
                        tree::fixed(self.variable_name(&name, entry.value.at))
                    }
                }
                "label" => self.tree(&entry.value),
                "pause" => self.deferred(&entry.key, &entry.value, keywords::Kind::Seconds),
                "extended" | "extended_allitems" => {
                    self.deferred(&entry.key, &entry.value, keywords::Kind::Truth)
                }
                "break_when" => {
                    self.require_release(entry.at, "`break_when`", Change::BreakWhen);
                    repeat.break_when = self.conditions(&entry.value);
                    continue;
                }
                key => {
                    self.refuse(entry.at, format!("`{key}` is no keyword of `loop_control`"));
                    continue;
                }
            };
            repeat.control.insert(entry.key.to_string(), tree);
        }
    }

    fn meta(&mut self, builder: &mut TaskBuilder<'_>, invocation: &Invocation) -> Option<Effect> {
        let written = &invocation.get("action")?.value;
        builder.definition.repeat = None;
        if written.as_str().is_some_and(|name| UNCONDITIONAL_METAS.contains(&name)) {
            builder.own.settings.when.clear();
        }
        let problem = match written.as_str().unwrap_or_default() {
            // It is a mistake only if it runs, and fails then.
            "flush_handlers" if builder.outer.is_handler => return Some(Effect::Action),
            "end_role" if builder.outer.roles.is_empty() || builder.outer.is_handler => {
                "`end_role` belongs among a role's tasks".to_owned()
            }
            name if EVALUATED_METAS.contains(&name) => {
                self.seen.changes_inventory |= name == "refresh_inventory";
                builder.definition.is_for_all_hosts = name != "reset_connection";
                return Some(Effect::Action);
            }
            name => {
                let metas = [
                    ("noop", Meta::Noop),
                    ("end_host", Meta::EndHost),
                    ("end_role", Meta::EndRole),
                    ("end_batch", Meta::EndBatch),
                    ("end_play", Meta::EndPlay),
                    ("clear_host_errors", Meta::ClearHostErrors),
                    ("flush_handlers", Meta::FlushHandlers { after: 0 }),
                ];
                if name == "end_role" {
                    self.require_release(written.at, "`end_role`", Change::EndRole);
                }
                builder.definition.is_for_all_hosts =
                    matches!(name, "end_batch" | "end_play" | "clear_host_errors");
                self.play.may_clear |= name == "clear_host_errors";
                match metas.into_iter().find(|(known, _)| *known == name) {
                    Some((_, meta)) => return Some(Effect::Meta(meta)),
                    None => format!("there is no `meta` action `{name}`"),
                }
            }
        };
        self.refuse(written.at, problem);
        None
    }

    /// Refuses the keywords that Ansible does not take on this action.
    pub(super) fn forbid(
        &mut self,
        task: &Node,
        invocation: &Invocation,
        is_forbidden: impl Fn(&str) -> bool,
    ) {
        for entry in task
            .as_map()
            .unwrap_or_default()
            .iter()
            .filter(|entry| entry.at != invocation.at && is_forbidden(&entry.key))
        {
            self.refuse(entry.at, format!("`{}` does not apply to `{}`", entry.key, invocation.action.name));
        }
    }

    /// As far as it is known now, and whether a template has a part in it.
    fn planned_pace(&self, definition: &Definition) -> (jinja::Result<Pace>, bool) {
        let mut is_templated = false;
        let written = |_: &str, trees: &[Tree]| {
            let literal = trees.last().and_then(Tree::literal);
            is_templated |= literal.is_none();
            Ok(literal)
        };
        (definition.pace(&self.world.setup, written), is_templated)
    }

    /// None if tags, or `--start-at-task`, leave the task out.
    pub(super) fn draft(&mut self, builder: TaskBuilder<'_>, effect: Effect) -> Option<Item> {
        let TaskBuilder { node, own, mut definition, listen, included_role, .. } = builder;
        own.is_selected(&self.world.setup).then_some(())?;
        let role = own.roles.last().map(|role| format!("{} : ", role.name)).unwrap_or_default();
        let written = std::mem::take(&mut definition.name);
        // Ansible shows an `include_role` without the role that it is in.
        let is_bare = short_name(&definition.action) == "include_role";
        let prefix = if is_bare { "" } else { &role };
        let handlers_name =
            (own.is_handler && !written.is_empty()).then(|| self.name_with_lookups(&own, &written));
        self.seen.has_settled_a_template |= own.is_handler && is_template(&written);
        // A name may show a variable's value, which `no_log` is there to prevent.
        let is_hidden = own.settings.may_hide();
        definition.templated_name =
            (!is_hidden && is_template(&written)).then(|| format!("{prefix}{}", written.trim()));
        definition.name = if is_hidden {
            written.trim().to_owned()
        } else {
            self.label(self.play.hosts.first(), &own, written.trim())
        };
        let name = match (definition.name.as_str(), included_role) {
            ("", Some(included)) => format!("{} : {included}", definition.written_action()),
            ("", None) => format!("{prefix}{}", definition.written_action()),
            (name, _) => format!("{prefix}{name}"),
        };
        if self.mode != Mode::Preview && !own.is_handler && !definition.is_implicit {
            self.awaited_task
                .take_if(|awaited| awaited.is_match(&name) || awaited.is_match(&definition.name));
            self.awaited_task.is_none().then_some(())?;
        }
        let notify = own.settings.keywords.get("notify").filter(|_| !own.is_conditional && !own.is_handler);
        let notified = notify.and_then(|trees| json::names(&trees.last()?.literal()?));
        self.play.surely_notified.extend(notified.into_iter().flatten());
        let facts = definition.arguments.keys().filter(|_| definition.action == "set_fact");
        let registered = definition.register.iter().chain(definition.projections.keys());
        facts.chain(registered).for_each(|name| self.note_unknowable(name));
        let known_as = match written.trim() {
            "" => {
                let that = Vec::from_iter(definition.that.iter().map(ToString::to_string));
                let arguments = json!([definition.arguments, definition.more_arguments, that]).to_string();
                format!("{role}{} ({:.8})", definition.action, Blob::new(arguments).digest.to_string())
            }
            written => format!("{role}{}", handlers_name.as_deref().unwrap_or(written)),
        };
        let once_role = own.roles.last().and_then(|role| role.once).filter(|_| !own.is_handler);
        (definition.play, definition.scope, definition.settings) =
            (self.play.index, Arc::new(own.scope()), own.settings);
        let (pace, is_pace_templated) = self.planned_pace(&definition);
        let pace = self.checked(pace.map_err(|fault| SourceError::at(node.at, fault.to_string())))?;
        let task = Task {
            known_as: (known_as != name).then_some(known_as),
            name,
            place: self.open_files.last().map(|file| format!("{}:{}", file.display(), node.at.line)),
            is_handler: own.is_handler,
            definition: self.definitions.len(),
            loops: definition.repeat.is_some(),
            effect,
            pace,
            is_pace_templated,
            once_role,
            notify: Vec::new(),
        };
        definition.reads_own_results = self.reads_own_results(&definition);
        definition.tags = own.tags;
        self.definitions.push(definition);
        let short_role = role.rsplit('.').next().unwrap_or_default();
        let spellings = |name: String| {
            indexmap::IndexSet::from([format!("{role}{name}"), format!("{short_role}{name}"), name])
        };
        let names = handlers_name.into_iter().flat_map(spellings).collect();
        Some(Item::Task {
            task: Box::new(task),
            names,
            listen: listen.into_iter().flat_map(spellings).collect(),
        })
    }
}
