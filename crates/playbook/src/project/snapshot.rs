//! A project's files as they were when it was submitted: how many there may be, and how a daemon unpacks them.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use drover_inventory::{Bundle, Packed};

use super::StoredFiles;

/// A submission is held in memory while it is planned.
pub(super) const MAX_BYTES: u64 = 256 << 20;
pub(super) const MAX_FILES: usize = 50_000;

pub(super) fn too_much() -> String {
    format!("more than {} MiB or {MAX_FILES} files", MAX_BYTES >> 20)
}

/// When the last user of the folder drops this, the snapshot's files go. What tasks have written there stays.
pub(super) struct Unpacked {
    root: PathBuf,
    paths: BTreeSet<PathBuf>,
    lock: File,
}

impl Unpacked {
    /// Leaves alone what is there from before a crash.
    pub(super) fn new(root: &Path, files: &Bundle, stored: StoredFiles<'_>) -> io::Result<Self> {
        let sizes = files.entries().filter_map(|(_, packed)| Some(packed.blob.as_ref()?.size));
        if files.entries().count() > MAX_FILES || sizes.fold(0, u64::saturating_add) > MAX_BYTES {
            return Err(io::Error::other(format!("it has {}", too_much())));
        }
        let paths = files
            .entries()
            .flat_map(|(path, _)| Path::new(path).ancestors())
            .map(|path| root.join(path))
            .collect();
        let unpacked = Self { root: root.to_owned(), paths, lock: lock(root)? };
        for (path, Packed { blob, mode }) in files.entries() {
            let path = root.join(path);
            let Some(blob) = blob else {
                fs::create_dir_all(&path)
                    .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(mode | 0o700)))?;
                continue;
            };
            // A power cut can leave an empty file.
            if fs::metadata(&path).is_ok_and(|known| known.len() > 0 || blob.size == 0) {
                continue;
            }
            let content = blob
                .content
                .clone()
                .map_or_else(|| stored(blob).map(Into::into).map_err(io::Error::other), Ok)?;
            let draft = root.join(format!(".drover-{:x}", fastrand::u64(..)));
            fs::create_dir_all(super::folder_of(&path))?;
            fs::write(&draft, content)?;
            fs::set_permissions(&draft, Permissions::from_mode(mode | 0o400))?;
            fs::rename(&draft, &path)?;
        }
        Ok(unpacked)
    }
}

/// Its last user may be removing the folder just now.
fn lock(root: &Path) -> io::Result<File> {
    loop {
        DirBuilder::new().recursive(true).mode(0o700).create(root)?;
        let folder = File::open(root)?;
        folder.lock_shared()?;
        if folder.metadata()?.nlink() > 0 {
            return Ok(folder);
        }
    }
}

impl Drop for Unpacked {
    fn drop(&mut self) {
        if self.lock.try_lock().is_ok() {
            for path in self.paths.iter().rev().chain([&self.root]) {
                let _is_not_the_snapshots = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
            }
        }
    }
}
