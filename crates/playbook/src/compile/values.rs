//! Reads the values in the current file, and keeps track of where a problem is.

use std::path::Path;

use drover_inventory::yaml::{self, Entry, Kind, Node};
use drover_inventory::{Files, Position, SourceError, refuse_vault};
use serde_json::Value as Json;

use super::Compiler;
use crate::jinja::{self, Findings, Form};
use crate::tree::{Layer, Tree};
use crate::words::is_variable_name;

/// Files that include each other multiply. This bounds the tasks and files that they come to.
pub(super) const MAX_EFFORT: usize = 50_000;

impl Compiler<'_> {
    pub(super) fn placed(&self, error: SourceError) -> SourceError {
        match self.open_files.last() {
            Some(file) => error.in_file(file),
            None => error,
        }
    }

    pub(super) fn report(&mut self, error: SourceError) {
        self.problems.push(self.placed(error));
    }

    pub(super) fn refuse(&mut self, at: Position, message: impl Into<String>) {
        self.report(SourceError::at(at, message));
    }

    pub(super) fn checked<T>(&mut self, result: Result<T, SourceError>) -> Option<T> {
        result.map_err(|error| self.report(error)).ok()
    }

    /// False once the playbook has grown past its limit.
    pub(super) fn spend_effort(&mut self, at: Position) -> bool {
        self.effort += 1;
        if self.effort == MAX_EFFORT {
            self.refuse(at, format!("the playbook comes to more than {MAX_EFFORT} tasks and files"));
        }
        self.effort < MAX_EFFORT
    }

    /// Reads a YAML file that is named at `at`, and runs `read` with it as the current file.
    pub(super) fn within<T>(
        &mut self,
        path: &Path,
        at: Position,
        read: impl FnOnce(&mut Self, &Node) -> T,
    ) -> Option<T> {
        if self.open_files.iter().any(|open| open == path) {
            self.refuse(at, format!("{} includes itself, which is not supported", path.display()));
            return None;
        }
        self.spend_effort(at).then_some(())?;
        self.open_files.push(path.to_owned());
        let parsed = self.reader.text(path);
        let parsed =
            parsed.and_then(|text| refuse_vault(text.as_bytes()).and_then(|()| yaml::parse_leniently(&text)));
        let found = self.checked(parsed).map(|(root, errors)| {
            errors.into_iter().for_each(|error| self.report(error));
            read(self, &root)
        });
        self.open_files.pop();
        found
    }

    /// Null counts as an empty list.
    pub(super) fn list<'n>(&mut self, node: &'n Node, of: &str) -> &'n [Node] {
        let found = node.as_list().or(node.is_null().then_some(&[]));
        self.checked(found.ok_or_else(|| node.expected(&format!("a list of {of}")))).unwrap_or_default()
    }

    /// Null counts as an empty mapping.
    pub(super) fn entries<'n>(&mut self, node: &'n Node, what: &str) -> &'n [Entry] {
        let found = node.as_map().or(node.is_null().then_some(&[]));
        self.checked(found.ok_or_else(|| node.expected(what))).unwrap_or_default()
    }

    pub(super) fn text(&mut self, node: &Node) -> Option<String> {
        self.checked(jinja::value::text(&node.to_json()).ok_or_else(|| node.expected("text")))
    }

    pub(super) fn variable_name(&mut self, name: &str, at: Position) -> String {
        if !is_variable_name(name) {
            self.refuse(at, format!("`{name}` is not a name for a variable: use letters, digits and `_`"));
        }
        name.to_owned()
    }

    pub(super) fn check_jinja(&mut self, form: Form, text: &str, at: Position) {
        self.examine(form, text).faults.into_iter().for_each(|(_, fault)| self.refuse(at, fault));
    }

    /// Every template of a playbook passes through here.
    pub(super) fn examine(&mut self, form: Form, text: &str) -> Findings {
        let findings = self.world.jinja.check(form, text);
        self.costly.extend(&findings.costly);
        findings
    }

    /// A value whose templates have been checked.
    pub(super) fn tree(&mut self, node: &Node) -> Tree {
        let mut unchecked = vec![node];
        while let Some(node) = unchecked.pop() {
            match &node.kind {
                Kind::Text(text) if jinja::is_template(text) => self.check_jinja(Form::Inline, text, node.at),
                Kind::List(items) => unchecked.extend(items.iter()),
                Kind::Map(entries) => unchecked.extend(entries.iter().map(|entry| &entry.value)),
                _ => {}
            }
        }
        node.to_json().into()
    }

    pub(super) fn variables(&mut self, node: &Node) -> Layer {
        let entries = self.entries(node, "a mapping of variables");
        entries
            .iter()
            .map(|entry| (self.variable_name(&entry.key, entry.at), self.tree(&entry.value)))
            .collect()
    }

    /// The value of a keyword that is settled before the run, for all hosts alike.
    pub(super) fn settled<T>(
        &mut self,
        entry: &Entry,
        context: impl Fn(&Self) -> crate::context::Context,
        (read, expected): Reading<T>,
    ) -> Option<T> {
        let known_problems = self.problems.len();
        let tree = self.tree(&entry.value);
        (self.problems.len() == known_problems).then_some(())?;
        let json = context(self).json(&tree);
        let found = json.and_then(|json| read(&json).ok_or_else(|| format!("expected {expected}")));
        self.checked(
            found.map_err(|problem| SourceError::at(entry.value.at, format!("`{}`: {problem}", entry.key))),
        )
    }
}

/// How to read a value, and what to say if that fails.
pub(super) type Reading<T> = (fn(&Json) -> Option<T>, &'static str);

pub(super) const TRUTH: Reading<bool> = (jinja::value::truth, "true or false");
pub(super) const TEXT: Reading<String> = (jinja::value::text, "text");
pub(super) const COUNT: Reading<u32> =
    (|json| jinja::value::integer(json)?.try_into().ok(), "a whole number, 0 or more");
/// One word or several, as a list.
pub(super) const NAMES: Reading<Vec<String>> = (
    |json| match json {
        Json::Null => Some(Vec::new()),
        Json::Array(items) => items.iter().map(jinja::value::text).collect(),
        single => jinja::value::text(single).map(|name| vec![name]),
    },
    "a name or a list of names",
);
