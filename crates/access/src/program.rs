//! Runs a program that may hang or flood, within limits.

use std::io::{self, Read};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use drover_model::text;
use rustix::process::Pid;

use crate::Account;

const COMPLAINT_BYTES: u64 = 1 << 20;
const LINES_QUOTED: usize = 5;
const BYTES_QUOTED: usize = 600;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub time: Duration,
    pub output_bytes: u64,
}

/// It follows the program's name.
#[derive(Debug, thiserror::Error)]
pub enum ProgramError {
    #[error("cannot be run: {0}")]
    Unstartable(#[from] io::Error),
    #[error("has not ended within {} s", .0.as_secs())]
    Slow(Duration),
    #[error("has printed more than {0} bytes")]
    Flooding(u64),
    #[error("has failed: {}", if complaint.is_empty() { status.to_string() } else { complaint.clone() })]
    Failed { status: ExitStatus, complaint: String },
}

/// Gives what it has printed. `account` is the one to which it is confined. It blocks.
pub fn run(command: &mut Command, account: &Account, limits: Limits) -> Result<Vec<u8>, ProgramError> {
    let ((output, to_output), (errors, to_errors)) = (io::pipe()?, io::pipe()?);
    let spawned = command.process_group(0).stdin(Stdio::null()).stdout(to_output).stderr(to_errors).spawn();
    // The command holds the pipes' other ends.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = spawned?;
    let (leader, (sender, receiver)) = (Pid::from_child(&child), channel());
    let complaint = std::thread::spawn(move || read_at_most(errors, COMPLAINT_BYTES));
    std::thread::spawn(move || {
        let printed = read_at_most(output, limits.output_bytes + 1);
        let is_flood = printed.len() as u64 > limits.output_bytes;
        let flood = is_flood.then_some(Err(ProgramError::Flooding(limits.output_bytes)));
        flood.into_iter().for_each(|flood| _ = sender.send(flood));
        _ = sender.send(child.wait().map_err(Into::into).and_then(|status| {
            if status.success() {
                return Ok(printed);
            }
            let said = String::from_utf8_lossy(&complaint.join().unwrap_or_default()).into_owned();
            let lines = text::tail(said.trim(), LINES_QUOTED, BYTES_QUOTED).split_whitespace();
            Err(ProgramError::Failed { status, complaint: Vec::from_iter(lines).join(" ") })
        }));
    });
    let ended =
        receiver.recv_timeout(limits.time).map_err(|_: RecvTimeoutError| ProgramError::Slow(limits.time));
    ended.flatten().inspect_err(|error| {
        if matches!(error, ProgramError::Slow(_) | ProgramError::Flooding(_)) {
            account.kill_group(leader);
        }
    })
}

fn read_at_most(pipe: impl Read, bytes: u64) -> Vec<u8> {
    let mut read = Vec::new();
    let _keeps_what_has_come = pipe.take(bytes).read_to_end(&mut read);
    read
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(script: &str) -> Result<Vec<u8>, String> {
        let limits = Limits { time: Duration::from_secs(2), output_bytes: 100 };
        run(Command::new("sh").args(["-c", script]), &Account::default(), limits).map_err(|it| it.to_string())
    }

    #[test]
    fn a_program_that_fails_hangs_or_floods_is_told_from_one_that_answers() {
        assert_eq!(outcome("echo yes").unwrap(), b"yes\n");
        assert_eq!(outcome("echo no way >&2; exit 3").unwrap_err(), "has failed: no way");
        assert_eq!(outcome("exit 3").unwrap_err(), "has failed: exit status: 3");
        assert_eq!(outcome("sleep 600").unwrap_err(), "has not ended within 2 s");
        assert_eq!(outcome("yes").unwrap_err(), "has printed more than 100 bytes");
    }
}
