//! The machine's own files.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use parking_lot::Mutex;
use rustix::io::Errno;

use super::{Bundle, FileKind, Files, MAX_FILE_BYTES};
use crate::SourceError;

#[derive(Default)]
pub struct Disk {
    recorded: Option<Mutex<BTreeMap<PathBuf, Vec<u8>>>>,
}

impl Disk {
    /// A disk that keeps what is read from it, for [`Disk::into_bundle`].
    pub fn recording() -> Self {
        Self { recorded: Some(Mutex::default()) }
    }

    /// The files that were read, laid out from the deepest folder that holds them all, and what `entrances` (such
    /// as a playbook and its inventory) are called in there.
    pub fn into_bundle(self, entrances: &[&Path]) -> Result<(Bundle, Vec<PathBuf>), SourceError> {
        let recorded = self.recorded.unwrap_or_default().into_inner();
        let entrances = entrances.iter().map(|path| absolute(path)).collect::<Result<Vec<_>, _>>()?;
        let folders: Vec<_> = recorded.keys().chain(&entrances).filter_map(|path| path.parent()).collect();
        let holds_all = |root: &&Path| folders.iter().all(|folder| folder.starts_with(root));
        let root = folders.first().and_then(|first| first.ancestors().find(holds_all));
        let shared = root.map_or(0, |root| root.components().count());
        let inside = |path: &Path| path.components().skip(shared).collect::<PathBuf>();
        let mut bundle = Bundle::default();
        for (path, content) in recorded {
            bundle.insert(inside(&path), content)?;
        }
        Ok((bundle, entrances.iter().map(|path| inside(path)).collect()))
    }
}

/// Resolves `..` by name, as a bundle will, rather than through symbolic links.
fn absolute(path: &Path) -> Result<PathBuf, SourceError> {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path).map_err(unreadable(path))?.components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
        }
    }
    Ok(resolved)
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> SourceError {
    move |error| SourceError {
        may_pass: matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM)),
        ..SourceError::new(format!("cannot be read: {error}")).in_file(path)
    }
}

/// The parent of a bare file name is the empty path, which the system does not take for the current folder.
fn or_current(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new(".") } else { path }
}

impl Files for Disk {
    fn kind(&self, path: &Path) -> Option<FileKind> {
        let is_folder = fs::metadata(or_current(path)).ok()?.is_dir();
        Some(if is_folder { FileKind::Folder } else { FileKind::File })
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, SourceError> {
        let file = File::open(path).map_err(unreadable(path))?;
        let stated_size = file.metadata().map_err(unreadable(path))?.len();
        let mut content = Vec::new();
        if stated_size <= MAX_FILE_BYTES {
            content.reserve(stated_size as usize);
            // A pipe states no size, and may never end.
            file.take(MAX_FILE_BYTES + 1).read_to_end(&mut content).map_err(unreadable(path))?;
        }
        if stated_size.max(content.len() as u64) > MAX_FILE_BYTES {
            return Err(
                SourceError::new(format!("is larger than {} MiB", MAX_FILE_BYTES >> 20)).in_file(path)
            );
        }
        if let Some(recorded) = &self.recorded {
            recorded.lock().insert(absolute(path)?, content.clone());
        }
        Ok(content)
    }

    fn list(&self, folder: &Path) -> Result<Vec<String>, SourceError> {
        let entries = fs::read_dir(or_current(folder)).map_err(unreadable(folder))?;
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names = names.collect::<io::Result<Vec<_>>>().map_err(unreadable(folder))?;
        names.sort_unstable();
        Ok(names)
    }
}
