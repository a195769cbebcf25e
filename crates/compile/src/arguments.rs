//! Puts a task's action and arguments into its definition, and checks what can be checked before the run.

use drover_actions::{self as actions, Mismatch, Misuse};
use drover_inventory::Files;
use drover_jinja::{Form, is_template};
use drover_model::playbook::NamedFile;
use drover_project::places_for;
use drover_variables::source::{Definition, Route};
use drover_variables::tree::Tree;

use crate::Compiler;
use crate::action::Invocation;
use crate::task::TaskBuilder;

impl Compiler {
    pub(super) fn define(&mut self, builder: &mut TaskBuilder<'_>, invocation: &Invocation) {
        let definition = &mut builder.definition;
        (definition.action, definition.route) = (invocation.action.name.clone(), invocation.action.route);
        definition.written_action =
            Some(invocation.written_name.clone()).filter(|it| *it != definition.action);
        definition.is_for_all_hosts = invocation.action.once;
        let own_file = self.open_files.last().map(|file| drover_project::folder_of(file).to_owned());
        definition.search_path = builder.own.search_path(own_file);
        self.read_vars_beside(&definition.search_path, invocation.at);
        definition.more_arguments = invocation.more.iter().map(|node| self.tree(node)).collect();
        let own_action = invocation.spec.map_or("", |spec| spec.name);
        for entry in &invocation.arguments {
            match (own_action, &*entry.key) {
                ("assert", "that") => definition.that = self.conditions(&entry.value),
                (_, key) => _ = definition.arguments.insert(key.to_owned(), self.tree(&entry.value)),
            }
            match (own_action, &*entry.key, entry.value.as_str()) {
                ("set_fact", key, _) if !is_template(key) => _ = self.variable_name(key, entry.at),
                ("add_host", key, _) => {
                    self.seen.has_secrets |= drover_variables::connection::is_password(key)
                }
                ("debug", "var", Some(expression)) if !is_template(expression) => {
                    self.check_jinja(Form::Expression, expression, entry.value.at)
                }
                _ => {}
            }
        }
        self.seen.changes_inventory |= matches!(own_action, "add_host" | "group_by");
        self.seen.has_unknown_reader |=
            matches!(definition.route, Route::Plugin | Route::Late) || own_action == "include_vars";
        self.check_arguments(builder, invocation);
        self.note_source(&builder.definition, invocation);
    }

    /// A snapshot must have the file or folder that such an action reads, even if git ignores it.
    fn note_source(&self, definition: &Definition, invocation: &Invocation) {
        let (source, kind) = match definition.action.rsplit('.').next() {
            Some("assemble" | "copy" | "patch" | "synchronize" | "unarchive") => {
                (invocation.get("src"), "files")
            }
            Some("include_vars") => {
                (["file", "dir", "_raw_params"].iter().find_map(|key| invocation.get(key)), "vars")
            }
            _ => return,
        };
        let name = source.and_then(|entry| entry.value.as_str());
        let Some(name) = name.filter(|name| !name.starts_with(['/', '~'])) else { return };
        let folders = [&definition.search_path[..], std::slice::from_ref(&self.play.folder)].concat();
        let project = self.project();
        let mut places = places_for(&folders, kind, name).map(|path| project.relative(&path));
        let found = places.find(|path| project.kind(path).is_some());
        project.read_log.lock().paths.extend(found);
    }

    /// Where ansible-core's action can stand in, it is for that one to complain.
    fn check_arguments(&mut self, builder: &TaskBuilder<'_>, invocation: &Invocation) {
        let (Some(spec), definition) = (invocation.spec, &builder.definition) else { return };
        let is_final =
            actions::OwnAction::find(spec.name).is_some_and(|own| own.steers) || !self.has_ansible();
        let mut wrong = Vec::new();
        for entry in invocation.arguments.iter().filter(|_| is_final && !actions::takes_any_argument(spec)) {
            let literal = definition.arguments.get(&*entry.key).and_then(Tree::literal).unwrap_or_default();
            wrong.extend(actions::convert(spec, &entry.key, literal).err().map(|mismatch| (entry, mismatch)));
        }
        let is_whole =
            wrong.is_empty() && invocation.more.is_empty() && builder.own.settings.module_defaults.is_empty();
        for (entry, mismatch) in wrong {
            self.refuse(
                if matches!(mismatch, Mismatch::Unknown(_)) { entry.at } else { entry.value.at },
                mismatch.to_string(),
            );
        }
        let is_given = |name: &str| invocation.get(name).is_some();
        let are_plain = definition.arguments.values().all(|tree| tree.literal().is_some());
        match actions::check_together(spec, is_given) {
            // A template may come to `omit`.
            Err(misuse) if is_final && is_whole && (are_plain || !matches!(misuse, Misuse::Both { .. })) => {
                self.refuse(invocation.at, misuse.to_string())
            }
            _ => self.check_file(definition, invocation),
        }
    }

    /// A task may yet write the file, so only a template that is there can be at fault.
    fn check_file(&mut self, definition: &Definition, invocation: &Invocation) {
        let Some(NamedFile { argument, name_in, unless, is_template: is_rendered }) =
            invocation.spec.and_then(|spec| spec.file)
        else {
            return;
        };
        let Some(written) = invocation
            .get(argument)
            .map(|entry| &entry.value)
            .filter(|_| unless.and_then(|flag| invocation.get(flag)).is_none())
        else {
            return;
        };
        let Some(name) = written.as_str().map(name_in).filter(|name| !is_template(name)) else {
            self.seen.has_unknown_reader |= is_rendered;
            return;
        };
        let (project, kind) = (self.project(), if is_rendered { "templates" } else { "files" });
        let folders = [&definition.search_path[..], std::slice::from_ref(&self.play.folder)].concat();
        match places_for(&folders, kind, name)
            .map(|path| project.relative(&path))
            .find(|path| project.kind(path).is_some())
        {
            None if !name.starts_with('/') => self
                .warn(written.at, format!("there is no file `{name}` in {kind}/ or beside the playbook yet")),
            None => self.seen.has_unknown_reader |= is_rendered,
            Some(path) if is_rendered => {
                if let Some(fault) = project.text(&path).ok().and_then(|text| self.examine(Form::File, &text))
                {
                    self.refuse(written.at, format!("in {}, {fault}", path.display()));
                }
            }
            Some(path) if project.first_file([path.clone()]).is_none() => {
                self.require_ansible(written.at, &format!("copying a folder, as `{name}` is,"))
            }
            Some(path) => _ = project.read_log.lock().paths.insert(path),
        }
    }
}
