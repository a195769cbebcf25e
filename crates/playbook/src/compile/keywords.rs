//! The keywords that pass from a play, a role, a block or an import to the tasks within.

use std::num::NonZeroU32;

use drover_inventory::yaml::{Entry, Kind, Node};
use drover_inventory::{Position, SourceError};
use drover_model::LOCALHOST;
use serde_json::{Value as Json, json};

use super::values::{COUNT, NAMES, Reading, SECONDS, TEXT, TRUTH};
use super::{Compiler, Mode};
use crate::actions::short_name;
use crate::context::Leave;
use crate::jinja::{Form, is_template, json};
use crate::source::Inherited;
use crate::tree::{self, Tree};
use crate::words::{is_variable_name, without_braces};

/// Blocks, imports and roles within each other. Compiling them recurses.
const MAX_DEPTH: usize = 32;

impl Inherited {
    /// Whether `--tags` and `--skip-tags` let the task run.
    pub(super) fn is_selected(&self, only: &[String], skip: &[String]) -> bool {
        let has = |tag: &str| self.tags.iter().any(|own| own == tag);
        let is_named = |tag: &String| match tag.as_str() {
            "untagged" if self.tags.is_empty() => true,
            "tagged" => !self.tags.is_empty() && !has("never"),
            tag => has(tag),
        };
        let lists = |tags: &[String], wanted| tags.iter().any(|tag| tag == wanted);
        let is_wanted = has("always")
            || ((only.is_empty() || lists(only, "all")) && !has("never"))
            || only.iter().any(is_named);
        let is_skipped = skip.iter().any(is_named) || (lists(skip, "all") && !has("always"));
        self.is_handler || (is_wanted && !is_skipped)
    }

    pub(super) fn set(&mut self, keyword: &str, tree: Tree) {
        push(self.settings.keywords.entry(keyword.to_owned()).or_default(), tree);
    }
}

/// Only a template can be omitted, and let an outer value hold.
fn push(trees: &mut Vec<Tree>, tree: Tree) {
    if tree.literal().is_some() {
        trees.clear();
    }
    trees.push(tree);
}

impl Compiler {
    /// A copy for what lies one level further in.
    pub(super) fn descend(&mut self, outer: &Inherited, at: Position) -> Option<Inherited> {
        if outer.depth == MAX_DEPTH {
            self.refuse(at, format!("blocks, imports and roles are nested more than {MAX_DEPTH} deep"));
            return None;
        }
        Some(Inherited { depth: outer.depth + 1, ..outer.clone() })
    }

    /// Settles a keyword as the play's first host sees it, which is how Ansible does.
    pub(super) fn settled_in<T>(
        &mut self,
        inherited: &Inherited,
        entry: &Entry,
        reading: Reading<T>,
    ) -> Option<T> {
        let context = self.context(self.play.hosts.first(), Some(inherited), Leave::Block);
        self.settled(entry, &context, reading)
    }

    /// A name as the host sees it, or as it is written if only the run can tell.
    pub(super) fn label(
        &self,
        host: Option<&std::sync::Arc<str>>,
        inherited: &Inherited,
        text: &str,
    ) -> String {
        let rendered = is_template(text)
            .then(|| self.context(host, Some(inherited), Leave::Native).text(&Json::from(text).into()).ok());
        rendered.flatten().unwrap_or_else(|| text.to_owned())
    }

    /// Other keywords may use the variables, so they are read first.
    pub(super) fn inherit_vars(&mut self, inherited: &mut Inherited, owner: &Node, as_params: bool) {
        let Some(vars) = owner.get("vars") else { return };
        for entry in vars.as_map().unwrap_or_default().iter().filter(|entry| !is_variable_name(&entry.key)) {
            self.variable_name(&entry.key, entry.at);
        }
        let layer = self.keyword_variables(vars);
        if as_params { &mut inherited.params } else { &mut inherited.vars }.push(self.add_layer(layer));
    }

    /// False if the entry is no such keyword.
    pub(super) fn inherit(&mut self, inherited: &mut Inherited, entry: &Entry) -> bool {
        let (key, value) = (&*entry.key, &entry.value);
        match key {
            "vars" => {}
            "when" => {
                inherited.settings.when.extend(self.conditions(value));
                inherited.is_conditional = true;
            }
            "environment" => {
                let is_mapping: Reading<()> = (|json| json.as_object().map(drop), "a mapping");
                let mappings = value.one_or_more().iter();
                inherited.settings.environment.extend(mappings.map(|value| {
                    self.deferred(&Entry { value: value.clone(), ..entry.clone() }, is_mapping)
                }));
            }
            "become" | "become_user" | "become_method" | "become_exe" | "become_flags" | "connection"
            | "port" | "remote_user" => self.inherit_login(inherited, entry),
            "check_mode" | "diff" | "delegate_facts" | "ignore_errors" | "ignore_unreachable" | "no_log" => {
                let tree = self.deferred(entry, TRUTH);
                self.seen.has_secrets |=
                    key == "no_log" && tree.literal().is_none_or(|json| json::truth(&json) == Some(true));
                inherited.set(key, tree);
            }
            "delegate_to" => {
                let tree = self.deferred(entry, TEXT);
                self.seen.has_unknown_reader |= tree.literal().is_none_or(|name| name != LOCALHOST);
                inherited.set(key, tree);
            }
            "timeout" => inherited.set(key, self.deferred(entry, SECONDS)),
            "any_errors_fatal" => {
                inherited.fatal = self.settled_in(inherited, entry, TRUTH).unwrap_or(inherited.fatal)
            }
            "run_once" => inherited.once = self.settled_in(inherited, entry, TRUTH).unwrap_or(inherited.once),
            "throttle" => {
                inherited.throttle =
                    self.settled_in(inherited, entry, COUNT).map_or(inherited.throttle, NonZeroU32::new)
            }
            "tags" => {
                let tags = self.settled_in(inherited, entry, NAMES).unwrap_or_default();
                inherited
                    .tags
                    .extend(tags.iter().flat_map(|tags| tags.split(',')).map(|tag| tag.trim().to_owned()));
                self.seen.tags.extend(inherited.tags.iter().cloned());
            }
            "notify" => inherited.settings.notify = self.notifications(value),
            "collections" => {
                let own = self
                    .checked(
                        crate::cast::names(&value.to_json())
                            .ok_or_else(|| value.expected("a list of collections")),
                    )
                    .unwrap_or_default();
                inherited.settings.collections = own
                    .into_iter()
                    .filter(|name| !matches!(name.as_str(), "ansible.builtin" | "ansible.legacy"))
                    .collect();
            }
            "module_defaults" => self.inherit_defaults(inherited, value),
            "debugger" if value.as_str() == Some("never") => {}
            "debugger" => {
                self.refuse(entry.at, "drover has no debugger; a failed task can be retried instead")
            }
            _ => return false,
        }
        true
    }

    fn inherit_login(&mut self, inherited: &mut Inherited, entry: &Entry) {
        let tree =
            if &*entry.key == "become" { self.deferred(entry, TRUTH) } else { self.deferred(entry, TEXT) };
        match (&*entry.key, tree.literal().as_ref().and_then(Json::as_str).map(short_name)) {
            ("connection", Some(kind))
                if !matches!(kind, "local" | "ssh" | "smart" | "paramiko" | "paramiko_ssh") =>
            {
                self.require_ansible(entry.value.at, &format!("the connection `{kind}`"));
            }
            ("become_method", Some(method))
                if method
                    .trim_start_matches("community.general.")
                    .parse::<drover_model::EscalationMethod>()
                    .is_err() =>
            {
                self.refuse(
                    entry.value.at,
                    format!("the `become_method` {method} is not supported; use sudo, su or doas"),
                );
            }
            _ => {}
        }
        push(
            inherited
                .settings
                .login
                .entry(format!("ansible_{}", entry.key.trim_start_matches("remote_")))
                .or_default(),
            tree,
        );
    }

    /// An inner entry takes the place of an outer one for the same action or group.
    fn inherit_defaults(&mut self, inherited: &mut Inherited, defaults: &Node) {
        for mapping in defaults.one_or_more() {
            for Entry { key, at, value, .. } in self.entries(mapping, "a mapping of actions") {
                let actions = match key.strip_prefix("group/") {
                    Some(_) if self.mode == Mode::ForADaemon => Ok(Vec::new()),
                    Some(group) => self
                        .world
                        .project
                        .ask("a group in `module_defaults`", json!({"ask": "action_group", "name": group})),
                    None => Ok(Vec::from_iter(self.resolved(key, &[], *at).map(|resolved| resolved.name))),
                };
                let actions: Vec<String> = self
                    .checked(actions.map_err(|problem| SourceError::at(*at, problem)))
                    .unwrap_or_default();
                let name = actions
                    .first()
                    .filter(|_| !key.starts_with("group/"))
                    .map_or_else(|| key.to_string(), Clone::clone);
                inherited.settings.module_defaults.insert(name, (actions, self.tree(value)));
            }
        }
    }

    /// A keyword that is evaluated for each host. A plain value is checked now.
    pub(super) fn deferred<T>(&mut self, entry: &Entry, (read, expected): Reading<T>) -> Tree {
        let tree = self.tree(&entry.value);
        if tree.literal().is_some_and(|json| !json.is_null() && read(&json).is_none()) {
            self.refuse(entry.value.at, format!("`{}`: expected {expected}", entry.key));
        }
        tree
    }

    fn notifications(&mut self, names: &Node) -> Vec<Tree> {
        let nodes = names.one_or_more().iter().filter(|node| !node.is_null());
        let notification = |node: &Node| {
            let name = self.text(node)?;
            if is_template(&name) {
                return Some(self.tree(node));
            }
            let if_unheard = self
                .placed(SourceError::at(node.at, format!("no handler is called `{name}`, or listens to it")));
            self.play.notified.push((name.clone(), if_unheard));
            Some(tree::fixed(name))
        };
        nodes.filter_map(notification).collect()
    }

    /// One condition or a list of them.
    pub(super) fn conditions(&mut self, node: &Node) -> Vec<String> {
        node.one_or_more().iter().filter_map(|node| self.condition(node)).collect()
    }

    fn condition(&mut self, node: &Node) -> Option<String> {
        let written = match &node.kind {
            Kind::Null => return None,
            Kind::Text(text) => Some(text.trim()).filter(|text| !text.is_empty())?,
            Kind::Bool(_) | Kind::Number(_) => return Some(node.to_json().to_string()),
            Kind::Tagged(..) | Kind::Opened(..) | Kind::List(_) | Kind::Map(_) => {
                return self.checked(Err(node.expected("a condition")));
            }
        };
        if without_braces(written).contains("{{") && !self.has_ansible() {
            self.refuse(
                node.at,
                format!(
                    "a condition is an expression already, so name variables without `{{{{ }}}}`; {}",
                    crate::needs_ansible("anything else")
                ),
            );
        } else {
            self.check_jinja(Form::Expression, without_braces(written), node.at);
        }
        Some(written.to_owned())
    }
}
