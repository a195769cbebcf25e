//! Replaces the known key of one node, which drover itself has sent into another operating system.

use std::path::PathBuf;
use std::process::Stdio;

use drover_access::Rights;
use drover_model::{Connection, Ssh, Target};
use tokio::process::Command;
use tokio::sync::Mutex;

use super::login::log_in;
use super::obstacle::last_words;
use super::{openssh, ssh};
use crate::settings::Settings;

/// What `ssh` says of a key that has changed, or that it may not learn.
pub const REFUSAL: &str = "Host key verification failed";

/// `ssh-keygen` rewrites the whole file, which would drop a line that is added meanwhile.
static KNOWN_HOSTS: Mutex<()> = Mutex::const_new(());

/// Takes the node out of the user's own files of known hosts.
pub async fn forget(target: &Target) -> Result<(), String> {
    let Connection::Ssh(ssh) = &target.connection else { return Ok(()) };
    let unforgotten = |cause| format!("cannot forget its old host key: {cause}");
    let ask = ssh::command(&with_argument(ssh, "-G"), &Rights::default(), None).await;
    let mut ask = ask.map_err(|error| unforgotten(error.to_string()))?;
    let configuration = printed_by(&mut ask).await.map_err(unforgotten)?;
    let (name, files) = entry(&configuration);
    let _turn = KNOWN_HOSTS.lock().await;
    for file in files.iter().filter(|file| file.is_file()) {
        printed_by(Command::new("ssh-keygen").args(["-R", &name, "-f"]).arg(file))
            .await
            .map_err(unforgotten)?;
    }
    Ok(())
}

/// Logs in once, and keeps the node's key if none is known. One that differs from a known key is still refused.
pub async fn learn(target: &Target, settings: &Settings) {
    let Connection::Ssh(ssh) = &target.connection else { return };
    // `accept-new` is as old as the first of those. With a key that differs, `no` sends no password and keeps nothing.
    let own = Rights::default();
    let accepts_new = openssh::newer_options(ssh, &own.account).await.is_ok_and(|known| !known.is_empty());
    let checking = format!("-oStrictHostKeyChecking={}", if accepts_new { "accept-new" } else { "no" });
    let connection = Connection::Ssh(with_argument(ssh, &checking));
    let _turn = KNOWN_HOSTS.lock().await;
    let _the_next_login_tells = log_in(&Target { connection, ..Target::LOCAL }, &own, settings).await;
}

fn with_argument(ssh: &Ssh, argument: &str) -> Ssh {
    Ssh { arguments: [&[argument.to_owned()], &ssh.arguments[..]].concat(), ..ssh.clone() }
}

async fn printed_by(command: &mut Command) -> Result<String, String> {
    let output =
        command.stdin(Stdio::null()).kill_on_drop(true).output().await.map_err(|error| error.to_string())?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(last_words(&String::from_utf8_lossy(&output.stderr))),
    }
}

/// The name under which `ssh` knows a node, and the files where it looks, from what `ssh -G` prints.
fn entry(configuration: &str) -> (String, Vec<PathBuf>) {
    let option = |key: &str| configuration.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' '));
    let host = option("hostname").unwrap_or_default();
    let name = match (option("hostkeyalias"), option("port")) {
        (Some(alias), _) => alias.to_owned(),
        (None, Some("22") | None) => host.to_owned(),
        (None, Some(port)) => format!("[{host}]:{port}"),
    };
    let expanded = |file: &str| match file.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((below, home)) => home.join(below),
        None => file.into(),
    };
    (name, option("userknownhostsfile").unwrap_or_default().split(' ').map(expanded).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_is_known_by_its_alias_or_else_by_its_host_and_an_unusual_port() {
        for (configuration, name) in [
            ("hostname node-1\nport 22", "node-1"),
            ("hostname node-1\nport 2222", "[node-1]:2222"),
            ("hostname 10.0.0.1\nport 2222\nhostkeyalias node-1", "node-1"),
        ] {
            let entry = entry(&format!("{configuration}\nuserknownhostsfile /a /b\n"));
            assert_eq!(entry, (name.to_owned(), vec!["/a".into(), "/b".into()]));
        }
    }
}
