//! What a test host is built from, and the process that keeps it alive.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, Stdio};

use super::Quirk;
use crate::command::{cannot_start, is_root, succeed};
use crate::{Port, Scratch};

const SCRIPTS: [(&str, &str); 6] = [
    ("chassis.sh", include_str!("../../scripts/host/chassis.sh")),
    ("disk.sh", include_str!("../../scripts/host/disk.sh")),
    ("boot.sh", include_str!("../../scripts/host/boot.sh")),
    ("init.sh", include_str!("../../scripts/host/init.sh")),
    ("reboot.sh", include_str!("../../scripts/host/reboot.sh")),
    ("systemctl.sh", include_str!("../../scripts/host/systemctl.sh")),
];

/// The process that holds a host's namespaces, for as long as its standard input is open.
#[derive(Debug)]
pub(super) struct Chassis {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Chassis {
    pub(super) fn spawn(mut command: Command, home: &Scratch) -> Self {
        let log = File::create(home.join("log")).expect("a log file");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log).process_group(0);
        let mut child = command.spawn().unwrap_or_else(|error| cannot_start(&command, &error));
        let answers = BufReader::new(child.stdout.take().expect("it is piped"));
        Self { child, answers }
    }

    pub(super) fn obey(&mut self, order: &str) -> bool {
        let mut answer = String::new();
        self.child.stdin.as_mut().is_some_and(|orders| writeln!(orders, "{order}").is_ok())
            && self.answers.read_line(&mut answer).is_ok()
            && answer.trim() == order
    }
}

impl Drop for Chassis {
    fn drop(&mut self) {
        let _ = self.child.wait();
    }
}

pub(super) fn privileged(home: &Scratch, program: &str) -> Command {
    if is_root() {
        return home.command(program);
    }
    let mut sudo = home.command("sudo");
    sudo.args(["--non-interactive", program]);
    sudo
}

pub(super) fn write_files(home: &Scratch, port: &Port, quirks: &[Quirk]) {
    for (name, script) in SCRIPTS {
        home.write(name, script);
    }
    for key in ["host_key", "client_key"] {
        succeed(home.command("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-C", "test", "-f", key]));
    }
    let known = if quirks.contains(&Quirk::WrongHostKey) { "client_key.pub" } else { "host_key.pub" };
    let known_hosts = home.write("known_hosts", format!("* {}", home.read(known)));
    let client = [
        &format!("UserKnownHostsFile {}", known_hosts.display()),
        "GlobalKnownHostsFile /dev/null",
        "StrictHostKeyChecking yes",
        "UpdateHostKeys no",
        "IdentitiesOnly yes",
        "IdentityAgent none\n",
    ];
    home.write("ssh_config", client.join("\n"));
    let server = [
        &format!("Port {port}"),
        "HostKey /etc/ssh/host_key",
        "AuthorizedKeysFile /etc/ssh/authorized_keys",
        "PasswordAuthentication no",
        "KbdInteractiveAuthentication no",
        "Banner /etc/ssh/banner",
        // The default exchange costs ten times as much, which adds up over a suite.
        "KexAlgorithms curve25519-sha256,curve25519-sha256@libssh.org",
        "Subsystem sftp internal-sftp",
        // It has no password until a test gives it one.
        "Match User app\nPasswordAuthentication yes\nMatch all",
    ];
    home.write("sshd_config", server.join("\n") + "\n");
}
