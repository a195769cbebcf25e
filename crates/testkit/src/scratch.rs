//! A folder, and the processes that work in it, that outlive no test.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

/// Inherited by every descendant of [`Scratch::command`], even one that detaches itself.
const MARK: &str = "TESTKIT_SCRATCH";

/// A temporary folder. Destructors do not run in statics or on `kill -9`, so another process does the cleaning.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    sweeper: Child,
}

impl Scratch {
    pub fn new() -> Self {
        Self::ending_processes_with("KILL")
    }

    pub(crate) fn ending_processes_with(signal: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("drover-test-").tempdir().expect("a temporary folder");
        let sweeper = Command::new("sh")
            .args(["-c", include_str!("../scripts/sweep.sh"), "sweep"])
            .arg(folder.path())
            .args([&format!("{MARK}={}", folder.path().display()), signal])
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("sh");
        Self { path: folder.keep(), sweeper }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn join(&self, name: impl AsRef<Path>) -> PathBuf {
        self.path.join(name)
    }

    /// Writes a file that only its owner can read, with the folders above it, and returns its path.
    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.join(name);
        fs::create_dir_all(path.parent().unwrap_or(&self.path))
            .and_then(|()| fs::write(&path, content))
            .and_then(|()| fs::set_permissions(&path, Permissions::from_mode(0o600)))
            .unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
        path
    }

    /// The text of a file, which is empty while the file does not exist.
    pub fn read(&self, name: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.join(name)).unwrap_or_default()).into_owned()
    }

    /// A command that starts in this folder, has its home here, and ends with it, as do all its descendants.
    /// It sees none of the developer's own settings for drover or Ansible, nor their ansible-core.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            if ["ANSIBLE_", "DROVER_", "XDG_", "PG"]
                .iter()
                .any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        command.current_dir(&self.path).env("HOME", &self.path).env(MARK, &self.path);
        command.env("DROVER_ANSIBLE__ENABLED", "false");
        command
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // Waiting closes the sweeper's standard input, which is its cue.
        let _ = self.sweeper.wait();
    }
}
