//! Why a login failed, read from what `ssh` and its jump hosts have said.

use drover_model::{Boot, text};
use rustix::io::Errno;

use super::openssh::SshError;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct LoginError {
    pub kind: Obstacle,
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// This machine is out of files, processes or memory, which says nothing about the node.
    Shortage,
    /// The server hung up early, as one does that has too many logins under way.
    Dropped,
    Unreachable,
    /// Another try would go the same way, and could get this machine locked out.
    Refused,
    /// The node answered, from this boot, but `sudo` said no.
    Sudo(Boot),
}

impl LoginError {
    pub(super) fn refused(cause: String) -> Self {
        Self { kind: Obstacle::Refused, cause }
    }
}

impl From<SshError> for LoginError {
    fn from(error: SshError) -> Self {
        let kind = match &error {
            SshError::Unstartable { cause, .. } => match Errno::from_io_error(cause) {
                Some(Errno::MFILE | Errno::NFILE | Errno::AGAIN | Errno::NOMEM) => Obstacle::Shortage,
                _ => Obstacle::Refused,
            },
            SshError::TooOld { .. } => Obstacle::Refused,
        };
        Self { kind, cause: error.to_string() }
    }
}

/// How the notices begin that `ssh` gives on logins that work too: of a new host key, and of an old key exchange.
const NOTICES: [&str; 2] = ["Warning: Permanently added ", "** "];

/// By falling rank. A jump host's `ssh` gives the real cause first, and the outer one then adds only that the
/// connection was closed, so that counts for least.
const SIGNS: [(Obstacle, &[&str]); 4] = [
    (
        Obstacle::Refused,
        &[
            "Permission denied (",
            super::host_key::REFUSAL,
            "Too many authentication failures",
            "Unable to negotiate",
            "open failed: administratively prohibited",
            "Bad configuration option",
            "bad configuration options",
            "Bad owner or permissions on",
            "Can't open user config file",
            "command-line",
        ],
    ),
    (
        Obstacle::Shortage,
        &["Too many open files", "Resource temporarily unavailable", "Cannot allocate memory"],
    ),
    (
        Obstacle::Unreachable,
        &[
            "ssh: connect to host",
            "ssh: Could not resolve",
            "open failed: ",
            "stdio forwarding failed",
            "timed out",
            // What a `ProxyCommand` says.
            "Connection refused",
            "No route to host",
        ],
    ),
    (Obstacle::Dropped, &["exchange_identification", "Connection closed by", "Connection reset by"]),
];

/// `status` is that of `ssh`, which keeps 255 for its own failures.
pub(super) fn diagnose(status: Option<i32>, said: &str) -> LoginError {
    let is_a_notice = |line: &str| NOTICES.iter().any(|start| line.starts_with(start));
    let said = &String::from_iter(said.split_inclusive('\n').filter(|line| !is_a_notice(line)));
    if let Some(status @ 0..255) = status {
        let cause =
            format!("the login ended with status {status} before a shell answered. {}", last_words(said));
        return LoginError { kind: Obstacle::Refused, cause: cause.trim_end().to_owned() };
    }
    let telling = SIGNS.into_iter().find_map(|(kind, signs)| {
        let line = said.lines().find(|line| signs.iter().any(|sign| line.contains(sign)))?;
        Some(LoginError { kind, cause: with_context(said, line) })
    });
    telling.unwrap_or_else(|| {
        let cause = Some(last_words(said)).filter(|words| !words.is_empty());
        LoginError { kind: Obstacle::Unreachable, cause: cause.unwrap_or("the connection closed".to_owned()) }
    })
}

/// Where the line is one of the last two, the other adds to it, as by naming the host whose key is wrong.
fn with_context(said: &str, line: &str) -> String {
    let last = last_words(said);
    if last.contains(line.trim()) { last } else { last_words(line) }
}

/// What comes before the last two lines may be the server's banner.
pub(super) fn last_words(printed: &str) -> String {
    let lines = text::tail(printed, 2, 400).lines().map(|line| line.trim().replace(char::is_control, " "));
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLOSED: &str = "kex_exchange_identification: Connection closed by remote host\r\nConnection closed by UNKNOWN port 65535\r\n";

    #[test]
    fn what_a_jump_host_says_outranks_the_closed_connection_that_follows() {
        for (jump_says, kind) in [
            ("me@jump: Permission denied (publickey).", Obstacle::Refused),
            ("Host key verification failed.", Obstacle::Refused),
            ("ssh: connect to host jump port 22: Connection refused", Obstacle::Unreachable),
            ("channel 0: open failed: connect failed: No route to host", Obstacle::Unreachable),
            ("socat[7] E connect(5, AF=2 127.0.0.1:22, 16): Connection refused", Obstacle::Unreachable),
            ("kex_exchange_identification: read: Connection reset by peer", Obstacle::Dropped),
        ] {
            let error = diagnose(Some(255), &format!("{jump_says}\r\n{CLOSED}"));
            assert_eq!((error.kind, error.cause.as_str()), (kind, jump_says));
        }
    }

    #[test]
    fn notices_are_no_part_of_a_cause() {
        let said = "Warning: Permanently added 'web1' (ED25519) to the list of known hosts.\r\n\
            ** The server may need to be upgraded.\r\nme@web1: Permission denied (publickey).\r\n";
        assert_eq!(diagnose(Some(255), said).cause, "me@web1: Permission denied (publickey).");
    }

    #[test]
    fn a_closed_connection_by_itself_is_a_drop() {
        assert_eq!(diagnose(Some(255), CLOSED).kind, Obstacle::Dropped);
    }
}
