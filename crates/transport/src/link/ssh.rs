//! The command line of `ssh`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use drover_access::{Account, KeyFiles, Rights};
use drover_model::{Ssh, text};
use rustix::fs::{MemfdFlags, memfd_create};
use tokio::process::Command;
use tokio::sync::OnceCell;

use super::openssh::{self, SshError};

/// These undo what a user's ssh_config may say for the sake of interactive logins, and keep `ssh` telling why it fails.
const NEEDED: [&str; 9] = [
    "-oBatchMode=yes",
    "-oControlMaster=no",
    "-oControlPersist=no",
    "-oExitOnForwardFailure=no",
    "-oForwardX11=no",
    "-oLogLevel=INFO",
    "-oPermitLocalCommand=no",
    "-oRequestTTY=no",
    "-oVisualHostKey=no",
];
const DEFAULTS: [&str; 3] = ["-oConnectTimeout=15", "-oServerAliveInterval=10", "-oServerAliveCountMax=3"];

const ASKPASS: &[u8] = include_bytes!("askpass.sh");

/// The flags that outrank those options, wherever they stand.
const UNWANTED_FLAGS: &str = "fnNqty";
const FLAGS_WITH_A_VALUE: &str = "BbcDEeFIiJLlmOoPpQRSWw";

/// `ssh` keeps the first value of an option, so what drover needs comes before the user's, and its defaults after.
///
/// It gets a process group of its own, which keeps Ctrl-C away from it, and which `askpass.sh` may end.
pub(super) async fn command(
    ssh: &Ssh,
    rights: &Rights,
    keys: Option<&KeyFiles>,
) -> Result<Command, SshError> {
    let (program, newer_options) =
        (openssh::program(ssh), openssh::newer_options(ssh, &rights.account).await?);
    let (mut command, password) =
        (without_terminal(program), ssh.password.as_ref().or(rights.values.ssh_password.as_ref()));
    rights.prepare(command.as_std_mut());
    command.args(password.iter().flat_map(|_| ["-oBatchMode=no", "-oNumberOfPasswordPrompts=1"]));
    command.args(NEEDED).args(newer_options);
    command.args(ssh.port.map(|port| format!("-p{port}")));
    command.args(ssh.user.iter().flat_map(|user| ["-l", user]));
    command.args(keys.iter().flat_map(|keys| &keys.paths).flat_map(|file| ["-i".as_ref(), file.as_os_str()]));
    command.args(ssh.private_key_file.iter().flat_map(|file| ["-i", file]));
    command.args(without_unwanted_flags(&ssh.arguments)).args(DEFAULTS);
    // Every login shell understands this much, tcsh and fish included.
    let last_arguments = [&ssh.host, "exec /bin/sh"];
    command.arg("--").args(last_arguments);
    if !openssh::login_shell_runs_commands().await {
        command.env("SHELL", "/bin/sh");
    }

    let askpass = askpass(&rights.account)
        .await
        .map_err(|cause| SshError::Unstartable { program: program.to_owned(), cause })?;
    command.env("SSH_ASKPASS", askpass).env("SSH_ASKPASS_ARGUMENTS", last_arguments.join(" "));
    // Before 8.4, OpenSSH knows no SSH_ASKPASS_REQUIRE, and asks a program only with a display and no terminal.
    command.env("SSH_ASKPASS_REQUIRE", "force");
    command.env("DISPLAY", std::env::var_os("DISPLAY").unwrap_or_else(|| "none".into()));
    match password {
        Some(password) => {
            command.env("SSH_ASKPASS_ANSWER", OsString::from_vec(text::to_bytes(password.0.clone())))
        }
        None => command.env_remove("SSH_ASKPASS_ANSWER"),
    };
    Ok(command)
}

/// A new session is a new process group too. `setsid` would fork if it led one already.
fn without_terminal(program: &str) -> Command {
    let has_terminal = File::open("/dev/tty").is_ok();
    let mut command = Command::new(if has_terminal { "setsid" } else { program });
    if has_terminal {
        command.args(["--", program]);
    } else {
        command.process_group(0);
    }
    command
}

/// The path of `askpass.sh`. It lives in memory, unless `ssh` could not reach it there.
async fn askpass(account: &Account) -> io::Result<PathBuf> {
    static FILE: OnceCell<File> = OnceCell::const_new();
    if !account.can_inspect_drover() {
        return account.act(|| askpass_in(account.folder().ok_or(io::ErrorKind::NotFound)?));
    }
    let create = async || {
        let mut file = File::from(memfd_create("drover-askpass", MemfdFlags::CLOEXEC)?);
        file.write_all(ASKPASS).map(|()| file)
    };
    Ok(format!("/proc/{}/fd/{}", std::process::id(), FILE.get_or_try_init(create).await?.as_raw_fd()).into())
}

fn askpass_in(folder: PathBuf) -> io::Result<PathBuf> {
    let path = folder.join("askpass");
    if !std::fs::read(&path).is_ok_and(|known| known == ASKPASS) {
        std::fs::create_dir_all(&folder)?;
        let mut draft =
            tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o700)).tempfile_in(folder)?;
        draft.write_all(ASKPASS)?;
        draft.persist(&path)?;
    }
    Ok(path)
}

fn without_unwanted_flags(arguments: &[String]) -> Vec<String> {
    let (mut kept, mut is_value) = (Vec::new(), false);
    for word in arguments {
        let Some(flags) = word.strip_prefix('-').filter(|_| !is_value) else {
            is_value = false;
            kept.push(word.clone());
            continue;
        };
        let (bare, with_value) =
            flags.split_at(flags.find(|flag| FLAGS_WITH_A_VALUE.contains(flag)).unwrap_or(flags.len()));
        is_value = with_value.len() == 1;
        let flags = bare.replace(|flag| UNWANTED_FLAGS.contains(flag), "") + with_value;
        kept.extend((!flags.is_empty()).then(|| format!("-{flags}")));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unwanted_flags_go_and_values_that_look_like_them_stay() {
        let words = |line: &str| line.split(' ').map(str::to_owned).collect::<Vec<_>>();
        let kept = without_unwanted_flags(&words("-q -Cq -tt -qo User=q -oUser=nq -i -q -qJqt"));
        assert_eq!(kept, words("-C -o User=q -oUser=nq -i -q -Jqt"));
    }
}
