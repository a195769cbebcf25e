//! The keywords that pass from a play, a role, a block or an import to the tasks within.

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use drover_inventory::yaml::{Entry, Kind, Node};
use drover_inventory::{Position, SourceError};
use drover_model::NodeIx;
use serde_json::Value as Json;

use super::Compiler;
use super::values::{COUNT, NAMES, Reading, TEXT, TRUTH};
use crate::actions::short_name;
use crate::jinja::{Form, value};
use crate::source::{Scope, Settings};
use crate::tree::Tree;
use crate::words::is_connection_variable;

/// Blocks, includes and roles within each other. Compiling them recurses.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Default)]
pub(super) struct Inherited {
    pub(super) settings: Settings,
    pub(super) scope: Arc<Scope>,
    pub(super) tags: Vec<String>,
    pub(super) fatal: bool,
    pub(super) once: bool,
    pub(super) throttle: Option<NonZeroU32>,
    pub(super) notify: Vec<Notification>,
    /// The enclosing roles, the innermost last.
    pub(super) roles: Vec<Role>,
    /// How many of the first layers in the scope's `vars` are those of roles.
    pub(super) role_layers: usize,
    /// Only the run tells whether a host gets here.
    pub(super) is_included: bool,
    pub(super) is_handler: bool,
    pub(super) is_under_rescue: bool,
    depth: usize,
}

#[derive(Clone)]
pub(super) struct Role {
    pub(super) name: String,
    pub(super) folder: PathBuf,
    /// The [mark](crate::source::Definition::mark) of its tasks.
    pub(super) mark: Option<String>,
}

#[derive(Clone)]
pub(super) struct Notification {
    pub(super) name: String,
    /// What to report if no handler answers.
    pub(super) if_unheard: SourceError,
}

const SECONDS: Reading<f64> = (value::number, "a number of seconds");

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
}

impl Compiler<'_> {
    /// A copy for what lies one level further in.
    pub(super) fn descend(&mut self, outer: &Inherited, at: Position) -> Option<Inherited> {
        if outer.depth == MAX_DEPTH {
            self.refuse(at, format!("blocks, includes and roles are nested more than {MAX_DEPTH} deep"));
            return None;
        }
        Some(Inherited { depth: outer.depth + 1, ..outer.clone() })
    }

    /// Settles a keyword, on which the play's hosts must agree.
    pub(super) fn settled_in<T>(
        &mut self,
        inherited: &Inherited,
        entry: &Entry,
        reading: Reading<T>,
    ) -> Option<T> {
        let context =
            |this: &Self, node: Option<&NodeIx>| this.context(node.copied(), Some(&inherited.scope));
        let tree = Tree::from(entry.value.to_json());
        let mut seen = self.play.hosts.iter().filter_map(|node| context(self, Some(node)).json(&tree).ok());
        if tree.literal().is_none() && seen.next().is_some_and(|first| seen.any(|other| other != first)) {
            self.refuse(entry.value.at, format!("`{}` differs between the hosts of this play", entry.key));
            return None;
        }
        self.settled(entry, |this| context(this, this.play.hosts.first()), reading)
    }

    /// A name as the play's first host sees it, or as it is written if only the run can tell. It must decide nothing
    /// that could differ between hosts.
    pub(super) fn label(&self, inherited: &Inherited, text: &str) -> String {
        let context = self.context(self.play.hosts.first().copied(), Some(&inherited.scope));
        let rendered = context.json(&Json::from(text).into()).ok().as_ref().and_then(value::text);
        rendered.unwrap_or_else(|| text.to_owned())
    }

    /// Other keywords may use the variables, so they are read first.
    pub(super) fn inherit_vars(&mut self, inherited: &mut Inherited, owner: &Node, as_params: bool) {
        let Some(vars) = owner.get("vars") else { return };
        let layer = self.task_variables(vars);
        let scope = Arc::make_mut(&mut inherited.scope);
        if as_params { &mut scope.params } else { &mut scope.vars }.push(layer);
    }

    pub(super) fn task_variables(&mut self, vars: &Node) -> usize {
        vars.as_map()
            .unwrap_or_default()
            .iter()
            .for_each(|entry| self.forbid_connection_variable(&entry.key, entry.at));
        let layer = self.variables(vars);
        self.add_layer(layer)
    }

    pub(super) fn forbid_connection_variable(&mut self, name: &str, at: Position) {
        if is_connection_variable(name) {
            self.refuse(
                at,
                format!("`{name}` cannot change within a play; set it in the inventory or on the play"),
            );
        }
    }

    /// False if the entry is no such keyword.
    pub(super) fn inherit(&mut self, inherited: &mut Inherited, entry: &Entry) -> bool {
        let value = &entry.value;
        match &*entry.key {
            "vars" => {}
            "when" => inherited.settings.when.extend(self.conditions(value)),
            "environment" => inherited
                .settings
                .environment
                .push(self.deferred(entry, (|json| json.as_object().map(drop), "a mapping"))),
            "become" => inherited.settings.becomes = Some(self.deferred(entry, TRUTH)),
            "become_user" => inherited.settings.become_user = Some(self.deferred(entry, TEXT)),
            "delegate_to" => inherited.settings.delegate_to = Some(self.delegate(entry)),
            "ignore_errors" => inherited.settings.ignore_errors = Some(self.deferred(entry, TRUTH)),
            "ignore_unreachable" => inherited.settings.ignore_unreachable = Some(self.deferred(entry, TRUTH)),
            "no_log" => inherited.settings.no_log = Some(self.deferred(entry, TRUTH)),
            "timeout" => inherited.settings.timeout = Some(self.seconds(entry)),
            "any_errors_fatal" => {
                inherited.fatal = self.settled_in(inherited, entry, TRUTH).unwrap_or_default()
            }
            "run_once" => inherited.once = self.settled_in(inherited, entry, TRUTH).unwrap_or_default(),
            "throttle" => {
                inherited.throttle = self.settled_in(inherited, entry, COUNT).and_then(NonZeroU32::new)
            }
            "tags" => {
                let tags = self.settled_in(inherited, entry, NAMES).unwrap_or_default();
                inherited
                    .tags
                    .extend(tags.iter().flat_map(|tags| tags.split(',')).map(|tag| tag.trim().to_owned()));
            }
            "notify" => inherited.notify = self.notifications(value),
            "connection" => match self.settled_in(inherited, entry, TEXT).as_deref().map(short_name) {
                Some(kind @ ("local" | "ssh" | "smart")) => inherited.settings.local = kind == "local",
                Some(other) => self
                    .refuse(value.at, format!("the connection `{other}` is not supported; use ssh or local")),
                None => {}
            },
            "become_method" => {
                if self.settled_in(inherited, entry, TEXT).is_some_and(|method| short_name(&method) != "sudo")
                {
                    self.refuse(value.at, "the only `become_method` that is supported is sudo");
                }
            }
            key @ ("check_mode" | "diff" | "delegate_facts") => {
                if self.settled_in(inherited, entry, TRUTH) == Some(true) {
                    self.refuse(entry.at, format!("`{key}: true` is not supported"));
                }
            }
            _ => return false,
        }
        true
    }

    /// A keyword that is evaluated for each host. A plain value is checked now.
    pub(super) fn deferred<T>(&mut self, entry: &Entry, (read, expected): Reading<T>) -> Tree {
        let tree = self.tree(&entry.value);
        if tree.literal().is_some_and(|json| !json.is_null() && read(&json).is_none()) {
            self.refuse(entry.value.at, format!("`{}`: expected {expected}", entry.key));
        }
        tree
    }

    pub(super) fn seconds(&mut self, entry: &Entry) -> Tree {
        self.deferred(entry, SECONDS)
    }

    fn delegate(&mut self, entry: &Entry) -> Tree {
        let tree = self.deferred(entry, TEXT);
        let name = self.context(None, None).json(&tree).ok().as_ref().and_then(value::text);
        if let Some(name) = name.filter(|name| !name.is_empty()) {
            let node = self.node(&name);
            self.play.delegates.insert(node);
        }
        tree
    }

    fn notifications(&mut self, names: &Node) -> Vec<Notification> {
        let nodes =
            names.as_list().unwrap_or(std::slice::from_ref(names)).iter().filter(|node| !node.is_null());
        let notification = |node: &Node| {
            let name = self.text(node)?;
            self.tree(node);
            let message = format!("no handler is called `{name}`, or listens to it");
            Some(Notification { name, if_unheard: self.placed(SourceError::at(node.at, message)) })
        };
        nodes.filter_map(notification).collect()
    }

    /// One condition or a list of them, as expressions.
    pub(super) fn conditions(&mut self, node: &Node) -> Vec<String> {
        node.as_list()
            .unwrap_or(std::slice::from_ref(node))
            .iter()
            .filter_map(|node| self.condition(node))
            .collect()
    }

    fn condition(&mut self, node: &Node) -> Option<String> {
        let written = match &node.kind {
            Kind::Null => return None,
            Kind::Text(text) => Some(text.trim()).filter(|text| !text.is_empty())?,
            Kind::Bool(_) | Kind::Number(_) => return Some(node.to_json().to_string()),
            Kind::List(_) | Kind::Map(_) => return self.checked(Err(node.expected("a condition"))),
        };
        let expression =
            written.strip_prefix("{{").and_then(|rest| rest.strip_suffix("}}")).unwrap_or(written).trim();
        if expression.contains("{{") {
            self.refuse(node.at, "a condition is an expression already: name variables without `{{ }}`");
        } else {
            self.check_jinja(Form::Expression, expression, node.at);
        }
        Some(expression.to_owned())
    }
}
