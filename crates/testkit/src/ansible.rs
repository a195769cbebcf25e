//! The installations of ansible-core that `make test` keeps in the target folder.

use std::path::{Path, PathBuf};
use std::process::Command;

/// One of them, by its version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ansible(pub &'static str);

impl Ansible {
    pub const OLDEST: Self = Self("2.14.18");
    pub const MIDDLE: Self = Self("2.17.14");
    /// It also has the collections of the package `ansible`.
    pub const NEWEST: Self = Self("2.19.15");

    /// Such as `python` or `ansible-vault`.
    #[track_caller]
    pub fn program(self, name: &str) -> PathBuf {
        let test = std::env::current_exe().expect("a test knows its own file");
        let find = |folder: &Path| {
            Some(folder.join(format!("ansible/{}", self.0))).filter(|it| it.join("installed").exists())
        };
        let found = test.ancestors().find_map(find);
        found
            .unwrap_or_else(|| panic!("ansible-core {} is missing; `make ansible` installs it", self.0))
            .join("bin")
            .join(name)
    }

    /// Makes it the one that `command` finds.
    pub fn lend(self, command: &mut Command) -> &mut Command {
        let path = format!("{}:/usr/local/bin:/usr/bin:/bin", self.program("").display());
        command.env("PATH", path).env("LC_ALL", "C.UTF-8").env_remove("DROVER_ANSIBLE__ENABLED")
    }
}
