//! The `git` program, on one project's clone and as its account.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use drover_access::{Account, Limits, ProgramError, run};
use drover_api::Commit;

/// For what a server sends at once, and for all files of a commit.
pub(crate) const MAX_BYTES: u64 = 1 << 30;
const MAX_OUTPUT_BYTES: u64 = 32 << 20;
const COMMITS_LISTED: &str = "--max-count=50";

/// Nothing is left running or asks a question, and all that is fetched is one file, which has a limit.
const SETTINGS: [&str; 6] = [
    "core.autocrlf=false",
    "core.hooksPath=/dev/null",
    "fetch.unpackLimit=1",
    "gc.autoDetach=false",
    "maintenance.autoDetach=false",
    "submodule.recurse=false",
];

pub(crate) struct Git<'a> {
    pub(crate) work_tree: &'a Path,
    pub(crate) account: &'a Account,
    pub(crate) timeout: Duration,
}

impl Git<'_> {
    pub(crate) fn run(&self, arguments: &[&str]) -> Result<Vec<u8>, ProgramError> {
        let mut command = within_size(self.account, "git");
        command.args(SETTINGS.iter().flat_map(|setting| ["-c", setting])).args(arguments);
        command
            .current_dir(self.work_tree)
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("SSH_ASKPASS_REQUIRE", "never");
        // A damaged clone must not let git find a repository above it.
        command.envs(self.work_tree.parent().map(|above| ("GIT_CEILING_DIRECTORIES", above)));
        command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
        run(&mut command, self.account, Limits { time: self.timeout, output_bytes: MAX_OUTPUT_BYTES })
    }

    pub(crate) fn line(&self, arguments: &[&str]) -> Result<String, ProgramError> {
        Ok(String::from_utf8_lossy(&self.run(arguments)?).trim().to_owned())
    }

    /// Newest first. `revisions` are made of commits' ids.
    pub(crate) fn log(&self, revisions: &str) -> Result<Vec<Commit>, ProgramError> {
        let log = self.line(&[
            "log",
            COMMITS_LISTED,
            "--format=%H%x00%<(80,trunc)%an%x00%<(200,trunc)%s",
            revisions,
            "--",
        ])?;
        let commit = |line: &str| {
            let mut parts = line.split('\0').map(|part| part.trim().to_owned());
            let [id, author, subject] = std::array::from_fn(|_| parts.next().unwrap_or_default());
            Commit { id, author, subject }
        };
        Ok(log.lines().map(commit).collect())
    }

    /// The sum of its files' sizes. A small pack can hold huge files.
    pub(crate) fn size_of(&self, commit: &str) -> Result<u64, ProgramError> {
        let listing = self.line(&["ls-tree", "-r", "-l", "-z", commit])?;
        let sizes = listing.split('\0').filter_map(|entry| entry.split_whitespace().nth(3)?.parse().ok());
        Ok(sizes.fold(0, u64::saturating_add))
    }
}

/// A confined program that can write no file above [`MAX_BYTES`].
pub(crate) fn within_size(account: &Account, program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new("/bin/sh");
    account.confine(&mut command);
    command
        .arg("-c")
        .arg(format!(r#"ulimit -f {} 2> /dev/null; exec "$0" "$@""#, MAX_BYTES / 512))
        .arg(program);
    command
}
