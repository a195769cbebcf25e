//! Exit statuses.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Ready,
    /// drover could not do what it was asked: wrong settings, or no database.
    Fault,
    /// The command line is wrong.
    Usage,
    /// The deployment ended in error.
    Error,
    /// The daemon has no such deployment, node or group.
    NotFound,
    /// The request was refused, and no node was touched.
    Refused,
    /// The same, since a playbook, a role, a host or a password that it needs is not there.
    LacksInput,
    /// The daemon does not know the token, or its role is not enough.
    Denied,
    Interrupted,
    Terminated,
}

impl Exit {
    /// A host of a playbook is unreachable, for which Ansible uses the status of a refusal.
    pub(crate) const UNREACHABLE: Self = Self::Refused;

    /// Under `--fail-on-change`. It says why, since the deployment itself is ready.
    pub(crate) fn for_changes(changed_hosts: usize) -> Self {
        crate::text::complain(format_args!(
            "--fail-on-change: there are changes on {}",
            crate::text::count(changed_hosts, "host")
        ));
        Self::Error
    }

    pub(crate) fn status(self) -> u8 {
        match self {
            Self::Ready => 0,
            // Not clap's 2 for the usage, which would read as a deployment that failed.
            Self::Fault | Self::Usage => 1,
            Self::Error => 2,
            Self::NotFound => 3,
            Self::Refused | Self::LacksInput => 4,
            Self::Denied => 5,
            Self::Interrupted => 130,
            Self::Terminated => 143,
        }
    }

    pub(crate) fn status_of_ansible(self) -> u8 {
        match self {
            Self::LacksInput => 1,
            Self::Usage => 2,
            Self::Interrupted => 99,
            other => other.status(),
        }
    }
}
