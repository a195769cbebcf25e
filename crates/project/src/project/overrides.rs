//! A project's filters, tests and lookups that have the names of drover's own. Only ansible-core can choose between them.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use drover_inventory::Files;
use drover_jinja::{self as jinja, Form, Template};
use regex::Regex;

use super::Project;

impl Project {
    /// Reads the plugins in `folder` for the keys of their tables. A name too many only costs time.
    pub(super) fn note_overrides(&self, folder: &Path) {
        static KEY: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"['"](\w+)['"]\s*(?::|\]\s*=)"#).expect("the pattern is valid"));
        for file in self.raw.list(folder).unwrap_or_default().iter().filter(|name| name.ends_with(".py")) {
            let source = self.raw.read(&folder.join(file)).unwrap_or_default();
            let source = String::from_utf8_lossy(&source);
            let keys = KEY.captures_iter(&source).map(|key| key[1].to_owned());
            self.overrides.lock().extend(keys.filter(|name| jinja::is_builtin(name)));
        }
    }

    pub fn has_lookup(&self, name: &str) -> bool {
        let is_there = |folder: &std::path::PathBuf| {
            self.kind(&folder.join(format!("lookup_plugins/{name}.py"))).is_some()
        };
        self.plugin_folders().iter().any(is_there)
    }

    /// Unless the text may name a rival.
    pub fn parse(&self, form: Form, text: &str) -> jinja::Result<Arc<Template>> {
        let overrides = self.overrides.lock();
        let mut words = text.split(|character: char| !character.is_alphanumeric() && character != '_');
        if !overrides.is_empty()
            && let Some(name) = words.find(|word| overrides.contains(*word))
        {
            return jinja::unsupported(format!("`{name}`, which a plugin of the project may replace,"));
        }
        drop(overrides);
        self.jinja.parse(form, text)
    }
}
