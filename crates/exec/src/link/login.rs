//! Starts `ssh` or a local `sh`, and gets as far as a shell that knows the node script.

use std::io;
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use drover_model::{Boot, Connection, Ssh, Target, text};
use rustix::io::Errno;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::frames::Frames;
use super::{END_OF_OUTPUT, NUDGE, token};
use crate::Settings;
use crate::sh::{compact, quote};

/// With a check of an old connection before it, this settles silence within 30 s.
const LOGIN_LIMIT: Duration = Duration::from_secs(22);
const EXIT_LIMIT: Duration = Duration::from_secs(2);
/// What a reply may hold beyond the cap on output: one round of the node's reader, or one piece of a file.
const REPLY_MARGIN: usize = 4 << 20;
const COMPLAINT_BYTES: usize = 2048;
/// A task type's own report is at the end of the output, and must survive the cap.
const MIN_HALF_CAP: u32 = 16 << 10;

static LOGIN: LazyLock<String> = LazyLock::new(|| compact(include_str!("login.sh")));
static NODE: LazyLock<String> = LazyLock::new(|| {
    compact(concat!(
        include_str!("node/record.sh"),
        include_str!("node/start.sh"),
        include_str!("node/halt.sh"),
        include_str!("node/transfer.sh"),
        include_str!("node/main.sh"),
    ))
});

#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct LoginError {
    pub(crate) kind: Obstacle,
    pub(crate) cause: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Obstacle {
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

/// The process behind a connection.
pub(super) struct Process {
    child: Child,
    complaints: JoinHandle<String>,
    is_local: bool,
}

pub(super) struct Session {
    pub(super) process: Process,
    pub(super) input: ChildStdin,
    pub(super) frames: Frames<ChildStdout>,
    pub(super) boot: Boot,
}

pub(super) async fn log_in(target: &Target, settings: &Settings) -> Result<Session, LoginError> {
    let (process, mut input, output) = spawn(&target.connection)?;
    let tag = token() + &token();
    let mut frames = Frames::new(output, &tag, settings.max_output_bytes.get() as usize + REPLY_MARGIN);
    let mut reached = None;
    let greeting = async {
        // A shell reads ahead, so whatever is meant for the next shell waits until that one has spoken.
        let switch = target.run_as.as_deref().map_or(String::new(), |user| become_user(user, &tag));
        input.write_all(format!("{{ tag={tag}\n{}{switch}}}\n", *LOGIN).as_bytes()).await?;
        let hello = frames.next().await?;
        let mut words = hello.splitn(4, ' ').skip(1).map(str::to_owned);
        let [boot_id, machine_id, home] = std::array::from_fn(|_| words.next().unwrap_or_default());
        let boot = reached.insert(Boot { machine_id, boot_id, home }).clone();
        if target.run_as.is_some() {
            frames.next().await?;
        }
        input.write_all(node_script(settings, &tag, &boot).as_bytes()).await?;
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
        (None, Some(boot), Some(user)) if status != Some(255) => {
            LoginError { kind: Obstacle::Sudo(boot), cause: format!("cannot become {user}: {complaint}") }
        }
        _ => diagnose(status, if complaint.is_empty() { last_words(&printed) } else { complaint }),
    })
}

fn spawn(connection: &Connection) -> Result<(Process, ChildStdin, ChildStdout), LoginError> {
    let mut command = match connection {
        Connection::Local => Command::new("/bin/sh"),
        Connection::Ssh(ssh) => ssh_command(ssh),
    };
    // drover's own settings hold passwords, which are no business of a task.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"DROVER_")) {
        command.env_remove(name);
    }
    // Its own process group keeps Ctrl-C away from it. It exits when its input closes, however drover ends.
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let program = command.as_std().get_program().display().to_string();
    let failed = |error: io::Error| LoginError {
        kind: match Errno::from_io_error(&error) {
            Some(Errno::MFILE | Errno::NFILE | Errno::AGAIN | Errno::NOMEM) => Obstacle::Shortage,
            _ => Obstacle::Refused,
        },
        cause: format!("cannot run {program}: {error}"),
    };
    let mut child = command.spawn().map_err(failed)?;
    let (Some(input), Some(output), Some(errors)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        return Err(failed(io::ErrorKind::BrokenPipe.into()));
    };
    let is_local = *connection == Connection::Local;
    Ok((Process { child, complaints: tokio::spawn(complaints(errors)), is_local }, input, output))
}

/// `ssh` keeps the first value of an option, so what drover needs comes before the user's, and its defaults after.
fn ssh_command(ssh: &Ssh) -> Command {
    let mut command = Command::new("ssh");
    command.args(["-oBatchMode=yes", "-oControlMaster=no"]);
    command.args(ssh.port.map(|port| format!("-p{port}")));
    command.args(ssh.user.iter().flat_map(|user| ["-l", user]));
    command.args(ssh.private_key_file.iter().flat_map(|file| ["-i", file]));
    command.args(&ssh.arguments);
    command.args(["-oConnectTimeout=15", "-oServerAliveInterval=10", "-oServerAliveCountMax=3", "-T"]);
    // Every login shell understands this much, tcsh and fish included.
    command.args(["--", &ssh.host, "exec /bin/sh"]);
    command
}

fn become_user(user: &str, tag: &str) -> String {
    // The tag goes in halves, because these arguments show in process lists.
    let (left, right) = tag.split_at(tag.len() / 2);
    let greet = format!(r#"printf "\036became %s%s\n" {left} {right}"#);
    let (user, shell) = (quote(user), quote(&format!("{greet}; exec /bin/sh")));
    format!("[ \"$(id -un)\" = {user} ] || exec sudo -n -H -u {user} -- /bin/sh -c {shell}\n{greet}\n")
}

fn node_script(settings: &Settings, tag: &str, boot: &Boot) -> String {
    let folder = quote(settings.record_folder.strip_prefix("~/").unwrap_or(&settings.record_folder));
    let half_cap = (settings.max_output_bytes.get() / 2).max(MIN_HALF_CAP);
    let keep_minutes = settings.claim_retention_seconds.get().div_ceil(60);
    let today = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / (24 * 3600);
    let (boot, ender, nudge) = (quote(&boot.boot_id), quote(END_OF_OUTPUT), quote(NUDGE));
    format!(
        "tag={tag} boot={boot} folder={folder} half_cap={half_cap} ender={ender} nudge={nudge} \
         keep_minutes={keep_minutes} today={today}\n{}",
        *NODE
    )
}

async fn complaints(mut errors: ChildStderr) -> String {
    let mut kept = Vec::new();
    while errors.read_buf(&mut kept).await.is_ok_and(|count| count > 0) {
        kept.drain(..kept.len().saturating_sub(COMPLAINT_BYTES));
    }
    last_words(&String::from_utf8_lossy(&kept))
}

/// The cause is in the last two lines. What comes before them may be the server's banner.
fn last_words(printed: &str) -> String {
    let lines = text::tail(printed, 2, 400).lines().map(|line| line.trim().replace(char::is_control, " "));
    lines.filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

fn diagnose(status: Option<i32>, complaint: String) -> LoginError {
    let says = |signs: &[&str]| signs.iter().any(|sign| complaint.contains(sign));
    let kind = if let Some(status @ 0..255) = status {
        let cause = format!("the login ended with status {status} before a shell answered. {complaint}");
        return LoginError { kind: Obstacle::Refused, cause: cause.trim_end().to_owned() };
    } else if says(&[
        "Permission denied (",
        "Host key verification failed",
        "Too many authentication failures",
        "Unable to negotiate",
        "bad configuration options",
        "command-line",
        "config file",
    ]) {
        Obstacle::Refused
    } else if says(&["Too many open files", "Resource temporarily unavailable", "Cannot allocate memory"]) {
        Obstacle::Shortage
    } else if says(&["exchange_identification", "Connection closed by", "Connection reset by"])
        // A jump host that cannot reach the node hangs up as well.
        && !says(&["UNKNOWN port"])
    {
        Obstacle::Dropped
    } else {
        Obstacle::Unreachable
    };
    LoginError {
        kind,
        cause: if complaint.is_empty() { "the connection closed".to_owned() } else { complaint },
    }
}

impl Process {
    /// Call it once the process's input is closed. Returns its exit status and its last complaint.
    pub(super) async fn end(mut self) -> (Option<i32>, String) {
        let status = timeout(EXIT_LIMIT, self.child.wait()).await.ok().and_then(Result::ok);
        // A local shell may be between a claim and its fork, so it is left to finish by itself.
        if status.is_none() && !self.is_local {
            let _already_gone = self.child.kill().await;
        }
        let complaint = timeout(EXIT_LIMIT, &mut self.complaints).await.ok().and_then(Result::ok);
        self.complaints.abort();
        (status.and_then(|status| status.code()), complaint.unwrap_or_default())
    }
}
