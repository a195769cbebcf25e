//! The files that the plan carries, laid out so that the usual search finds those that were found for each task.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_inventory::{FileKind, Files, SourceError};
use drover_project::{expand_home, places_for, tidy};
use regex::{Captures, Regex};

use super::types::{Definition, Source, TemplateFile};

static USES_A_TEMPLATE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?s)\{%[-+]?\s*(?:include|import|from|extends)\b.*?%\}").expect("the pattern is fixed")
});

pub(super) struct CarriedFiles(HashMap<PathBuf, Arc<[u8]>>);

/// A folder of its own, so deep that no `..` in its files' names leads to another task's.
pub(super) fn folder_of_task(position: usize, definition: &Definition) -> PathBuf {
    let depth = definition.files.keys().map(|name| name.matches("..").count()).max().unwrap_or(0);
    format!("{position}{}", "/_".repeat(depth)).into()
}

impl CarriedFiles {
    /// None if the source is damaged.
    pub(super) fn of(source: &Source) -> Option<Self> {
        let short_names = BTreeMap::from_iter(
            source.templates.keys().enumerate().map(|(ix, path)| (path, format!("template-{ix}"))),
        );
        let templates = BTreeMap::from_iter(source.templates.iter().map(|(path, template)| {
            (path, Arc::<[u8]>::from(with_short_names(template, &short_names).into_bytes()))
        }));
        let decoded = |(path, encoded)| Some((path, Arc::from(BASE64_STANDARD.decode(encoded).ok()?)));
        let files = source.files.iter().map(decoded).collect::<Option<BTreeMap<_, _>>>()?;
        let mut all = HashMap::from_iter(
            short_names.iter().map(|(path, name)| (PathBuf::from(name), Arc::clone(&templates[path]))),
        );
        for (position, definition) in source.definitions.iter().enumerate() {
            let (kind, contents) =
                if definition.action == "template" { ("templates", &templates) } else { ("files", &files) };
            let folder = [folder_of_task(position, definition)];
            all.extend(definition.files.iter().filter_map(|(name, path)| {
                Some((
                    tidy(&expand_home(&places_for(&folder, kind, name).next()?, std::env::home_dir())),
                    Arc::clone(contents.get(path)?),
                ))
            }));
        }
        Some(Self(all))
    }
}

/// Each template has its own list of what its names stand for, and the usual search knows nothing of that.
fn with_short_names(template: &TemplateFile, short_names: &BTreeMap<&String, String>) -> String {
    let renamed = |statement: &Captures<'_>| {
        let known =
            template.references.iter().filter_map(|(name, path)| Some((name, short_names.get(path)?)));
        known.fold(statement[0].to_owned(), |statement, (name, short)| {
            let quoted = format!("'{short}'");
            statement.replace(&format!("'{name}'"), &quoted).replace(&format!("\"{name}\""), &quoted)
        })
    };
    USES_A_TEMPLATE.replace_all(&template.text, renamed).into_owned()
}

impl Files for CarriedFiles {
    fn kind(&self, path: &Path) -> Option<FileKind> {
        self.0.contains_key(path).then_some(FileKind::File)
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, SourceError> {
        let missing = || SourceError::new("the plan does not carry this file").in_file(path);
        self.0.get(path).map(|content| content.to_vec()).ok_or_else(missing)
    }

    fn list(&self, _folder: &Path) -> Result<Vec<String>, SourceError> {
        Ok(Vec::new())
    }
}
