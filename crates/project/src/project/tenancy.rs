//! Which deployments use which unpacked project, kept on the disk so that it outlives every process.
//!
//! A deployment shares its folder with its retries and its rollback. Each has a file in `.tenants`, beside the folders.
//! That lists the snapshot's paths, and ends with the id of the boot in which all of them were written.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use drover_inventory::Bundle;
use drover_model::DeploymentId;

use super::folder_of;

const TENANTS: &str = ".tenants";
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

#[derive(Clone)]
pub(super) struct Tenancy(PathBuf);

/// An unpacked project.
#[derive(Debug, PartialEq, Eq)]
pub struct ProjectFolder {
    pub root: PathBuf,
    pub tenants: BTreeSet<DeploymentId>,
}

impl Tenancy {
    pub(super) fn new(root: &Path, tenant: DeploymentId) -> Self {
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        Self(folder_of(root).join(TENANTS).join(format!("{tenant}.{name}")))
    }

    pub(super) fn begin(&self, files: &Bundle) -> io::Result<()> {
        fs::create_dir_all(folder_of(&self.0))?;
        fs::write(&self.0, String::from_iter(files.entries().flat_map(|(path, _)| [path, "\0"])))
    }

    pub(super) fn note_unpacked(&self) -> io::Result<()> {
        File::options().append(true).open(&self.0)?.write_all(&fs::read(BOOT_ID)?)
    }

    /// A power cut may have lost files, so only this boot counts.
    pub(super) fn is_unpacked(&self) -> bool {
        fs::read(&self.0).ok().zip(fs::read(BOOT_ID).ok()).is_some_and(|(noted, boot)| noted.ends_with(&boot))
    }

    pub(super) fn end(&self) -> io::Result<()> {
        fs::remove_file(&self.0)
    }

    fn remove_snapshot(&self, root: &Path) -> io::Result<()> {
        let noted = fs::read(&self.0)?;
        let noted = String::from_utf8_lossy(&noted);
        let Some((listed, _)) = noted.rsplit_once('\0') else { return Ok(()) };
        let paths = BTreeSet::from_iter(listed.split('\0').flat_map(|path| Path::new(path).ancestors()));
        for path in paths.iter().rev().filter(|path| path.file_name().is_some()).map(|path| root.join(path)) {
            let _holds_what_a_task_wrote = fs::remove_file(&path).or_else(|_| fs::remove_dir(&path));
        }
        fs::write(&self.0, "")
    }
}

impl ProjectFolder {
    pub fn all_in(projects: &Path) -> io::Result<Vec<Self>> {
        let entries = match fs::read_dir(projects.join(TENANTS)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut folders = BTreeMap::<_, BTreeSet<_>>::new();
        for entry in entries {
            let name = entry?.file_name().to_string_lossy().into_owned();
            if let Some((tenant, folder)) = name.split_once('.')
                && let Ok(tenant) = tenant.parse::<DeploymentId>()
                && !folder.is_empty()
                && !folder.starts_with('.')
            {
                folders.entry(projects.join(folder)).or_default().insert(tenant);
            }
        }
        Ok(folders.into_iter().map(|(root, tenants)| Self { root, tenants }).collect())
    }

    /// For when its tenants have ended. What their tasks wrote stays.
    pub fn remove_snapshot(&self) -> io::Result<()> {
        if self.tenancies().all(|tenancy| fs::metadata(tenancy.0).is_ok_and(|noted| noted.len() == 0)) {
            return Ok(());
        }
        self.unless_in_use(|| {
            self.tenancies().try_for_each(|tenancy| tenancy.remove_snapshot(&self.root))?;
            if fs::remove_dir(&self.root).is_ok() { self.end_tenancies() } else { Ok(()) }
        })
    }

    /// For when its tenants have expired.
    pub fn remove(&self) -> io::Result<()> {
        self.unless_in_use(|| fs::remove_dir_all(&self.root).and_then(|()| self.end_tenancies()))
    }

    /// A new tenant holds the lock while it moves in.
    fn unless_in_use(&self, remove: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        let folder = match File::open(&self.root) {
            Err(error) if error.kind() == ErrorKind::NotFound => return self.end_tenancies(),
            folder => folder?,
        };
        let is_unused = folder.try_lock().is_ok() && Self::all_in(folder_of(&self.root))?.contains(self);
        if is_unused { remove() } else { Ok(()) }
    }

    fn tenancies(&self) -> impl Iterator<Item = Tenancy> {
        self.tenants.iter().map(|&tenant| Tenancy::new(&self.root, tenant))
    }

    fn end_tenancies(&self) -> io::Result<()> {
        self.tenancies().try_for_each(|tenancy| tenancy.end())
    }
}
