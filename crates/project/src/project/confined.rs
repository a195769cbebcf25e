//! The disk, as an account may read it.

use std::path::{Path, PathBuf};

use drover_access::Account;
use drover_inventory::{Disk, FileKind, Files, SourceError};

pub(super) struct ConfinedDisk {
    pub(super) disk: Disk,
    pub(super) account: Account,
}

impl Files for ConfinedDisk {
    fn kind(&self, path: &Path) -> Option<FileKind> {
        self.account.act(|| self.disk.kind(path))
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, SourceError> {
        self.account.act(|| self.disk.read(path))
    }

    fn list(&self, folder: &Path) -> Result<Vec<String>, SourceError> {
        self.account.act(|| self.disk.list(folder))
    }

    fn version(&self, path: &Path) -> Option<(u64, i128)> {
        self.account.act(|| self.disk.version(path))
    }

    fn home(&self) -> Option<PathBuf> {
        self.account.home()
    }
}
