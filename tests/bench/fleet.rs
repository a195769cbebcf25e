//! Hosts that are reached over SSH, and the tools that can work on them.

use std::io::{BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Instant;

use drover_testkit::{Host, Scratch};
use serde_json::{Value, json};

use crate::DROVER;
use crate::usage::succeed;

/// The folder with the programs of drover's peers.
pub(crate) static PEERS: LazyLock<PathBuf> = LazyLock::new(|| {
    let environment = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("peers");
    let programs = environment.join("bin");
    if !programs.join("pip").exists() {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(&environment));
    }
    succeed(Command::new(programs.join("pip")).arg("install").args(include_str!("peers.txt").lines()));
    programs
});

/// A peer's program.
pub(crate) fn peer(home: &Scratch, name: &str) -> Command {
    let mut command = home.command(PEERS.join(name));
    command.env("LC_ALL", "C.UTF-8");
    command
}

/// drover, with the peers' ansible-core.
pub(crate) fn drover(home: &Scratch, subcommand: &str) -> Command {
    let mut command = home.command(DROVER);
    lend_ansible(command.arg(subcommand));
    command
}

pub(crate) fn lend_ansible(drover: &mut Command) {
    drover.env("LC_ALL", "C.UTF-8");
    drover.env("DROVER_ANSIBLE__ENABLED", "true").env("DROVER_ANSIBLE__PYTHON", PEERS.join("python"));
}

/// Many names for one test host. Each gets a connection of its own.
pub(crate) struct Fleet {
    pub(crate) host: Host,
    pub(crate) size: usize,
    pub(crate) home: Scratch,
}

impl Fleet {
    pub(crate) fn start(size: usize) -> Self {
        let (host, home) = (Host::start(), Scratch::new());
        // One sshd takes the logins that a real fleet would spread over many.
        host.run("echo MaxStartups 1000 >> /etc/ssh/sshd_config");
        host.reboot();
        let fleet = Self { host, size, home };
        fleet.reach_at(fleet.host.address());
        fleet
    }

    pub(crate) fn reach_at(&self, address: SocketAddr) {
        let (Self { host, home, .. }, ip, port) = (self, address.ip(), address.port());
        let host_key = host.run("ssh-keygen -yf /etc/ssh/host_key");
        let known_hosts = home.write("known_hosts", format!("[{ip}]:{port} {host_key}"));
        let settings = [
            format!("Host *\nHostName {ip}\nPort {port}\nUser root\nIdentitiesOnly yes\nIdentityAgent none"),
            format!("IdentityFile {}", host.ssh().private_key_file.unwrap_or_default()),
            format!("UserKnownHostsFile {}\n", known_hosts.display()),
        ];
        home.write("ssh_config", settings.join("\n"));
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = String> {
        (1..=self.size).map(|number| format!("host{number}"))
    }

    pub(crate) fn inventory(&self) -> String {
        let arguments = format!("'-F {}'", self.home.join("ssh_config").display());
        format!(
            "host[1:{}] ansible_ssh_common_args={arguments} ansible_python_interpreter=/usr/bin/python3",
            self.size
        )
    }

    pub(crate) fn write_play(&self, tasks: Vec<Value>) {
        let vars = json!({"at": "/srv/{{ inventory_hostname }}"});
        let play = json!({"hosts": "all", "gather_facts": false, "vars": vars, "tasks": tasks});
        self.home.write("site.yml", json!([play]).to_string());
        self.home.write("hosts.ini", self.inventory());
    }

    pub(crate) fn ssh(&self, name: &str, command: &str) -> Command {
        let mut ssh = self.home.command("ssh");
        ssh.args(["-F", "ssh_config", name, command]);
        ssh
    }

    /// One open shell a host, a new process for each command, and all hosts in step: nothing can do less.
    pub(crate) fn time_bare_shells(&self, command: &str, times: usize) -> f64 {
        let began = Instant::now();
        let open = |name: String| {
            let mut shell =
                self.ssh(&name, "exec sh").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("ssh");
            (BufReader::new(shell.stdout.take().expect("it is piped")), shell)
        };
        let mut shells: Vec<_> = self.names().map(open).collect();
        let line = format!("sh -c '{}' < /dev/null; echo\n", command.replace('\'', r"'\''"));
        for _ in 0..times {
            for (_, shell) in &mut shells {
                shell.stdin.as_mut().expect("it is piped").write_all(line.as_bytes()).expect("an open shell");
            }
            for (answers, _) in &mut shells {
                answers.lines().find(|line| line.as_ref().is_ok_and(String::is_empty));
            }
        }
        shells.iter_mut().for_each(|(_, shell)| drop(shell.stdin.take()));
        shells.iter_mut().for_each(|(_, shell)| drop(shell.wait()));
        began.elapsed().as_secs_f64()
    }

    pub(crate) fn drover(&self) -> Command {
        let mut command = drover(&self.home, "run");
        command.args(["site.yml", "-i", "hosts.ini"]);
        command
    }

    /// Ansible at its fastest: a fork for each host, pipelining and persistent connections.
    pub(crate) fn ansible(&self, strategy: &str) -> Command {
        let find_plugins = "import ansible_mitogen as m; print(m.__path__[0], end='/plugins/strategy')";
        let plugins = succeed(peer(&self.home, "python").args(["-c", find_plugins]));
        let mut command = peer(&self.home, "ansible-playbook");
        command.args(["site.yml", "-i", "hosts.ini", "--forks", &self.size.to_string(), "--timeout", "120"]);
        command.env("ANSIBLE_PIPELINING", "true").env("ANSIBLE_STRATEGY", strategy);
        command.env("ANSIBLE_SSH_ARGS", "-o ControlMaster=auto -o ControlPersist=30");
        command.env("ANSIBLE_STRATEGY_PLUGINS", plugins);
        command
    }

    pub(crate) fn pyinfra(&self, command: &str, times: usize) -> Command {
        let data = json!({
            "ssh_config_file": self.home.join("ssh_config"),
            "ssh_known_hosts_file": self.home.join("known_hosts"),
        });
        let hosts: String = self.names().map(|name| format!("('{name}', {data}),")).collect();
        self.home.write("hosts.py", format!("hosts = [{hosts}]\n"));
        self.home.write("config.py", "CONNECT_TIMEOUT = 120\n");
        let steps = (0..times).map(|step| format!("server.shell(name='{step}', commands=[{command:?}])\n"));
        self.home.write(
            "steps.py",
            format!("from pyinfra.operations import server\n{}", steps.collect::<String>()),
        );
        let mut pyinfra = peer(&self.home, "pyinfra");
        pyinfra.args(["-y", "--parallel", &self.size.to_string(), "hosts.py", "steps.py"]);
        pyinfra
    }
}
