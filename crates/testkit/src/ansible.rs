//! The installations of ansible-core that `make test` keeps in the target folder.

use std::path::{Path, PathBuf};
use std::process::Command;

/// One of them, by its version. It also has the collections of the package `ansible` of its time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ansible(pub &'static str);

impl Ansible {
    pub const OLDEST: Self = Self("2.14.18");
    /// The first with the new engine for templates. Without ansible-core, drover gives this one's results.
    pub const MIDDLE: Self = Self("2.19.15");
    pub const NEWEST: Self = Self("2.22.1");

    /// Runs a test with those three, or with the versions in `ANSIBLE_CORES`.
    ///
    /// `make every-ansible` sets that, for the tests whose names have `with_each_ansible_core`.
    pub fn each(test: impl Fn(Self) + Sync) {
        let named = |versions: String| Vec::from_iter(versions.leak().split_whitespace().map(Self));
        let all =
            std::env::var("ANSIBLE_CORES").map_or(vec![Self::OLDEST, Self::MIDDLE, Self::NEWEST], named);
        assert!(!all.is_empty(), "ANSIBLE_CORES names no version");
        for some in all.chunks(3) {
            std::thread::scope(|scope| {
                for &ansible in some {
                    let (thread, test) = (std::thread::Builder::new().name(ansible.0.to_owned()), &test);
                    thread.spawn_scoped(scope, move || test(ansible)).expect("a thread starts");
                }
            });
        }
    }

    /// 19 for 2.19.15.
    pub fn minor(self) -> u32 {
        self.0.split('.').nth(1).and_then(|minor| minor.parse().ok()).expect("a version has a minor number")
    }

    /// Such as `python` or `ansible-vault`.
    #[track_caller]
    pub fn program(self, name: &str) -> PathBuf {
        let test = std::env::current_exe().expect("a test knows its own file");
        let find = |folder: &Path| {
            Some(folder.join(format!("ansible/{}", self.0))).filter(|it| it.join("complete").exists())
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
