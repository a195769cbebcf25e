//! The command line of `ssh`.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;

use drover_model::Ssh;
use rustix::fs::{MemfdFlags, memfd_create};
use tokio::process::Command;
use tokio::sync::OnceCell;

/// These undo what a user's ssh_config may say for the sake of interactive logins, and keep `ssh` telling why it fails.
const NEEDED: [&str; 9] = [
    "-oBatchMode=yes",
    "-oControlMaster=no",
    "-oExitOnForwardFailure=no",
    "-oForwardX11=no",
    "-oLogLevel=INFO",
    "-oPermitLocalCommand=no",
    "-oRemoteCommand=none",
    "-oRequestTTY=no",
    "-oVisualHostKey=no",
];
/// The same, for options that OpenSSH has from 8.7 on. An older one refuses them, and so cannot have them set.
const NEEDED_WHERE_KNOWN: [&str; 3] =
    ["-oForkAfterAuthentication=no", "-oSessionType=default", "-oStdinNull=no"];
const DEFAULTS: [&str; 3] = ["-oConnectTimeout=15", "-oServerAliveInterval=10", "-oServerAliveCountMax=3"];

/// The flags that outrank those options, wherever they stand.
const UNWANTED_FLAGS: &str = "fnNqty";
const FLAGS_WITH_A_VALUE: &str = "BbcDEeFIiJLlmOoPpQRSWw";

/// `ssh` keeps the first value of an option, so what drover needs comes before the user's, and its defaults after.
pub(super) async fn command(ssh: &Ssh) -> io::Result<Command> {
    let mut command = Command::new(ssh.program.as_deref().unwrap_or("ssh"));
    command.args(ssh.password.iter().flat_map(|_| ["-oBatchMode=no", "-oNumberOfPasswordPrompts=1"]));
    command.args(NEEDED).args(if knows_newer_options().await { &NEEDED_WHERE_KNOWN[..] } else { &[] });
    command.args(ssh.port.map(|port| format!("-p{port}")));
    command.args(ssh.user.iter().flat_map(|user| ["-l", user]));
    command.args(ssh.private_key_file.iter().flat_map(|file| ["-i", file]));
    command.args(without_unwanted_flags(&ssh.arguments)).args(DEFAULTS);
    // Every login shell understands this much, tcsh and fish included.
    command.args(["--", &ssh.host, "exec /bin/sh"]);
    // No option reaches the `ssh` of a jump host. This makes its questions fail at once, as in batch mode.
    command.env("SSH_ASKPASS", "false").env("SSH_ASKPASS_REQUIRE", "force");
    if let Some(password) = &ssh.password {
        command.env("SSH_ASKPASS", password_teller().await?).env("SSH_ASKPASS_ANSWER", &password.0);
    }
    Ok(command)
}

/// A program for `ssh` to ask. It lives in memory, and answers no other question, such as whether to trust a host key.
async fn password_teller() -> io::Result<String> {
    const TELLER: &str =
        "#!/bin/sh\ncase $1 in *[Pp]assword*) printf '%s\\n' \"$SSH_ASKPASS_ANSWER\" ;; *) exit 1 ;; esac\n";
    static FILE: OnceCell<File> = OnceCell::const_new();
    let create = async || {
        let mut file = File::from(memfd_create("drover-askpass", MemfdFlags::CLOEXEC)?);
        file.write_all(TELLER.as_bytes()).map(|()| file)
    };
    Ok(format!("/proc/{}/fd/{}", std::process::id(), FILE.get_or_try_init(create).await?.as_raw_fd()))
}

async fn knows_newer_options() -> bool {
    static KNOWS: OnceCell<bool> = OnceCell::const_new();
    let ask = async || {
        let asked = Command::new("ssh")
            .args(["-G", "-F/dev/null"])
            .args(NEEDED_WHERE_KNOWN)
            .arg("any")
            .output()
            .await;
        asked.map(|output| output.status.success())
    };
    KNOWS.get_or_try_init(ask).await.is_ok_and(|knows| *knows)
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
