//! A project's files as they were when it was submitted: gathered on one machine, and unpacked on another.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use drover_inventory::{Bundle, Packed, SourceError};
use drover_model::Blob;

use super::StoredFiles;

/// A submission is held in memory while it is planned.
const MAX_BYTES: u64 = 256 << 20;
const MAX_FILES: usize = 50_000;
const IGNORE_FILE: &str = ".droverignore";

/// Packs `wanted`, which are files and whole folders below `root`, but none of `withheld`. All paths are absolute.
pub(crate) fn gather(
    root: &Path,
    wanted: &BTreeSet<PathBuf>,
    withheld: &[PathBuf],
) -> Result<Bundle, SourceError> {
    let (mut bundle, mut seen, mut bytes) = (Bundle::default(), BTreeSet::new(), 0);
    for top in wanted {
        if seen.contains(top) {
            continue;
        }
        let mut walk = ignore::WalkBuilder::new(top);
        walk.standard_filters(false).follow_links(true).add_custom_ignore_filename(IGNORE_FILE);
        // A link that dangles, or that leads back up, has nothing to pack.
        let is_harmless = |error: &ignore::Error| {
            error.io_error().is_none_or(|error| error.kind() == io::ErrorKind::NotFound)
        };
        let left_out = withheld.to_vec();
        let is_wanted = move |entry: &ignore::DirEntry| {
            entry.file_name() != ".git"
                && entry.file_name() != "__pycache__"
                && !left_out.iter().any(|path| path == entry.path())
        };
        for entry in walk.filter_entry(is_wanted).build() {
            let path = match entry {
                Ok(entry) => entry.into_path(),
                Err(error) if is_harmless(&error) => continue,
                Err(error) => {
                    return Err(SourceError::new(format!(
                        "{error}; name it in {IGNORE_FILE} to leave it out"
                    )));
                }
            };
            let unreadable = |error: io::Error| {
                SourceError::new(format!("cannot be read: {error}; name it in {IGNORE_FILE} to leave it out"))
                    .in_file(&path)
            };
            let about = fs::metadata(&path).map_err(unreadable)?;
            if path == root
                || withheld.contains(&path)
                || !(about.is_file() || about.is_dir())
                || !seen.insert(path.clone())
            {
                continue;
            }
            bytes += if about.is_file() { about.len() } else { 0 };
            if bytes > MAX_BYTES || seen.len() > MAX_FILES {
                let limits = format!("{} MiB or {MAX_FILES} files", MAX_BYTES >> 20);
                return Err(SourceError::new(format!("with this the project has more than {limits}; name what it does not need in {IGNORE_FILE}")).in_file(&path));
            }
            let blob =
                about.is_file().then(|| fs::read(&path)).transpose().map_err(unreadable)?.map(Blob::new);
            bundle.pack(
                path.strip_prefix(root).unwrap_or(&path),
                Packed { blob, mode: about.mode() & 0o777 },
            )?;
        }
    }
    Ok(bundle)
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
        if files.entries().count() > MAX_FILES
            || files
                .entries()
                .filter_map(|(_, packed)| Some(packed.blob.as_ref()?.size))
                .fold(0, u64::saturating_add)
                > MAX_BYTES
        {
            return Err(io::Error::other(format!(
                "it has more than {} MiB or {MAX_FILES} files",
                MAX_BYTES >> 20
            )));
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
