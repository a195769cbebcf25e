//! An account's temporary folder. It may hold keys and rendered templates, so one that a killed drover has left is removed.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use tempfile::TempDir;

use crate::Account;

const PREFIX: &str = "drover-helper-";
/// The folder's owner keeps this file locked for as long as it lives.
const LOCK: &str = "lock";

#[derive(Debug)]
pub struct Scratch {
    folder: TempDir,
    _lock: File,
    account: Account,
}

impl Scratch {
    /// The caller acts as `account`.
    pub fn new(account: &Account) -> io::Result<Self> {
        remove_abandoned();
        let folder =
            tempfile::Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(0o700)).tempdir()?;
        // It gets its name only once it is locked, so that no other drover takes the folder for abandoned.
        let lock = tempfile::NamedTempFile::new_in(&folder)?;
        lock.as_file().lock()?;
        Ok(Self { _lock: lock.persist(folder.path().join(LOCK))?, folder, account: account.clone() })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        self.folder.disable_cleanup(true);
        let _is_tried_again = self.account.act(|| remove(self.folder.path()));
    }
}

/// Removes this user's folders whose owner is gone. One that resists is tried again the next time.
pub fn remove_abandoned() {
    let user = rustix::process::geteuid().as_raw();
    for entry in fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && entry.metadata().is_ok_and(|about| about.is_dir() && about.uid() == user)
            && let Ok(lock) = File::options().write(true).open(entry.path().join(LOCK))
            && lock.try_lock().is_ok()
        {
            _ = remove(&entry.path());
        }
    }
}

/// The lock goes last, since its owner's processes may still be writing, and a folder without one is never tried again.
fn remove(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs::remove_dir_all(entry.path())?;
        }
    }
    fs::remove_dir_all(folder)
}
