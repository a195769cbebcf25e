//! The keywords that pass from a play, a role, a block or an import to the tasks within.

use drover_helper::Question;
use drover_inventory::yaml::{Entry, Kind, Node};
use drover_inventory::{Position, SourceError};
use drover_jinja::{Form, is_template, json};
use drover_model::LOCALHOST;
use drover_project::releases::Change;
use drover_project::short_name;
use drover_project::words::{is_variable_name, without_braces};
use drover_variables::context::{Context, Io};
use drover_variables::keywords::{self, Keyword, Place};
use drover_variables::parents::{Inherited, Settings};
use drover_variables::source::Condition;
use drover_variables::tree::Tree;
use serde_json::Value as Json;

use crate::values::{NAMES, Reading};
use crate::{Compiler, Mode};

/// Blocks, imports and roles within each other. Compiling them recurses.
const MAX_DEPTH: usize = 32;

/// What has a keyword `vars`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum VarsOwner {
    /// Ansible drops those of its variables that are called `tags` or `when`.
    TaskOrBlock,
    /// That of a role or a playbook.
    Import,
    /// Its variables outrank facts.
    Include,
}

impl Compiler {
    /// A copy for what lies one level further in.
    pub(super) fn descend(&mut self, outer: &Inherited, at: Position) -> Option<Inherited> {
        if outer.depth == MAX_DEPTH {
            self.refuse(at, format!("blocks, imports and roles are nested more than {MAX_DEPTH} deep"));
            return None;
        }
        Some(outer.passed_on())
    }

    /// Whether the tags leave in a step that Ansible adds by itself, which has the tag `always`.
    pub(super) fn keeps_implicit_steps(&self, outer: &Inherited) -> bool {
        let (setup, tags) = (&self.world.setup, [&outer.tags[..], &["always".to_owned()]].concat());
        !setup.follows(Change::SelectedImplicitSteps) || setup.selects(&tags)
    }

    /// Settles a keyword with the variables that no host has a part in, as Ansible does.
    pub(super) fn settled_in<T>(
        &mut self,
        inherited: &Inherited,
        entry: &Entry,
        reading: Reading<T>,
    ) -> Option<T> {
        let context = self.context(None, Some(inherited), Io::Allowed);
        self.settled(entry, &context, reading)
    }

    /// A name as the host sees it, or as it is written if only the run can tell.
    pub(super) fn label(
        &self,
        host: Option<&std::sync::Arc<str>>,
        inherited: &Inherited,
        text: &str,
    ) -> String {
        // A task's name is for all items of the loops around it.
        rendered(text, || {
            self.context(host, Some(inherited), Io::Native).with(|view| view.loops.retain(|_| host.is_none()))
        })
    }

    /// Tasks notify a handler by its name, and read a play's as a variable, so those are worth a lookup.
    pub(super) fn name_with_lookups(&self, inherited: &Inherited, text: &str) -> String {
        rendered(text, || self.context(None, Some(inherited), Io::Allowed))
    }

    /// Other keywords may use the variables, so they are read first.
    pub(super) fn inherit_vars(&mut self, inherited: &mut Inherited, node: &Node, owner: VarsOwner) {
        let Some(vars) = node.get("vars") else { return };
        for entry in vars.as_map().unwrap_or_default().iter().filter(|entry| !is_variable_name(&entry.key)) {
            self.variable_name(&entry.key, entry.at);
        }
        let mut layer = self.keyword_variables(vars);
        for name in ["tags", "when"].into_iter().filter(|_| owner == VarsOwner::TaskOrBlock) {
            if layer.shift_remove(name).is_some() {
                self.warn(
                    vars.at,
                    format!("as in Ansible, a task or a block cannot set a variable `{name}`"),
                );
            }
        }
        if owner == VarsOwner::Include { &mut inherited.params } else { &mut inherited.vars }
            .push(self.add_layer(layer));
    }

    /// Reads a keyword that tasks inherit, or that is evaluated for each host. False if it is no keyword of that place.
    pub(super) fn inherit(&mut self, inherited: &mut Inherited, entry: &Entry, place: Place) -> bool {
        let Some(keyword) = Keyword::at(place, &entry.key) else { return false };
        let (value, mut own) = (&entry.value, Settings::default());
        match keyword.name {
            "when" => {
                own.when = self.conditions(value);
                inherited.is_conditional = true;
            }
            "tags" => {
                let tags = self.settled_in(inherited, entry, NAMES).unwrap_or_default();
                // Commas part only a text that is written there, and neither a list's items nor a template's value.
                match value.as_str().filter(|text| !is_template(text)) {
                    Some(text) => inherited.tags.extend(text.split(',').map(|tag| tag.trim().to_owned())),
                    None => inherited.tags.extend(tags),
                }
                self.seen.tags.extend(inherited.tags.iter().cloned());
            }
            "collections" => {
                let names =
                    json::names(&value.to_json()).ok_or_else(|| value.expected("a list of collections"));
                // A playbook's own collection comes first.
                inherited.settings.collections.retain(|_| place == Place::Play);
                let (list, names) =
                    (&mut inherited.settings.collections, self.checked(names).unwrap_or_default());
                let lacks_ansibles = !names.is_empty() && !names_ansibles_own(&names);
                list.extend(names.into_iter().chain(lacks_ansibles.then(|| "ansible.legacy".to_owned())));
            }
            "module_defaults" => self.read_defaults(&mut own, value),
            "debugger" if value.is_null() || value.as_str() == Some("never") => {}
            "debugger" => {
                self.refuse(entry.at, "drover has no debugger; a failed task can be retried instead")
            }
            "environment" => {
                for mapping in value.one_or_more() {
                    own.set(keyword.name, self.deferred(&entry.key, mapping, keyword.kind));
                }
            }
            name if keyword.is_resolved() => {
                let tree = self.deferred(name, value, keyword.kind);
                self.note_keyword(entry, tree.literal());
                own.set(name, tree);
            }
            // The reader of that place has it.
            _ => {}
        }
        inherited.add(place, own);
        true
    }

    /// What follows from a keyword before the run. It has no `literal` if it is a template.
    fn note_keyword(&mut self, entry: &Entry, literal: Option<Json>) {
        let at = entry.value.at;
        match (&*entry.key, literal.as_ref().and_then(Json::as_str).map(short_name)) {
            ("no_log", _) => {
                self.seen.has_secrets |= literal.is_none_or(|json| json::truth(&json) == Some(true))
            }
            ("delegate_to", name) => self.seen.has_unknown_reader |= name != Some(LOCALHOST),
            ("notify", _) => entry.value.one_or_more().iter().for_each(|name| self.note_notification(name)),
            ("connection", Some(kind))
                if !matches!(kind, "local" | "ssh" | "smart" | "paramiko" | "paramiko_ssh") =>
            {
                self.require_ansible(at, &format!("the connection `{kind}`"));
            }
            // These belong to connections that Ansible's own plugins make.
            ("become_method", Some(method @ ("runas" | "enable" | "ansible.netcommon.enable"))) => {
                self.require_ansible(at, &format!("the `become_method` {method}"));
            }
            ("become_method", Some(method))
                if method
                    .trim_start_matches("community.general.")
                    .parse::<drover_model::EscalationMethod>()
                    .is_err() =>
            {
                self.refuse(
                    at,
                    format!("the `become_method` {method} is not supported; use sudo, su or doas"),
                );
            }
            _ => {}
        }
    }

    /// An inner entry takes the place of an outer one for the same action or group.
    fn read_defaults(&mut self, own: &mut Settings, defaults: &Node) {
        for mapping in defaults.one_or_more() {
            for Entry { key, at, value, .. } in self.entries(mapping, "a mapping of actions") {
                let actions = match key.strip_prefix("group/") {
                    Some(_) if self.mode == Mode::ForADaemon => Ok(Vec::new()),
                    Some(group) => self
                        .world
                        .project
                        .ask("a group in `module_defaults`", &Question::ActionGroup { name: group }),
                    None => Ok(Vec::from_iter(self.resolved(key, &[], *at).map(|resolved| resolved.name))),
                };
                let actions: Vec<String> = self
                    .checked(actions.map_err(|problem| SourceError::at(*at, problem.to_string())))
                    .unwrap_or_default();
                let name = actions
                    .first()
                    .filter(|_| !key.starts_with("group/"))
                    .map_or_else(|| key.to_string(), Clone::clone);
                own.module_defaults.insert(name, (actions, self.tree(value)));
            }
        }
    }

    /// A keyword that is evaluated for each host. A plain value is checked now.
    pub(super) fn deferred(&mut self, name: &str, value: &Node, kind: keywords::Kind) -> Tree {
        let tree = self.tree(value);
        if let Some(expected) = tree.literal().and_then(|json| kind.expected_for(&json)) {
            self.refuse(value.at, format!("`{name}`: expected {expected}"));
        }
        tree
    }

    fn note_notification(&mut self, node: &Node) {
        if let Some(name) = json::text(&node.to_json()).filter(|name| !node.is_null() && !is_template(name)) {
            let if_unheard =
                SourceError::at(node.at, format!("no handler is called `{name}`, or listens to it"));
            self.play.notified.push((name, self.placed(if_unheard)));
        }
    }

    /// One condition or a list of them.
    pub(super) fn conditions(&mut self, node: &Node) -> Vec<Condition> {
        node.one_or_more().iter().filter_map(|node| self.condition(node)).collect()
    }

    fn condition(&mut self, node: &Node) -> Option<Condition> {
        let written = match &node.kind {
            Kind::Null => return None,
            // From 2.19 on it is a mistake, unless a setting that only Ansible reads allows it.
            Kind::Text(text) if text.trim().is_empty() => {
                return self
                    .world
                    .setup
                    .has(Change::TaggedValues)
                    .then(|| Condition::Expression(String::new()));
            }
            Kind::Text(text) => text.trim(),
            Kind::Bool(holds) => return Some(Condition::Written(*holds)),
            Kind::Number(number) => return Some(Condition::Expression(number.to_string())),
            Kind::Tagged(..) | Kind::Opened(..) | Kind::List(_) | Kind::Map(_) => {
                return self.checked(Err(node.expected("a condition")));
            }
        };
        if without_braces(written).contains("{{") && !self.has_ansible() {
            self.refuse(
                node.at,
                format!(
                    "a condition is an expression already, so name variables without `{{{{ }}}}`; {}",
                    drover_helper::needs_ansible("anything else")
                ),
            );
        } else {
            self.check_jinja(Form::Expression, without_braces(written), node.at);
        }
        Some(Condition::Expression(written.to_owned()))
    }
}

/// As it is written, if it cannot be evaluated.
fn rendered(text: &str, context: impl FnOnce() -> Context) -> String {
    let rendered = is_template(text).then(|| context().text(&Json::from(text).into()).ok());
    rendered.flatten().unwrap_or_else(|| text.to_owned())
}

/// A list of collections that has neither of Ansible's own gets one of them at its end.
pub(super) fn names_ansibles_own(collections: &[String]) -> bool {
    collections.iter().any(|name| matches!(name.as_str(), "ansible.builtin" | "ansible.legacy"))
}
