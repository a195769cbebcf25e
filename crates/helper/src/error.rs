//! Why a question got no answer.

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The helper has answered with an error, in Ansible's words.
    #[error("{0}")]
    Answered(String),
    /// A process could not be started, has died or hangs, or the installation cannot be used.
    #[error("{0}")]
    Unavailable(String),
    /// A plugin has outlived the time that its caller gave it, and was killed.
    #[error("its plugin has outlived its `timeout`")]
    TimedOut,
}

/// The message for what cannot be done, since no ansible-core is installed.
pub fn needs_ansible(what: &str) -> String {
    format!("{what} is not supported without ansible-core; {}", crate::HOW_TO_INSTALL)
}
