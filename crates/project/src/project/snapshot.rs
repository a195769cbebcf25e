//! A project's files as they were when it was submitted: how many there may be, and how a daemon unpacks them.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use drover_access::Account;
use drover_inventory::{Bundle, Packed};
use drover_model::DeploymentId;

use super::StoredFiles;
use super::tenancy::Tenancy;

/// A submission is held in memory while it is planned.
pub(super) const MAX_BYTES: u64 = 256 << 20;
pub(super) const MAX_FILES: usize = 50_000;

pub(super) fn too_much() -> String {
    format!("more than {} MiB or {MAX_FILES} files", MAX_BYTES >> 20)
}

/// Nobody removes the folder while this lives. Afterwards its [`Tenancy`] decides.
pub(super) struct Unpacked {
    root: PathBuf,
    /// That of a copy which is only for planning, and goes with this.
    passing: Option<Tenancy>,
    is_left: AtomicBool,
    account: Account,
    _lock: File,
}

impl Unpacked {
    /// Leaves alone what an earlier owner's tasks have done to the files.
    pub(super) fn new(
        root: &Path,
        account: &Account,
        files: &Bundle,
        tenant: Option<DeploymentId>,
        stored: StoredFiles<'_>,
    ) -> io::Result<Self> {
        let sizes = files.entries().filter_map(|(_, packed)| Some(packed.blob.as_ref()?.size));
        if files.entries().count() > MAX_FILES || sizes.fold(0, u64::saturating_add) > MAX_BYTES {
            return Err(io::Error::other(format!("it has {}", too_much())));
        }
        let tenancy = Tenancy::new(root, tenant.unwrap_or_else(DeploymentId::random));
        let was_there = account.act(|| root.exists());
        let unpacked = Self {
            root: root.to_owned(),
            _lock: account.act(|| lock(root))?,
            passing: tenant.is_none().then(|| tenancy.clone()),
            is_left: AtomicBool::new(false),
            account: account.clone(),
        };
        if !(was_there && account.act(|| tenancy.is_unpacked())) {
            account.act(|| tenancy.begin(files))?;
            files
                .entries()
                .try_for_each(|(path, packed)| unpacked.unpack(&root.join(path), packed, stored))?;
            account.act(|| tenancy.note_unpacked())?;
        }
        Ok(unpacked)
    }

    pub(super) fn leave(&self) {
        self.is_left.store(true, Ordering::Relaxed);
    }

    fn unpack(&self, path: &Path, Packed { blob, mode }: &Packed, stored: StoredFiles<'_>) -> io::Result<()> {
        let Some(blob) = blob else {
            return self.account.act(|| {
                fs::create_dir_all(path)?;
                fs::set_permissions(path, Permissions::from_mode(mode | 0o700))
            });
        };
        // A power cut can leave an empty file.
        if self.account.act(|| fs::metadata(path)).is_ok_and(|known| known.len() > 0 || blob.size == 0) {
            return Ok(());
        }
        let content = blob
            .content
            .clone()
            .map_or_else(|| stored(blob).map(Into::into).map_err(io::Error::other), Ok)?;
        let draft = self.root.join(format!(".drover-{:x}", fastrand::u64(..)));
        self.account.act(|| {
            fs::create_dir_all(super::folder_of(path))?;
            fs::write(&draft, content)
                .and_then(|()| fs::set_permissions(&draft, Permissions::from_mode(mode | 0o400)))
                .and_then(|()| fs::rename(&draft, path))
                .inspect_err(|_| _ = fs::remove_file(&draft))
        })
    }
}

pub(super) fn is_lack_of_room(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// Another process may be removing the folder just now.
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
        if let Some(tenancy) = self.passing.as_ref().filter(|_| !self.is_left.load(Ordering::Relaxed)) {
            // What stays is removed with the folders of expired deployments.
            _ = self.account.act(|| fs::remove_dir_all(&self.root).and_then(|()| tenancy.end()));
        }
    }
}
