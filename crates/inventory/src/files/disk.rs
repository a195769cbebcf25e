//! The machine's own files.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::{FileKind, Files, MAX_FILE_BYTES};
use crate::SourceError;
use crate::SourceErrorKind;

/// By default, relative paths start from the current folder.
#[derive(Default)]
pub struct Disk {
    root: PathBuf,
}

impl Disk {
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    /// The parent of a bare file name is the empty path, which the system does not take for the current folder.
    fn locate(&self, path: &Path) -> PathBuf {
        Some(self.root.join(path)).filter(|path| !path.as_os_str().is_empty()).unwrap_or_else(|| ".".into())
    }
}

fn unreadable(path: &Path) -> impl Fn(io::Error) -> SourceError {
    move |error| {
        let kind = match Errno::from_io_error(&error) {
            Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM) => SourceErrorKind::Shortage,
            Some(Errno::NOENT) => SourceErrorKind::NotFound,
            _ => SourceErrorKind::Mistake,
        };
        SourceError::new(format!("cannot be read: {error}")).in_file(path).of_kind(kind)
    }
}

impl Files for Disk {
    fn kind(&self, path: &Path) -> Option<FileKind> {
        let is_folder = fs::metadata(self.locate(path)).ok()?.is_dir();
        Some(if is_folder { FileKind::Folder } else { FileKind::File })
    }

    fn version(&self, path: &Path) -> Option<(u64, i128)> {
        let about = fs::metadata(self.locate(path)).ok()?;
        Some((about.len(), i128::from(about.ctime()) * 1_000_000_000 + i128::from(about.ctime_nsec())))
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, SourceError> {
        let file = File::open(self.locate(path)).map_err(unreadable(path))?;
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
        Ok(content)
    }

    fn list(&self, folder: &Path) -> Result<Vec<String>, SourceError> {
        let entries = fs::read_dir(self.locate(folder)).map_err(unreadable(folder))?;
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names = names.collect::<io::Result<Vec<_>>>().map_err(unreadable(folder))?;
        names.sort_unstable();
        Ok(names)
    }
}
