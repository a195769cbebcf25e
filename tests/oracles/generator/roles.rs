//! Roles, and the entries that list them.

use serde_json::{Value, json};

use super::keywords::Place;
use super::tasks::Scope;
use super::{Generator, ROLES};

impl Generator {
    /// The name of a role from `first` on, which is written if it has not been. A role uses only later ones.
    pub(super) fn role(&mut self, first: usize) -> Option<String> {
        let number = (first < ROLES).then(|| self.chance.usize(first..ROLES.min(first + 2)))?;
        let (name, folder) = (format!("r{number}"), format!("roles/r{number}"));
        if self.project.files.contains_key(&format!("{folder}/tasks/main.yml")) {
            return Some(name);
        }
        let tasks = self.tasks(Scope::of_role(number), 2);
        self.file(format!("{folder}/tasks/main.yml"), tasks.into());
        self.keep_end_role_from_imports(&folder);
        let other = self.mark();
        self.file(format!("{folder}/tasks/other.yml"), json!([other]));
        for (part, file) in [("defaults", "main"), ("vars", "main"), ("defaults", "other"), ("vars", "other")]
        {
            if file == "other" || self.one_in(2) {
                let variables = self.variables(&format!("{name}{part}"));
                self.file(format!("{folder}/{part}/{file}.yml"), variables);
            }
        }
        if self.one_in(2) {
            let name = self.pick(&["first", "second", "third"]);
            let mut handler = self.handler(name, name == "third", false);
            // Ansible's hosts fall out of step once a handler has notified itself, as it would by inheritance.
            if handler.get("notify").is_none() {
                handler["notify"] = json!([]);
            }
            self.file(format!("{folder}/handlers/main.yml"), json!([handler]));
        }
        if self.one_in(2) {
            let meta = json!({"dependencies": Vec::from_iter(self.role_entry(number + 1)), "allow_duplicates": self.one_in(4)});
            self.file(format!("{folder}/meta/main.yml"), meta);
        }
        Some(name)
    }

    /// Ansible's `end_role` stops at the end of a role that this one imports, which is a listed difference.
    fn keep_end_role_from_imports(&mut self, folder: &str) {
        let own = self.project.files.iter_mut().filter(|(path, _)| path.starts_with(folder));
        let own = Vec::from_iter(own.map(|(_, content)| content));
        if own.iter().any(|content| content.to_string().contains("import_role")) {
            for content in own {
                *content = content.to_string().replace("end_role", "noop").parse().unwrap();
            }
        }
    }

    pub(super) fn role_entry(&mut self, first: usize) -> Option<Value> {
        let name = self.role(first)?;
        if self.one_in(6) {
            return Some(name.into());
        }
        let mut entry = if self.one_in(2) { self.variables("param") } else { json!({}) };
        entry["role"] = name.into();
        if self.one_in(2) {
            self.inherited_keywords(&mut entry, Place::Role);
        }
        Some(entry)
    }
}
