//! Reads the values in the current file, and keeps track of where a problem is.

use std::path::Path;
use std::sync::Arc;

use drover_inventory::yaml::{Entry, Kind, Node};
use drover_inventory::{FileKind, Files, Position, SourceError};
use drover_jinja::{self as jinja, Fault, Form, json};
use drover_project::releases::Change;
use drover_project::words::is_variable_name;
use drover_variables::context::Context;
use drover_variables::tree::{Layer, Tree};
use serde_json::Value as Json;

use crate::{Compiler, Mode};

/// Files that import each other multiply. This bounds the tasks and files that they come to in one play.
const MAX_EFFORT_OF_A_PLAY: usize = 50_000;
/// Hundreds of plays may each bring the same large roles.
const MAX_EFFORT: usize = 500_000;
/// A play, or the import of a playbook, takes about as long as this many tasks.
const EFFORT_OF_A_PLAY: usize = 10;
const PLUGIN_FOLDERS: &str = "callback_plugins action_plugins become_plugins cache_plugins collections connection_plugins filter_plugins \
    inventory_plugins library lookup_plugins module_utils shell_plugins test_plugins vars_plugins";

/// How many tasks and files have been read.
#[derive(Clone, Copy, Default)]
pub(super) struct Effort {
    whole: usize,
    of_play: usize,
    is_spent: bool,
}

impl Compiler {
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

    /// Refuses what only ansible-core can do, unless it is there.
    pub(super) fn require_ansible(&mut self, at: Position, what: &str) {
        self.seen.has_unknown_reader = true;
        if !self.has_ansible() {
            self.refuse(at, drover_helper::needs_ansible(what));
        }
    }

    /// Refuses what the installed ansible-core is too old for.
    pub(super) fn require_release(&mut self, at: Position, what: &str, change: Change) {
        let setup = &self.world.setup;
        if let Some(about) = setup.ansible.as_ref().filter(|_| setup.predates(change)) {
            let (needed, version) = (change.release(), &about.version);
            self.refuse(at, format!("{what} needs ansible-core {needed} or later, and this is {version}"));
        }
    }

    pub(super) fn checked<T>(&mut self, result: Result<T, SourceError>) -> Option<T> {
        result.map_err(|error| self.report(error)).ok()
    }

    /// False once the playbook has grown past a limit.
    pub(super) fn spend_effort(&mut self, at: Position) -> bool {
        if self.effort.is_spent {
            return false;
        }
        (self.effort.whole, self.effort.of_play) = (self.effort.whole + 1, self.effort.of_play + 1);
        let limits = [
            ("a play", self.effort.of_play, MAX_EFFORT_OF_A_PLAY),
            ("the playbook", self.effort.whole, MAX_EFFORT),
        ];
        if let Some((what, _, most)) = limits.into_iter().find(|(_, spent, most)| spent >= most) {
            self.refuse(at, format!("{what} comes to more than {most} tasks and files"));
            self.effort.is_spent = true;
        }
        !self.effort.is_spent
    }

    pub(super) fn spend_effort_on_play(&mut self, at: Position) -> bool {
        (self.effort.whole, self.effort.of_play) = (self.effort.whole + EFFORT_OF_A_PLAY, 0);
        self.spend_effort(at)
    }

    /// Lets ansible-core find the plugins beside a playbook or in a role.
    pub(super) fn note_plugins(&mut self, folder: &Path) {
        let project = &self.world.project;
        let is_plugins = |name: &String| {
            PLUGIN_FOLDERS.split(' ').any(|known| known == name)
                && project.kind(&folder.join(name)) == Some(FileKind::Folder)
        };
        if !project.plugin_folders().iter().any(|known| known == folder)
            && project.list(folder).is_ok_and(|names| names.iter().any(is_plugins))
        {
            project.add_plugin_folders(&[folder.to_owned()]);
            self.resolved.clear();
        }
    }

    /// Reads a YAML file that is named at `at`, and runs `read` with it as the current file.
    pub(super) fn within<T>(
        &mut self,
        path: &Path,
        at: Position,
        read: impl FnOnce(&mut Self, &Node) -> T,
    ) -> Option<T> {
        if self.open_files.iter().any(|open| open == path) {
            self.refuse(at, format!("{} imports itself", path.display()));
            return None;
        }
        self.spend_effort(at).then_some(())?;
        self.open_files.push(path.to_owned());
        let document = self.world.project.document(path);
        let found = self.checked(document).map(|(root, mistakes)| {
            self.problems.extend(mistakes);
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
        self.checked(node.entries(what)).unwrap_or_default()
    }

    pub(super) fn text(&mut self, node: &Node) -> Option<String> {
        self.checked(json::text(&node.to_json()).ok_or_else(|| node.expected("text")))
    }

    pub(super) fn variable_name(&mut self, name: &str, at: Position) -> String {
        if !is_variable_name(name) {
            self.refuse(at, format!("`{name}` is not a name for a variable: use letters, digits and `_`"));
        }
        self.check_name(name, |this, message| this.placed(SourceError::at(at, message)));
        name.to_owned()
    }

    pub(super) fn check_jinja(&mut self, form: Form, text: &str, at: Position) {
        if let Some(fault) = self.examine(form, text) {
            self.refuse(at, fault.to_string());
        }
    }

    /// Every template of a playbook passes through here. Gives what keeps it from running.
    pub(super) fn examine(&mut self, form: Form, text: &str) -> Option<Fault> {
        let parsed = self.world.project.jinja.parse(form, text);
        self.seen.has_unknown_reader |= parsed.as_ref().map_or(true, |parsed| {
            parsed.uses_files
                || text.contains("hostvars")
                || parsed.names.iter().any(|name| &**name == "vars")
        });
        parsed.err().filter(|_| !self.has_ansible())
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
        node.to_variable().into()
    }

    /// Those of the keyword `vars`.
    pub(super) fn keyword_variables(&mut self, node: &Node) -> Layer {
        if node.as_list().is_some() && self.world.setup.has(Change::VarsAreOneMapping) {
            let since = Change::VarsAreOneMapping.release();
            self.refuse(
                node.at,
                format!("`vars` must be a mapping, and no list, from ansible-core {since} on"),
            );
        }
        self.variables(node)
    }

    /// A mapping, or a list of them.
    pub(super) fn variables(&mut self, node: &Node) -> Layer {
        let mut layer = Layer::new();
        for mapping in node.one_or_more() {
            for entry in self.entries(mapping, "a mapping of variables") {
                self.check_name(&entry.key, |this, message| this.placed(SourceError::at(entry.at, message)));
                layer.insert(entry.key.to_string(), self.tree(&entry.value));
            }
        }
        layer
    }

    /// The value of a keyword that is settled now, for all hosts alike.
    pub(super) fn settled<T>(
        &mut self,
        entry: &Entry,
        context: &Context,
        (read, expected): Reading<T>,
    ) -> Option<T> {
        let known_problems = self.problems.len();
        let tree = self.tree(&entry.value);
        (self.problems.len() == known_problems).then_some(())?;
        self.seen.has_settled_a_template |= tree.literal().is_none();
        let found = match context.value(&tree) {
            Ok(json) => read(&json?).ok_or_else(|| format!("expected {expected}")),
            // It may be known by then.
            Err(_) if matches!(self.mode, Mode::Preview | Mode::ForADaemon) => {
                self.seen.has_unknown_tasks = true;
                return None;
            }
            Err(fault) => Err(fault.to_string()),
        };
        self.checked(
            found.map_err(|problem| SourceError::at(entry.value.at, format!("`{}`: {problem}", entry.key))),
        )
    }

    pub(super) fn project(&self) -> Arc<drover_project::Project> {
        Arc::clone(&self.world.project)
    }
}

/// How to read a value, and what to say if that fails.
pub(super) type Reading<T> = (fn(&Json) -> Option<T>, &'static str);

pub(super) const TRUTH: Reading<bool> = (json::truth, "true or false");
pub(super) const TEXT: Reading<String> = (json::text, "text");
pub(super) const COUNT: Reading<u32> =
    (|json| json::integer(json)?.try_into().ok(), "a whole number, 0 or more");
pub(super) const NAMES: Reading<Vec<String>> = (json::names, "a name or a list of names");
