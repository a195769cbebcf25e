//! Tells whether the files that an inventory was read from have changed, without reading them again.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use drover_inventory::{Disk, FileKind, Files, SourceError};
use parking_lot::Mutex;

/// File systems date a change coarsely, so a file that is younger than this may change again and keep its stamp.
const SETTLING_TIME: Duration = Duration::from_secs(2);

type Version = Option<(u64, i128)>;

/// The disk, and the version of each path that was asked about, from before it was read.
#[derive(Default)]
pub(super) struct StampedDisk {
    disk: Disk,
    stamps: Mutex<HashMap<PathBuf, Version>>,
    is_unsettled: Mutex<bool>,
}

impl StampedDisk {
    pub(super) fn may_have_changed(&self) -> bool {
        *self.is_unsettled.lock()
            || self.stamps.lock().iter().any(|(path, stamp)| self.disk.version(path) != *stamp)
    }

    fn stamp<'p>(&self, path: &'p Path) -> &'p Path {
        let version = *self.stamps.lock().entry(path.to_owned()).or_insert_with(|| self.disk.version(path));
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos().cast_signed();
        *self.is_unsettled.lock() |=
            version.is_some_and(|(_, changed)| now.abs_diff(changed) < SETTLING_TIME.as_nanos());
        path
    }
}

impl Files for StampedDisk {
    fn kind(&self, path: &Path) -> Option<FileKind> {
        self.disk.kind(self.stamp(path))
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, SourceError> {
        // A lack of file descriptors may pass with no change to any file.
        self.disk.read(self.stamp(path)).inspect_err(|error| *self.is_unsettled.lock() |= error.may_pass())
    }

    fn list(&self, folder: &Path) -> Result<Vec<String>, SourceError> {
        self.disk.list(self.stamp(folder)).inspect_err(|error| *self.is_unsettled.lock() |= error.may_pass())
    }
}
