//! Finds the installed ansible-core.

use std::io::{BufRead, BufReader};
use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde::Deserialize;

use crate::Error;
use crate::forks::Forks;

pub const HOW_TO_INSTALL: &str = "install it with your package manager or `pipx install ansible-core`, so that `ansible-playbook` is on PATH";

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub enabled: bool,
    /// The interpreter that has ansible-core. The default is that of `ansible-playbook` on `PATH`.
    pub python: Option<PathBuf>,
    /// How many action plugins may run at one time, in all deployments together.
    pub forks: NonZeroUsize,
    /// How long the helper may take over one answer.
    pub answer_seconds: NonZeroU32,
    /// Whether to try a version that is newer than the newest tested, once it has passed a trial.
    pub allow_untested: bool,
    /// The account that runs the code of what is submitted to a daemon.
    pub user: Option<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            python: None,
            forks: const { NonZeroUsize::new(32).unwrap() },
            answer_seconds: const { NonZeroU32::new(600).unwrap() },
            allow_untested: false,
            user: None,
        }
    }
}

/// An installation of ansible-core. Nothing of it has run yet.
#[derive(Debug)]
pub struct Ansible {
    command: Option<PathBuf>,
    python: OnceLock<Result<PathBuf, String>>,
    pub(crate) forks: Forks,
    pub(crate) patience: Duration,
    pub(crate) allows_untested: bool,
}

impl Ansible {
    /// None if there is none, or if it is turned off. It removes what the helpers of a killed drover have left.
    pub fn find(settings: &Settings) -> Option<Arc<Self>> {
        let path = std::env::var_os("PATH").unwrap_or_default();
        // drover's wheel brings one along, into a virtual environment that pipx does not put on PATH.
        let own = std::env::current_exe().ok().and_then(|program| Some(program.parent()?.to_owned()));
        let own = own.filter(|folder| folder.with_file_name("pyvenv.cfg").exists());
        // drover itself may go by the first name, and is no script.
        let command = ["ansible-playbook", "ansible"].into_iter().find_map(|name| {
            own.iter()
                .cloned()
                .chain(std::env::split_paths(&path))
                .map(|folder| folder.join(name))
                .find(|file| first_line(file).is_some())
        });
        (settings.enabled && (command.is_some() || settings.python.is_some())).then(|| {
            drover_access::remove_abandoned();
            Arc::new(Self {
                command,
                python: settings.python.clone().map_or_else(OnceLock::new, |python| Ok(python).into()),
                forks: Forks::new(settings.forks),
                patience: Duration::from_secs(settings.answer_seconds.get().into()),
                allows_untested: settings.allow_untested,
            })
        })
    }

    pub fn python(&self) -> Result<PathBuf, Error> {
        let find = || {
            let command = self.command.as_deref().unwrap_or(Path::new("ansible-playbook"));
            named_by_first_line(command).or_else(|| named_by_version(command)).ok_or_else(|| {
                format!("cannot tell which Python {} runs under; set ansible.python", command.display())
            })
        };
        self.python.get_or_init(find).clone().map_err(Error::Unavailable)
    }
}

/// None unless the file is a script.
fn first_line(file: &Path) -> Option<String> {
    BufReader::new(std::fs::File::open(file).ok()?)
        .lines()
        .next()?
        .ok()?
        .strip_prefix("#!")
        .map(str::to_owned)
}

fn named_by_first_line(script: &Path) -> Option<PathBuf> {
    let is_python = |word: &&str| word.rsplit('/').next().is_some_and(|name| name.starts_with("python"));
    first_line(script)?.split_whitespace().find(is_python).map(PathBuf::from)
}

/// For a wrapper, such as pyenv's or Nix's. The line is `python version = 3.11.2 (...) [...] (/usr/bin/python3)`.
fn named_by_version(command: &Path) -> Option<PathBuf> {
    let printed = Command::new(command).arg("--version").stdin(Stdio::null()).output().ok()?.stdout;
    let printed = String::from_utf8_lossy(&printed);
    let line = printed.lines().find(|line| line.trim_start().starts_with("python version"))?;
    Some(line.trim_end().strip_suffix(')')?.rsplit_once(" (")?.1.into())
}
