//! The minor versions of ansible-core, and those that drover runs with.

use std::fmt;

/// A minor version. Its later releases only mend it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub u32, pub u32);

impl Release {
    pub const OLDEST: Self = Self(2, 14);
    pub const NEWEST_TESTED: Self = Self(2, 22);

    /// That of a version such as `2.19.3` or `2.23.0b1`.
    pub fn of(version: &str) -> Option<Self> {
        let mut numbers = version.split('.').map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    pub fn is_tested(self) -> bool {
        self <= Self::NEWEST_TESTED
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

/// Fails unless drover may run with this version.
pub(crate) fn admit(version: &str, allows_untested: bool) -> Result<Release, String> {
    let (oldest, newest) = (Release::OLDEST, Release::NEWEST_TESTED);
    match Release::of(version) {
        None => Err(format!("ansible-core calls its version {version:?}, which drover cannot read")),
        Some(release) if release < oldest => {
            Err(format!("ansible-core {version} is too old; drover needs {oldest} to {newest}"))
        }
        Some(release) if release.is_tested() || allows_untested => Ok(release),
        Some(_) => Err(format!(
            "ansible-core {version} is newer than {newest}, the newest that this drover was tested with \
             (ansible.allow_untested = true tries it)"
        )),
    }
}
