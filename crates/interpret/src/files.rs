//! The project's files that tasks name.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use drover_inventory::{FileKind, Files};
use drover_jinja::{self as jinja, Fault};
use drover_model::{Blob, Digest, Parcel};
use drover_project::{Cache, Project, places_for};
use drover_variables::tree::{Layer, SharedLayer};
use parking_lot::Mutex;

use crate::task::Evaluation;

type Version = (PathBuf, (u64, i128));

#[derive(Default)]
pub(super) struct Known {
    blobs: Cache<Version, Blob>,
    pub(super) large: Cache<Version, Parcel>,
    /// The contents that are not in the store yet.
    unstored: Mutex<std::collections::HashMap<Digest, Blob>>,
    pub(super) texts: Cache<Version, Arc<str>>,
    /// By play and by names.
    vars_files: Cache<(usize, Vec<String>), Option<SharedLayer>>,
}

impl Known {
    pub(super) fn release(&self, stored: &[Blob]) {
        let mut unstored = self.unstored.lock();
        stored.iter().for_each(|blob| _ = unstored.remove(&blob.digest));
    }
}

pub(super) fn version(project: &Project, path: &Path) -> jinja::Result<Version> {
    Ok((path.to_owned(), project.version(path).ok_or_else(|| format!("{} is gone", path.display()))?))
}

impl Evaluation<'_> {
    /// As in Ansible, a name that is undefined is passed over until the host has facts.
    pub(super) fn choose_vars_files(&mut self) -> jinja::Result<()> {
        let read = |names: &[String]| self.vars_file(names);
        match self.context.with_vars_files(self.has_facts_from("module_setup"), read) {
            Ok(context) => self.context = context,
            // A new owner may miss a file that the last one had, and what has run has a result all the same.
            Err(Fault::WouldBlock(wait)) => return Err(wait.into()),
            Err(_) if !self.position.finished_attempts.is_empty() => {}
            Err(problem) => return Err(problem),
        }
        Ok(())
    }

    /// A delegate chooses its own, which may say how to reach it. It seldom has each of them.
    pub(super) fn vars_files_of(&self, delegate: &Arc<str>) -> jinja::Result<Vec<(usize, SharedLayer)>> {
        if self.world.variables.plays[self.definition.play].chosen_files.is_empty() {
            return Ok(Vec::new());
        }
        let read =
            |names: &[String]| Ok(self.vars_file(names)?.or_else(|| Some(Arc::new(Layer::new().into()))));
        Ok(self.context.of_delegate(Arc::clone(delegate)).with_vars_files(false, read)?.view.files.clone())
    }

    fn vars_file(&self, names: &[String]) -> jinja::Result<Option<SharedLayer>> {
        let (key, known) =
            ((self.definition.play, names.to_vec()), &self.interpreter.shared.files.vars_files);
        known.find_if_allowed(key, || self.context.require_read(), || self.context.read_vars_file(names))
    }

    pub(super) fn find_file(&self, kind: &str, name: &str) -> jinja::Result<PathBuf> {
        self.context.require_read()?;
        let project = &self.world.project;
        let mut found = places_for(&self.context.search_path(), kind, name)
            .map(|path| project.relative(&path))
            .filter_map(|path| Some((project.kind(&path)?, path)));
        match found.next().filter(|_| !name.is_empty()) {
            Some((FileKind::File, path)) => Ok(path),
            Some((FileKind::Folder, _)) => jinja::unsupported(format!("copying a folder, as `{name}` is,")),
            None => {
                jinja::wrong(format!("Could not find or access '{name}' in {kind}/ or beside the playbook"))
            }
        }
    }

    /// A file for `copy` or `script`.
    pub(super) fn named_file(&self, name: &str) -> jinja::Result<Parcel> {
        self.parcel(&self.find_file("files", name)?)
    }

    /// All hosts share one reading of it. It has its content unless the store has that.
    pub(super) fn blob(&self, path: &Path) -> jinja::Result<Blob> {
        let (project, known) = (&self.world.project, &self.interpreter.shared.files);
        let version = version(project, path)?;
        let read = || {
            let blob = Blob::new(project.read(path).map_err(|error| error.to_string())?);
            if !self.interpreter.stored.contains(&blob.digest) {
                known.unstored.lock().insert(blob.digest, blob.clone());
            }
            Ok(blob)
        };
        let named = known.blobs.find(version, || read().map(|blob| Blob { content: None, ..blob }))?;
        let whole = known.unstored.lock().get(&named.digest).cloned();
        if self.interpreter.stored.contains(&named.digest) { Ok(named) } else { whole.map_or_else(read, Ok) }
    }
}
