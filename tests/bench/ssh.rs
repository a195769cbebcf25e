//! The same commands over SSH, by drover and by its peers.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use drover_testkit::{Host, Marks, Scratch};
use serde_json::json;

use crate::{DROVER, figure, percentile, shrunk};

const COMMANDS: usize = 20;

/// Many names for one test host. Each gets a connection of its own.
pub(crate) struct Fleet {
    pub(crate) host: Host,
    pub(crate) size: usize,
    home: Scratch,
}

impl Fleet {
    pub(crate) fn start(size: usize) -> Self {
        let (host, home) = (Host::start(), Scratch::new());
        // One sshd takes the logins that a real fleet would spread over many.
        host.run("echo MaxStartups 1000 >> /etc/ssh/sshd_config");
        host.reboot();
        let (ip, port) = (host.address().ip(), host.address().port());
        let host_key = host.run("ssh-keygen -yf /etc/ssh/host_key");
        let known_hosts = home.write("known_hosts", format!("[{ip}]:{port} {host_key}"));
        let settings = [
            format!("Host *\nHostName {ip}\nPort {port}\nUser root\nIdentitiesOnly yes\nIdentityAgent none"),
            format!("IdentityFile {}", host.ssh().private_key_file.unwrap_or_default()),
            format!("UserKnownHostsFile {}\n", known_hosts.display()),
        ];
        home.write("ssh_config", settings.join("\n"));
        Self { host, size, home }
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

    fn command(&self) -> String {
        self.host.mark("ran")
    }

    /// The seconds that `job` takes, from no open connection. It must run each command on each host.
    fn time(&self, job: impl FnOnce(&Self)) -> f64 {
        let (before, began) = (self.host.count("ran"), Instant::now());
        job(self);
        let seconds = began.elapsed().as_secs_f64();
        assert_eq!(self.host.count("ran") - before, self.size * COMMANDS);
        seconds
    }

    /// One open shell a host, a new process for each command, and all hosts in step: nothing can do less.
    fn bare_shells(&self) {
        let open = |name: String| {
            let mut ssh = self.home.command("ssh");
            ssh.args(["-F", "ssh_config", &name, "exec sh"]).stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut shell = ssh.spawn().expect("ssh");
            (BufReader::new(shell.stdout.take().expect("it is piped")), shell)
        };
        let mut shells: Vec<_> = self.names().map(open).collect();
        let line = format!("sh -c \"{}\" < /dev/null; echo\n", self.command());
        for _ in 0..COMMANDS {
            for (_, shell) in &mut shells {
                shell.stdin.as_mut().expect("it is piped").write_all(line.as_bytes()).expect("an open shell");
            }
            for (answers, _) in &mut shells {
                answers.read_line(&mut String::new()).expect("an open shell");
            }
        }
        shells.iter_mut().for_each(|(_, shell)| drop(shell.stdin.take()));
        shells.iter_mut().for_each(|(_, shell)| drop(shell.wait()));
    }

    fn give_playbook<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let tasks = vec![json!({"shell": self.command()}); COMMANDS];
        let playbook = json!([{"hosts": "all", "gather_facts": false, "tasks": tasks}]);
        command.arg(self.home.write("site.yml", playbook.to_string()));
        command.arg("-i").arg(self.home.write("hosts.ini", self.inventory()))
    }

    fn drover(&self) {
        succeed(self.give_playbook(self.home.command(DROVER).arg("run")));
    }

    /// Ansible at its fastest: a fork for each host, pipelining and persistent connections.
    fn ansible(&self, peers: &Path, strategy: &str) {
        let find_plugins = "import ansible_mitogen as m; print(m.__path__[0], end='/plugins/strategy')";
        let plugins = succeed(Command::new(peers.join("python")).args(["-c", find_plugins]));
        let mut command = self.home.command(peers.join("ansible-playbook"));
        self.give_playbook(&mut command);
        command.args(["--forks", &self.size.to_string(), "--timeout", "120"]).env("LC_ALL", "C.UTF-8");
        command.env("ANSIBLE_PIPELINING", "true").env("ANSIBLE_STRATEGY", strategy);
        command.env("ANSIBLE_SSH_ARGS", "-o ControlMaster=auto -o ControlPersist=600");
        succeed(command.env("ANSIBLE_STRATEGY_PLUGINS", plugins));
    }

    fn pyinfra(&self, peers: &Path) {
        let data = json!({
            "ssh_config_file": self.home.join("ssh_config"),
            "ssh_known_hosts_file": self.home.join("known_hosts"),
        });
        let hosts: String = self.names().map(|name| format!("('{name}', {data}),")).collect();
        self.home.write("hosts.py", format!("hosts = [{hosts}]\n"));
        self.home.write("config.py", "CONNECT_TIMEOUT = 120\n");
        let steps = (0..COMMANDS)
            .map(|step| format!("server.shell(name='{step}', commands=[{:?}])\n", self.command()));
        self.home.write(
            "steps.py",
            format!("from pyinfra.operations import server\n{}", steps.collect::<String>()),
        );
        let mut command = self.home.command(peers.join("pyinfra"));
        succeed(command.args(["-y", "--parallel", &self.size.to_string(), "hosts.py", "steps.py"]));
    }
}

pub(crate) fn beside_the_fast() {
    let (peers, fleet) = (install_peers(), Fleet::start(shrunk(50)));
    // In turns, so that a disturbance does not fall on one of them alone.
    let round = |_| {
        [fleet.time(Fleet::bare_shells), fleet.time(Fleet::drover), fleet.time(|fleet| fleet.pyinfra(&peers))]
    };
    let rounds = [(); 3].map(round);
    let [bare, drover, pyinfra] = [0, 1, 2].map(|job| percentile(rounds.map(|round| round[job]).into(), 50));
    figure("bare shells", bare, "s", None);
    figure("drover", drover, "s", None);
    figure("pyinfra", pyinfra, "s", None);
    figure("drover over bare shells", drover / bare, "times", Some(2.0));
    figure("drover over pyinfra", drover / pyinfra, "times", Some(0.5));
}

pub(crate) fn beside_ansible() {
    let (peers, fleet) = (install_peers(), Fleet::start(shrunk(50)));
    figure("drover", fleet.time(Fleet::drover), "s", None);
    figure("Ansible with Mitogen", fleet.time(|fleet| fleet.ansible(&peers, "mitogen_linear")), "s", None);
    figure("Ansible", fleet.time(|fleet| fleet.ansible(&peers, "linear")), "s", None);
}

/// Returns the folder with their programs.
fn install_peers() -> PathBuf {
    let environment = Path::new(env!("CARGO_TARGET_TMPDIR")).join("peers");
    let programs = environment.join("bin");
    if !programs.join("pip").exists() {
        succeed(Command::new("python3").args(["-m", "venv"]).arg(&environment));
    }
    succeed(Command::new(programs.join("pip")).arg("install").args(include_str!("peers.txt").lines()));
    programs
}

fn succeed(command: &mut Command) -> String {
    let output = command.stdin(Stdio::null()).output().expect("the program to start");
    let [printed, errors] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} failed:\n{printed}{errors}");
    printed.into_owned()
}
