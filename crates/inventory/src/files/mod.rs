//! Where an inventory's or a playbook's files come from: the disk, or a bundle that arrived with a request.

mod bundle;
mod disk;

use std::borrow::Cow;
use std::path::Path;

use crate::{SourceError, decode, yaml};
pub use bundle::{Bundle, Packed};
pub use disk::Disk;

pub const MAX_FILE_BYTES: u64 = 512 << 20;
/// Deep enough for any layout, and an end to a symbolic link that loops.
pub const MAX_FOLDER_DEPTH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Folder,
}

/// A tree of files to read from. Errors name the path.
pub trait Files: Send + Sync {
    /// What is at `path`, if anything.
    fn kind(&self, path: &Path) -> Option<FileKind>;

    fn read(&self, path: &Path) -> Result<Vec<u8>, SourceError>;

    /// The names in a folder, sorted.
    fn list(&self, folder: &Path) -> Result<Vec<String>, SourceError>;

    /// Differs once the file has changed. None if there is no such file.
    fn version(&self, path: &Path) -> Option<(u64, i128)> {
        self.kind(path).map(|_| (0, 0))
    }

    /// What `~` stands for.
    fn home(&self) -> Option<std::path::PathBuf> {
        std::env::home_dir()
    }

    /// How the variables of several of its files add up.
    fn hash_behaviour(&self) -> crate::HashBehaviour {
        crate::HashBehaviour::Replace
    }

    /// One of Ansible's YAML files.
    fn yaml(&self, path: &Path) -> Result<yaml::Node, SourceError> {
        let text = self.text(path)?;
        let read = refuse_vault(text.as_bytes()).and_then(|()| yaml::parse_leniently(&text));
        read.and_then(yaml::Lenient::faultless).map_err(|error| error.in_file(path))
    }

    /// The file as [`decode`] gives it.
    fn text(&self, path: &Path) -> Result<String, SourceError> {
        let bytes = self.read(path)?;
        // A file that needs no change is not copied, for it can be hundreds of megabytes.
        let changed = decode(&bytes).map_err(|error| error.in_file(path))?;
        if changed.len() < bytes.len() || matches!(changed, Cow::Owned(_)) {
            return Ok(changed.into_owned());
        }
        String::from_utf8(bytes).map_err(|error| SourceError::new(error.to_string()).in_file(path))
    }
}

/// For a folder that lies `depth` below the one that was named.
pub(crate) fn check_depth(folder: &Path, depth: usize) -> Result<(), SourceError> {
    if depth < MAX_FOLDER_DEPTH {
        return Ok(());
    }
    Err(SourceError::new(format!("is nested more than {MAX_FOLDER_DEPTH} folders deep")).in_file(folder))
}

pub(crate) fn refuse_vault(content: &[u8]) -> Result<(), SourceError> {
    match content.starts_with(b"$ANSIBLE_VAULT") {
        true => Err(SourceError::new(
            "is encrypted with Ansible Vault, and only a playbook can bring the password",
        )
        .of_kind(crate::SourceErrorKind::Encrypted)),
        false => Ok(()),
    }
}
