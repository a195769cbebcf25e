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
        top.ancestors().skip(1).try_for_each(check_ignore_file)?;
        let mut walk = ignore::WalkBuilder::new(top);
        walk.standard_filters(false).parents(true).follow_links(true).add_custom_ignore_filename(IGNORE_FILE);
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
            if about.is_dir() {
                check_ignore_file(&path)?;
            }
            if path == root
                || withheld.contains(&path)
                || !(about.is_file() || about.is_dir())
                || !seen.insert(path.clone())
            {
                continue;
            }
            bytes += if about.is_file() { about.len() } else { 0 };
            if bytes > MAX_BYTES || seen.len() > MAX_FILES {
                let problem = format!(
                    "with this the project has {}; name what it does not need in {IGNORE_FILE}",
                    too_much()
                );
                return Err(SourceError::new(problem).in_file(&path));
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

fn too_much() -> String {
    format!("more than {} MiB or {MAX_FILES} files", MAX_BYTES >> 20)
}

/// The walk passes over what it cannot read there, and would then pack files that were meant to stay behind.
fn check_ignore_file(folder: &Path) -> Result<(), SourceError> {
    let file = Some(folder.join(IGNORE_FILE)).filter(|file| file.is_file());
    let problem = file.and_then(|file| ignore::gitignore::GitignoreBuilder::new(folder).add(file));
    problem.map_or(Ok(()), |problem| Err(SourceError::new(problem.to_string())))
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

#[cfg(test)]
mod tests {
    use drover_testkit::Scratch;

    use super::*;

    fn packed(ignore_file: &str, content: &[u8]) -> Result<Vec<String>, SourceError> {
        let home = Scratch::new();
        home.write("site/play.yml", "");
        home.write("site/own.key", "");
        home.write(ignore_file, content);
        let root = home.join("site");
        let bundle = gather(&root, &[root.clone()].into(), &[])?;
        Ok(bundle.entries().map(|(path, _)| path.to_owned()).collect())
    }

    #[test]
    fn an_ignore_file_above_the_project_applies() {
        for pattern in ["*.key", "/site/own.key"] {
            assert_eq!(packed(IGNORE_FILE, pattern.as_bytes()).unwrap(), ["play.yml"], "{pattern}");
        }
    }

    #[test]
    fn an_ignore_file_that_cannot_be_read_whole_is_an_error() {
        for file in [IGNORE_FILE, "site/.droverignore"] {
            for content in [&b"# cl\xe9s\n*.key\n"[..], b"\xff\xfe*\0", b"*.{key"] {
                let problem = packed(file, content).unwrap_err().to_string();
                assert!(problem.contains(".droverignore: line 1"), "{problem}");
            }
        }
    }
}
