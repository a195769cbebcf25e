//! Exit statuses.

use std::process::ExitCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Ready = 0,
    /// drover could not do what it was asked: wrong usage or settings, or no database.
    Fault = 1,
    /// The deployment ended in error.
    Error = 2,
    /// The daemon has no such deployment, node or group.
    NotFound = 3,
    /// The request was refused, and no node was touched.
    Refused = 4,
    /// The daemon does not know the token, or its role is not enough.
    Denied = 5,
    Interrupted = 130,
    Terminated = 143,
}

impl Exit {
    /// A host of a playbook is unreachable, for which Ansible uses the status of a refusal.
    pub(crate) const UNREACHABLE: Self = Self::Refused;
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}
