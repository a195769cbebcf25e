//! Tasks that come from other files. An import is replaced by them. An include becomes a task that branches to them.

use std::path::Path;
use std::sync::Arc;

use drover_inventory::yaml::{self, Node};
use drover_inventory::{Files, Position};

use super::Compiler;
use super::action::Invocation;
use super::attachments::Found;
use super::keywords::Inherited;
use super::layout::Item;
use super::roles::RoleUse;
use super::task::Sketch;
use super::values::{TEXT, TRUTH};

const NOT_FOR_IMPORTS: [&str; 11] = [
    "loop",
    "with_list",
    "with_items",
    "with_dict",
    "register",
    "changed_when",
    "failed_when",
    "until",
    "retries",
    "delay",
    "listen",
];
const FOR_INCLUDES: [&str; 14] = [
    "when",
    "tags",
    "vars",
    "loop",
    "with_list",
    "with_items",
    "with_dict",
    "loop_control",
    "register",
    "listen",
    "run_once",
    "no_log",
    "ignore_errors",
    "any_errors_fatal",
];

impl Compiler<'_> {
    pub(super) fn import(&mut self, sketch: Sketch<'_>, invocation: &Invocation) -> Option<Vec<Item>> {
        for entry in sketch.node.as_map()?.iter().filter(|entry| NOT_FOR_IMPORTS.contains(&&*entry.key)) {
            self.refuse(entry.at, format!("`{}` does not apply to `{}`", entry.key, invocation.spec.name));
        }
        let inherited = self.descend(&sketch.own, invocation.at)?;
        let Some(file) = invocation.get("file") else {
            let role = self.role_use(&sketch.own, invocation, true)?;
            return self.role(&role, inherited);
        };
        let name = self.settled(file, |this| this.context(None, Some(&inherited.scope)), TEXT)?;
        let path = self.find_file(&inherited, "tasks", &name, file.value.at)?;
        self.tasks_file(&path, file.value.at, &inherited)
    }

    /// The branches. Of the include's own keywords only its variables reach them.
    pub(super) fn include(
        &mut self,
        sketch: &mut Sketch<'_>,
        invocation: &Invocation,
    ) -> Option<Vec<Vec<Item>>> {
        self.allow_only(sketch.node, invocation, &FOR_INCLUDES);
        let mut inherited = self.descend(sketch.outer, invocation.at)?;
        (inherited.scope, inherited.is_included) = (Arc::clone(&sketch.own.scope), true);
        inherited.settings.no_log = sketch.own.settings.no_log.clone();
        if let Some(repeat) = &sketch.definition.repeat {
            [&repeat.variable]
                .into_iter()
                .chain(&repeat.index_variable)
                .for_each(|name| self.note_unknowable(name));
        }
        let Some(file) = invocation.get("file") else {
            let role = self.role_use(&sketch.own, invocation, false)?;
            sketch.definition.branches.insert(role.name.clone(), 0);
            return Some(vec![self.role(&role, inherited)?]);
        };
        let mut branches = Vec::new();
        for Found { name, path, is_guess } in self.possible_files(sketch, "tasks", &file.value, |name| name) {
            if is_guess && (self.open_files.contains(&path) || !self.holds_tasks(&path)) {
                continue;
            }
            sketch.definition.branches.insert(name, branches.len());
            branches.push(self.tasks_file(&path, file.value.at, &inherited).unwrap_or_default());
        }
        Some(branches)
    }

    fn role_use(&mut self, own: &Inherited, invocation: &Invocation, is_import: bool) -> Option<RoleUse> {
        let mut text = |name| invocation.get(name).and_then(|entry| self.settled_in(own, entry, TEXT));
        let name = text("name")?;
        let entrances = ["tasks_from", "handlers_from", "vars_from", "defaults_from"].map(text);
        let is_public = invocation.get("public").and_then(|entry| self.settled_in(own, entry, TRUTH));
        Some(RoleUse {
            name,
            at: invocation.get("name")?.value.at,
            entrances,
            is_public: is_public.unwrap_or(is_import),
            mark: None,
        })
    }

    pub(super) fn tasks_file(
        &mut self,
        path: &Path,
        at: Position,
        inherited: &Inherited,
    ) -> Option<Vec<Item>> {
        self.within(path, at, |this, root| this.tasks(root, inherited))
    }

    /// A guess at a file's name may hit a playbook, variables, or no YAML at all.
    fn holds_tasks(&self, path: &Path) -> bool {
        let is_task = |node: &Node| {
            node.as_map().is_some() && node.get("hosts").or(node.get("import_playbook")).is_none()
        };
        let root = self.reader.text(path).and_then(|text| yaml::parse_leniently(&text));
        root.is_ok_and(|(root, _)| {
            root.is_null() || root.as_list().is_some_and(|items| items.iter().all(is_task))
        })
    }
}
