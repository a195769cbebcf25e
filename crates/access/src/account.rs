//! Runs programs and touches files as another account.
//!
//! drover reads a project's files itself, so confining its programs would not be enough. Linux keeps user ids for each
//! thread, and [`Account::act`] changes them for one thread and a moment.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use drover_model::is_private_variable;
use rustix::process::{self, DumpableBehavior, Gid, Pid, Signal, Uid};
use rustix::thread::{self, CapabilitySet};
use uzers::os::unix::UserExt;

/// How the names of the variables begin that another account's programs inherit. Any other may be a secret of the daemon's.
const SHARED_VARIABLES: [&str; 13] = [
    "ANSIBLE_",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "LANG",
    "LC_",
    "NO_PROXY",
    "PATH",
    "REQUESTS_CA_BUNDLE",
    "SSL_CERT_",
    "TZ",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// The default is the process's own.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Account(Option<Arc<Other>>);

#[derive(Debug, PartialEq, Eq)]
struct Other {
    name: String,
    user: Uid,
    group: Gid,
    home: PathBuf,
}

#[derive(Debug, thiserror::Error)]
pub enum AccountError {
    #[error("this machine has no account {0}")]
    Unknown(String),
    #[error("the account {0} is root or the one that drover runs as, and so would confine nothing")]
    Powerful(String),
    #[error("drover cannot act as {0}: it needs CAP_SETUID and CAP_SETGID, which its systemd unit gives it")]
    Forbidden(String),
    #[error("the account {name} cannot write to {folder}: {cause}")]
    Homeless { name: String, folder: PathBuf, cause: io::Error },
}

/// The ids that a thread goes back to.
struct Earlier {
    user: Uid,
    group: Gid,
    groups: Vec<Gid>,
}

impl Account {
    pub fn find(name: Option<&str>) -> Result<Self, AccountError> {
        let Some(name) = name.map(str::to_owned) else { return Ok(Self::default()) };
        let entry = uzers::get_user_by_name(&name).ok_or_else(|| AccountError::Unknown(name.clone()))?;
        let (user, group) = (Uid::from_raw(entry.uid()), Gid::from_raw(entry.primary_group_id()));
        if user.is_root() || user == process::getuid() {
            return Err(AccountError::Powerful(name));
        }
        let other = Other { name: name.clone(), user, group, home: entry.home_dir().to_owned() };
        if !may_change_ids() || other.enter().is_err() {
            return Err(AccountError::Forbidden(name));
        }
        let account = Self(Some(Arc::new(other)));
        let folder = account.folder().unwrap_or_default();
        let made = account.act(|| {
            std::os::unix::fs::DirBuilderExt::mode(std::fs::DirBuilder::new().recursive(true), 0o700)
                .create(&folder)
        });
        made.map(|()| account).map_err(|cause| AccountError::Homeless { name, folder, cause })
    }

    /// None for the process's own.
    pub fn name(&self) -> Option<&str> {
        self.0.as_ref().map(|other| other.name.as_str())
    }

    pub fn home(&self) -> Option<PathBuf> {
        self.0.as_ref().map_or_else(std::env::home_dir, |other| Some(other.home.clone()))
    }

    /// A folder in its home, for what drover keeps there.
    pub fn folder(&self) -> Option<PathBuf> {
        Some(self.home()?.join(".local/state/drover"))
    }

    /// Whether its programs may look into this process through `/proc`.
    pub fn can_inspect_drover(&self) -> bool {
        self.0.is_none() && (process::getuid().is_root() || !may_change_ids())
    }

    /// `work` must only touch files. A thread or a program that it started would keep the ids, and could change back.
    pub fn act<T>(&self, work: impl FnOnce() -> T) -> T {
        let other = self.0.as_ref().filter(|other| other.user != process::geteuid());
        let _earlier = other.map(|other| other.enter().expect("it has worked when the account was found"));
        work()
    }

    /// Call it before the command gets variables of its own.
    pub fn confine(&self, command: &mut Command) {
        let Some(other) = &self.0 else {
            let private = std::env::vars_os().map(|(name, _)| name).filter(|name| is_private_variable(name));
            return private.for_each(|name| _ = command.env_remove(name));
        };
        let shared = std::env::vars_os().filter(|(name, _)| {
            SHARED_VARIABLES.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
        });
        command.env_clear().envs(shared).env("HOME", &other.home).env("SHELL", "/bin/sh");
        command.env("USER", &other.name).env("LOGNAME", &other.name).current_dir(&other.home);
        command.uid(other.user.as_raw()).gid(other.group.as_raw());
    }

    /// The id may come from the account's own code, so a group of anybody else is spared.
    pub fn kill_group(&self, leader: Pid) {
        let runs_as = |user: Uid| {
            std::fs::metadata(format!("/proc/{leader}")).is_ok_and(|about| about.uid() == user.as_raw())
        };
        if self.0.as_ref().is_none_or(|other| runs_as(other.user)) {
            let _has_ended = self.act(|| process::kill_process_group(leader, Signal::KILL));
        }
    }
}

impl Other {
    fn enter(&self) -> io::Result<Earlier> {
        // Otherwise `/proc/self` would give the account this process's memory.
        process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        let (user, group, groups) = (process::geteuid(), process::getegid(), process::getgroups()?);
        thread::set_thread_groups(&[])?;
        let earlier = Earlier { user, group, groups };
        thread::set_thread_res_gid(None, self.group, None)?;
        thread::set_thread_res_uid(None, self.user, None)?;
        Ok(earlier)
    }
}

impl Drop for Earlier {
    fn drop(&mut self) {
        thread::set_thread_res_uid(None, self.user, None)
            .and_then(|()| thread::set_thread_res_gid(None, self.group, None))
            .and_then(|()| thread::set_thread_groups(&self.groups))
            .expect("a thread can take its own ids back");
    }
}

fn may_change_ids() -> bool {
    thread::capabilities(None)
        .is_ok_and(|own| own.permitted.contains(CapabilitySet::SETUID | CapabilitySet::SETGID))
}

/// systemd gives a service its capabilities in a way that every program of it would inherit. Call this before any thread
/// is started.
pub fn keep_capabilities_from_programs() -> io::Result<()> {
    let mut own = thread::capabilities(None)?;
    let for_accounts = CapabilitySet::SETUID | CapabilitySet::SETGID;
    if own.inheritable.intersects(for_accounts) {
        // The kernel takes from the ambient set whatever leaves this one.
        own.inheritable.remove(for_accounts);
        thread::set_capabilities(None, own)?;
    }
    Ok(())
}
