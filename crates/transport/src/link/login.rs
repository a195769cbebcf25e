//! Starts `ssh` or a local `sh`, and gets as far as a shell that knows the node script.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use drover_access::{Account, KeyFiles, Rights};
use drover_model::{Boot, Connection, Target, text};
use rustix::process::Pid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::frames::Frames;
use super::obstacle::{LoginError, Obstacle, diagnose, last_words};
use super::openssh::SshError;
use super::{shell, ssh};
use crate::settings::Settings;

/// With a check of an old connection before it, this settles silence within 30 s.
const LOGIN_LIMIT: Duration = Duration::from_secs(22);
const EXIT_LIMIT: Duration = Duration::from_secs(2);
/// What a reply may hold beyond the cap on output: one round of the node's reader, or one piece of a file.
const REPLY_MARGIN: usize = 4 << 20;
const COMPLAINT_BYTES: usize = 2048;
/// sudo has no status of its own for `requiretty`, and its translations keep this word.
const LACKS_TERMINAL: &str = " tty";

/// The process behind a connection.
pub(super) struct Process {
    child: Child,
    complaints: JoinHandle<String>,
    is_local: bool,
    account: Account,
}

pub(super) struct Session {
    pub(super) process: Process,
    pub(super) input: ChildStdin,
    pub(super) frames: Frames<ChildStdout>,
    pub(super) boot: Boot,
}

pub(super) async fn log_in(
    target: &Target,
    rights: &Rights,
    settings: &Settings,
) -> Result<Session, LoginError> {
    let mut target = target.clone();
    if let Some(password) = &rights.values.become_password {
        target.escalation.get_or_insert_default().password.get_or_insert_with(|| password.clone());
    }
    match try_once(&target, rights, settings, false).await {
        Err(LoginError { kind: Obstacle::Sudo(_), cause }) if cause.contains(LACKS_TERMINAL) => {
            try_once(&target, rights, settings, true).await
        }
        tried => tried,
    }
}

async fn try_once(
    target: &Target,
    rights: &Rights,
    settings: &Settings,
    needs_terminal: bool,
) -> Result<Session, LoginError> {
    let keys = if target.is_local() { Ok(None) } else { rights.key_files() };
    let keys = keys.map_err(|error| LoginError::refused(format!("cannot give ssh its key: {error}")))?;
    let (process, mut input, output) = spawn(&target.connection, rights, keys.as_deref()).await?;
    let tag = shell::token();
    let mut frames = Frames::new(
        output,
        &tag,
        settings.max_output_bytes.max(settings.max_result_bytes).get() as usize + REPLY_MARGIN,
    );
    let mut reached = None;
    let greeting = async {
        // A shell reads ahead, so whatever is meant for the next shell waits until that one has spoken.
        input.write_all(&text::to_bytes(shell::greeting(&tag, target, needs_terminal))).await?;
        let hello = frames.next().await?;
        let mut words = hello.splitn(4, ' ').skip(1).map(str::to_owned);
        let [boot_id, machine_id, home] = std::array::from_fn(|_| words.next().unwrap_or_default());
        let boot = reached.insert(Boot { machine_id, boot_id, home }).clone();
        if target.run_as.is_some() {
            frames.next().await?;
        }
        input.write_all(shell::functions(settings, &tag, &boot).as_bytes()).await?;
        io::Result::Ok(boot)
    };
    let trouble = match timeout(LOGIN_LIMIT, greeting).await {
        Ok(Ok(boot)) => {
            frames.take_bytes();
            return Ok(Session { process, input, frames, boot });
        }
        Ok(Err(error)) if error.kind() == io::ErrorKind::Other => Some(error.to_string()),
        Ok(Err(_)) => None,
        Err(_) => Some(format!("no answer within {} s", LOGIN_LIMIT.as_secs())),
    };
    let printed = String::from_utf8_lossy(&frames.take_bytes()).into_owned();
    drop((input, frames));
    let (status, complaint) = process.end().await;
    Err(match (trouble, reached, &target.run_as) {
        (Some(cause), ..) => LoginError { kind: Obstacle::Unreachable, cause },
        (None, Some(boot), Some(user)) if status != Some(255) => LoginError {
            kind: Obstacle::Sudo(boot),
            cause: format!("cannot become {user}: {}", last_words(&complaint)),
        },
        _ => diagnose(status, if complaint.trim().is_empty() { &printed } else { &complaint }),
    })
}

async fn spawn(
    connection: &Connection,
    rights: &Rights,
    keys: Option<&KeyFiles>,
) -> Result<(Process, ChildStdin, ChildStdout), LoginError> {
    let mut command = match connection {
        Connection::Local => {
            let mut shell = Command::new("/bin/sh");
            rights.prepare(shell.as_std_mut());
            // That keeps Ctrl-C away from it.
            shell.process_group(0);
            shell
        }
        Connection::Ssh(ssh) => ssh::command(ssh, rights, keys).await?,
    };
    // It exits when its input closes, however drover ends.
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let program = command.as_std().get_program().display().to_string();
    let failed = |cause| LoginError::from(SshError::Unstartable { program: program.clone(), cause });
    let mut child = command.spawn().map_err(failed)?;
    let (Some(input), Some(output), Some(errors)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(failed(io::ErrorKind::BrokenPipe.into()));
    };
    let (is_local, account) = (*connection == Connection::Local, rights.account.clone());
    Ok((Process { child, complaints: tokio::spawn(complaints(errors)), is_local, account }, input, output))
}

async fn complaints(mut errors: ChildStderr) -> String {
    let mut kept = Vec::new();
    while errors.read_buf(&mut kept).await.is_ok_and(|count| count > 0) {
        kept.drain(..kept.len().saturating_sub(COMPLAINT_BYTES));
    }
    // What `ssh` and the login shell said on the way in has no part in a later failure.
    String::from_utf8_lossy(&kept).rsplit(shell::LOGGED_IN).next().unwrap_or_default().to_owned()
}

impl Process {
    /// Call it once the process's input is closed. Returns its exit status and the end of what it complained of.
    pub(super) async fn end(mut self) -> (Option<i32>, String) {
        let status = timeout(EXIT_LIMIT, self.child.wait()).await.ok().and_then(Result::ok);
        // A local shell may be between a claim and its fork, so it is left to finish by itself.
        if status.is_none() && !self.is_local {
            let leader = self.child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
            leader.into_iter().for_each(|leader| self.account.kill_group(leader));
            let _already_gone = self.child.kill().await;
        }
        let complaint = timeout(EXIT_LIMIT, &mut self.complaints).await.ok().and_then(Result::ok);
        self.complaints.abort();
        (status.and_then(|status| status.code()), complaint.unwrap_or_default())
    }
}
