//! Reads a playbook's files.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use drover_inventory::{FileKind, Files, Position, SourceError};
use parking_lot::{Mutex, MutexGuard};

use crate::{Problems, jinja};

/// Keeps the texts that it has read, for snippets.
pub(super) struct Reader<'a> {
    files: &'a dyn Files,
    texts: Mutex<HashMap<PathBuf, String>>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(files: &'a dyn Files) -> Self {
        Self { files, texts: Mutex::default() }
    }

    fn texts(&self) -> MutexGuard<'_, HashMap<PathBuf, String>> {
        self.texts.lock()
    }

    pub(super) fn problems(&self, errors: Vec<SourceError>) -> Problems {
        Problems::new(errors, &self.texts())
    }

    /// Finds the place of a value that has lost it, as an inventory's variables have.
    pub(super) fn locate(&self, value: &str, message: String) -> SourceError {
        let texts = self.texts();
        let wanted = value.lines().find(|line| jinja::is_template(line)).unwrap_or(value).trim();
        let places = texts.iter().filter_map(|(path, text)| {
            let (line, before) =
                text.lines().enumerate().find_map(|(ix, line)| Some((ix, line.split_once(wanted)?.0)))?;
            Some((path, Position { line: line as u32 + 1, column: before.chars().count() as u32 + 1 }))
        });
        match places.min() {
            Some((path, at)) => SourceError::at(at, message).in_file(path),
            None => SourceError::new(message),
        }
    }

    pub(super) fn first_file(&self, candidates: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
        candidates.into_iter().map(|path| tidy(&path)).find(|path| self.kind(path) == Some(FileKind::File))
    }
}

impl Files for Reader<'_> {
    fn kind(&self, path: &Path) -> Option<FileKind> {
        self.files.kind(path)
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, SourceError> {
        self.files.read(path)
    }

    fn list(&self, folder: &Path) -> Result<Vec<String>, SourceError> {
        self.files.list(folder)
    }

    fn text(&self, path: &Path) -> Result<String, SourceError> {
        let text = self.files.text(path)?;
        self.texts().insert(path.to_owned(), text.clone());
        Ok(text)
    }
}

/// One spelling for a path, so that a file is known again.
pub(super) fn tidy(path: &Path) -> PathBuf {
    let mut tidied = PathBuf::new();
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir if tidied.file_name().is_some() => _ = tidied.pop(),
            other => tidied.push(other),
        }
    }
    tidied
}
