//! A project's clone on this machine. It is a cache: a deployment stores its files, and needs no git afterwards.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use drover_access::{Account, ProgramError, Rights};
use drover_api::Commit;
use drover_inventory::{Bundle, SourceError};
use drover_project::{Wanted, gather};

use crate::git::{Git, MAX_BYTES};
use crate::requirements::Requirements;
use crate::{JOBS_FILE, Jobs, ProjectSettings, read_jobs};

const USUAL_REF: &str = "refs/drover/usual";
const OTHER_REF: &str = "refs/drover/other";
/// Each holds a line that is true of the clone: its origin, and the commit whose files are all in place.
const ORIGIN_MARK: &str = "origin";
const CHECKOUT_MARK: &str = "checked-out";
const LOCK_POLL: Duration = Duration::from_millis(10);

pub struct Repository<'a> {
    settings: &'a ProjectSettings,
    account: &'a Account,
    folder: PathBuf,
    work_tree: PathBuf,
    /// Daemons may share the folder.
    _lock: File,
}

/// One commit of a repository.
pub struct Checkout<'a> {
    repository: Repository<'a>,
    pub commit: String,
}

/// A commit's files, with what its requirements have installed.
pub struct Snapshot {
    pub files: Bundle,
    /// The folders within it that have those.
    pub roles: Option<PathBuf>,
    pub collections: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum RepositoryError {
    #[error("git {0}")]
    Git(#[from] ProgramError),
    #[error("ansible-galaxy, for {file}, {cause}")]
    Galaxy { file: &'static str, cause: ProgramError },
    #[error("its clone cannot be used: {0}")]
    Disk(#[from] io::Error),
    #[error("its clone has been busy for {} s", .0.as_secs())]
    Busy(Duration),
    #[error("{0} more than {limit} MiB", limit = MAX_BYTES >> 20)]
    Huge(&'static str),
    /// The commit is at fault, so another try is of no use.
    #[error(transparent)]
    Content(#[from] SourceError),
}

/// All of these block.
impl<'a> Repository<'a> {
    /// Waits until nobody else uses the clone in `folder`.
    pub fn open(
        folder: PathBuf,
        settings: &'a ProjectSettings,
        account: &'a Account,
    ) -> Result<Self, RepositoryError> {
        let lock = account.act(|| {
            DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
            File::open(&folder)
        })?;
        let began = Instant::now();
        while let Err(error) = lock.try_lock() {
            match error {
                TryLockError::WouldBlock if began.elapsed() < settings.timeout() => {
                    std::thread::sleep(LOCK_POLL)
                }
                TryLockError::WouldBlock => return Err(RepositoryError::Busy(settings.timeout())),
                TryLockError::Error(error) => return Err(error.into()),
            }
        }
        let repository = Self { settings, account, work_tree: folder.join("clone"), folder, _lock: lock };
        repository.prepare().map(|()| repository)
    }

    /// Starts afresh if the origin is another, or if a crash has left the clone unfinished.
    fn prepare(&self) -> Result<(), RepositoryError> {
        let git = &self.settings.git;
        let origin =
            if git.contains(':') { git.clone() } else { std::path::absolute(git)?.display().to_string() };
        if self.mark(ORIGIN_MARK).as_ref() == Some(&origin) {
            return Ok(());
        }
        self.set_mark(CHECKOUT_MARK, "")?;
        self.account.act(|| remove_tree(&self.work_tree).and_then(|()| fs::create_dir(&self.work_tree)))?;
        self.git().run(&["init", "--quiet", "--template="])?;
        self.git().run(&["config", "--", "remote.origin.url", &origin])?;
        Ok(self.set_mark(ORIGIN_MARK, &origin)?)
    }

    pub fn fetch(self, reference: &str) -> Result<Checkout<'a>, RepositoryError> {
        let kept_as = if reference == self.settings.usual_ref() { USUAL_REF } else { OTHER_REF };
        // Nobody else uses the clone, so a lock in it is that of a git which was killed.
        self.account.act(|| remove_leftovers(&self.work_tree.join(".git")))?;
        let refspec = format!("+{}:{kept_as}", self.unambiguous(reference)?);
        if let Err(error) = self.git().run(&[
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-recurse-submodules",
            "--",
            "origin",
            &refspec,
        ]) {
            let largest = self.account.act(|| remove_leftovers(&self.work_tree.join(".git")))?;
            return Err(if largest >= MAX_BYTES {
                RepositoryError::Huge("its git server sends")
            } else {
                error.into()
            });
        }
        self.at(kept_as)
    }

    /// git would prefer a tag to a branch of its name, so whoever may push tags could pass a protected branch.
    fn unambiguous(&self, reference: &str) -> Result<String, RepositoryError> {
        if reference == "HEAD" || reference.starts_with("refs/") {
            return Ok(reference.to_owned());
        }
        let [branch, tag] = ["heads", "tags"].map(|kind| format!("refs/{kind}/{reference}"));
        let listing = self.git().line(&["ls-remote", "--refs", "--", "origin", &branch, &tag])?;
        let is_there =
            |name: &str| listing.lines().any(|line| line.split_once('\t').is_some_and(|(_, it)| it == name));
        match (is_there(&branch), is_there(&tag)) {
            (true, true) => Err(RepositoryError::Content(SourceError::new(format!(
                "{reference} is both a branch and a tag; remove one, or write {branch} or {tag}"
            )))),
            (true, false) => Ok(branch),
            (false, true) => Ok(tag),
            (false, false) => Ok(reference.to_owned()),
        }
    }

    /// Only to list its jobs while its server cannot be reached.
    pub fn as_last_fetched(self) -> Result<Checkout<'a>, RepositoryError> {
        self.at(USUAL_REF)
    }

    fn at(self, reference: &str) -> Result<Checkout<'a>, RepositoryError> {
        let commit = self.git().line(&["rev-parse", "--verify", &format!("{reference}^{{commit}}")])?;
        Ok(Checkout { repository: self, commit })
    }

    fn git(&self) -> Git<'_> {
        Git { work_tree: &self.work_tree, account: self.account, timeout: self.settings.timeout() }
    }

    fn mark(&self, name: &str) -> Option<String> {
        self.account.act(|| fs::read_to_string(self.folder.join(name))).ok()
    }

    fn set_mark(&self, name: &str, line: &str) -> io::Result<()> {
        self.account.act(|| fs::write(self.folder.join(name), line))
    }
}

impl Checkout<'_> {
    pub fn jobs(&self) -> Result<Jobs, RepositoryError> {
        let git = self.repository.git();
        if git.line(&["ls-tree", &self.commit, "--", JOBS_FILE])?.is_empty() {
            return Err(SourceError::new(format!("the repository has no {JOBS_FILE} at its top")).into());
        }
        Ok(read_jobs(&git.run(&["cat-file", "blob", &format!("{}:{JOBS_FILE}", self.commit)])?)?)
    }

    /// The commit itself, and those that `earlier` lacks, if git still has that one.
    pub fn history(&self, earlier: Option<&str>) -> Result<(Commit, Option<Vec<Commit>>), RepositoryError> {
        let (git, commit) = (self.repository.git(), &self.commit);
        let own =
            git.log(&format!("{commit}^!"))?.pop().ok_or_else(|| io::Error::other("the commit is gone"))?;
        let earlier = earlier.filter(|id| id.bytes().all(|byte| byte.is_ascii_hexdigit()));
        Ok((own, earlier.and_then(|earlier| git.log(&format!("{earlier}..{commit}")).ok())))
    }

    /// `python` finds the one of ansible-core, and `rights` may have a token for Galaxy.
    pub fn snapshot(
        &self,
        python: &dyn Fn() -> Result<PathBuf, String>,
        rights: &Rights,
    ) -> Result<Snapshot, RepositoryError> {
        let Repository { settings, account, folder, work_tree, .. } = &self.repository;
        self.check_out()?;
        let requirements = Requirements {
            work_tree,
            cache: &folder.join("requirements"),
            rights,
            timeout: settings.timeout(),
        };
        let installed = requirements.install(python)?;
        let mut snapshot = Snapshot { files: packed(work_tree, account)?, roles: None, collections: None };
        if let Some(installed) = installed {
            Requirements::add(&mut snapshot, &packed(&installed, account)?)?;
        }
        Ok(snapshot)
    }

    fn check_out(&self) -> Result<(), RepositoryError> {
        let (repository, git) = (&self.repository, self.repository.git());
        // A power cut may have lost files that git had written.
        let mark = format!("{} {}", self.commit, fs::read_to_string("/proc/sys/kernel/random/boot_id")?);
        if repository.mark(CHECKOUT_MARK).as_ref() == Some(&mark) {
            return Ok(());
        } else if git.size_of(&self.commit)? > MAX_BYTES {
            return Err(RepositoryError::Huge("its files have"));
        }
        repository.set_mark(CHECKOUT_MARK, "")?;
        git.run(&["checkout", "--quiet", "--force", "--detach", &self.commit, "--"])?;
        git.run(&["clean", "--quiet", "-ffdx"])?;
        if repository.account.act(|| repository.work_tree.join(".gitmodules").exists()) {
            // Otherwise a repository could name any other on this machine.
            let files = format!(
                "protocol.file.allow={}",
                if repository.settings.is_local() { "always" } else { "never" }
            );
            git.run(&["submodule", "--quiet", "sync", "--recursive"])?;
            git.run(&[
                "-c",
                &files,
                "submodule",
                "--quiet",
                "update",
                "--init",
                "--force",
                "--checkout",
                "--recursive",
            ])?;
            git.run(&["submodule", "--quiet", "foreach", "--recursive", "git clean --quiet -ffdx"])?;
        }
        Ok(repository.set_mark(CHECKOUT_MARK, &mark)?)
    }
}

fn packed(root: &Path, account: &Account) -> Result<Bundle, SourceError> {
    let wanted = Wanted { projects: [root.to_owned()].into(), is_checkout: true, ..Wanted::default() };
    let relative = |error: SourceError| {
        let file = error.file.as_ref().map(|file| file.strip_prefix(root).unwrap_or(file).to_owned());
        SourceError { file, ..error }
    };
    account.act(|| gather(root, &wanted)).map(|gathered| gathered.files).map_err(relative)
}

pub(crate) fn remove_tree(path: &Path) -> io::Result<()> {
    fs::remove_dir_all(path)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Removes the locks and the unfinished packs of a git that was cut off, and gives the size of the largest.
fn remove_leftovers(git_folder: &Path) -> io::Result<u64> {
    let folders = ["", "refs/drover", "objects/pack"].map(|below| fs::read_dir(git_folder.join(below)));
    let mut largest = 0;
    for entry in folders.into_iter().flatten().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.ends_with(".lock") || name.starts_with("tmp_") {
            largest = entry.metadata()?.len().max(largest);
            fs::remove_file(entry.path())?;
        }
    }
    Ok(largest)
}
