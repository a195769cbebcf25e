//! What this machine's OpenSSH client is, and what it can do.

use std::collections::BTreeMap;
use std::io;
use std::process::{Output, Stdio};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use drover_access::Account;
use drover_model::Ssh;
use parking_lot::Mutex;
use tokio::process::Command;
use tokio::sync::OnceCell;

const USUAL_PROGRAM: &str = "ssh";
const OLDEST: (u32, u32) = (7, 4);
const PROBE_LIMIT: Duration = Duration::from_secs(10);

/// These undo settings for interactive logins, and came with OpenSSH 7.6 and 8.7. An older one refuses them, and so
/// cannot have them set.
const NEWER_OPTIONS: [&[&str]; 2] =
    [&["-oRemoteCommand=none"], &["-oForkAfterAuthentication=no", "-oSessionType=default", "-oStdinNull=no"]];

#[derive(Debug, thiserror::Error)]
pub enum SshError {
    #[error("cannot run {program}: {cause}")]
    Unstartable { program: String, cause: io::Error },
    #[error("{program} on drover's machine is {version}, and drover needs OpenSSH {}.{} or later", OLDEST.0, OLDEST.1)]
    TooOld { program: String, version: String },
}

/// The version of the `ssh` on the `PATH`, in its own words. It blocks.
pub fn ssh_version() -> Result<&'static str, SshError> {
    static FIT: OnceLock<String> = OnceLock::new();
    if let Some(version) = FIT.get() {
        return Ok(version);
    }
    let version =
        fit_version(USUAL_PROGRAM, probe_command(&Account::default(), USUAL_PROGRAM, &["-V"]).output())?;
    Ok(FIT.get_or_init(|| version))
}

/// A program that does not call itself OpenSSH, as a wrapper may not, gets its chance.
fn fit_version(program: &str, answer: io::Result<Output>) -> Result<String, SshError> {
    let program = program.to_owned();
    let said = match answer {
        Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
        Err(cause) => return Err(SshError::Unstartable { program, cause }),
    };
    let version = said.find("OpenSSH_").and_then(|at| said[at..].split([',', ' ', '\n']).next());
    match version.map(str::to_owned) {
        Some(version) if number(&version).is_some_and(|number| number < OLDEST) => {
            Err(SshError::TooOld { program, version })
        }
        version => Ok(version.unwrap_or_else(|| "a program of unknown version".to_owned())),
    }
}

fn number(version: &str) -> Option<(u32, u32)> {
    let mut parts = version.strip_prefix("OpenSSH_")?.split(['.', 'p']).map(str::parse);
    Some((parts.next()?.ok()?, parts.next()?.ok()?))
}

pub(super) fn program(ssh: &Ssh) -> &str {
    ssh.program.as_deref().unwrap_or(USUAL_PROGRAM)
}

/// Those of the newer options that its program knows. One that is fit is asked only once.
pub(super) async fn newer_options(ssh: &Ssh, account: &Account) -> Result<Vec<&'static str>, SshError> {
    type Options = Arc<OnceCell<Vec<&'static str>>>;
    static KNOWN: Mutex<BTreeMap<(Option<String>, String), Options>> = Mutex::new(BTreeMap::new());
    let program = program(ssh);
    let known =
        Arc::clone(KNOWN.lock().entry((account.name().map(str::to_owned), program.to_owned())).or_default());
    let ask = async || {
        fit_version(program, probe(account, program, &["-V"]).await)?;
        let mut known = Vec::new();
        for options in NEWER_OPTIONS {
            let answer =
                probe(account, program, &[&["-G", "-F/dev/null"], options, &["localhost"]].concat()).await;
            let answer =
                answer.map_err(|cause| SshError::Unstartable { program: program.to_owned(), cause })?;
            known.extend(options.iter().filter(|_| answer.status.success()));
        }
        Ok(known)
    };
    known.get_or_try_init(ask).await.cloned()
}

/// `ssh` starts a jump through `$SHELL`, which for a service's user is a program such as `nologin`.
pub(super) async fn login_shell_runs_commands() -> bool {
    static RUNS: OnceCell<bool> = OnceCell::const_new();
    let Ok(shell) = std::env::var("SHELL") else { return false };
    let ask = async || {
        probe(&Account::default(), &shell, &["-c", "echo yes"])
            .await
            .map(|output| output.stdout.ends_with(b"yes\n"))
    };
    RUNS.get_or_try_init(ask).await.is_ok_and(|runs| *runs)
}

async fn probe(account: &Account, program: &str, arguments: &[&str]) -> io::Result<Output> {
    let output = Command::from(probe_command(account, program, arguments)).kill_on_drop(true).output();
    tokio::time::timeout(PROBE_LIMIT, output).await?
}

fn probe_command(account: &Account, program: &str, arguments: &[&str]) -> std::process::Command {
    let mut command = std::process::Command::new(program);
    account.confine(&mut command);
    command.args(arguments).stdin(Stdio::null());
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_by_number() {
        for (said, is_fit) in [
            ("OpenSSH_6.6.1p1, OpenSSL 1.0.1e-fips 11 Feb 2013", false),
            ("OpenSSH_7.2p2 Ubuntu-4ubuntu2.10, OpenSSL 1.0.2g", false),
            ("OpenSSH_7.4p1, OpenSSL 1.0.2k-fips  26 Jan 2017", true),
            ("OpenSSH_10.0p2 Debian-7", true),
            ("usage: wrapper HOST", true),
        ] {
            let answer = Output { status: Default::default(), stdout: Vec::new(), stderr: said.into() };
            assert_eq!(fit_version("ssh", Ok(answer)).is_ok(), is_fit, "{said}");
        }
    }
}
