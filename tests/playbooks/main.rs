//! Playbooks through the real binary: from the command line and over the queue, on local and on SSH hosts.

mod cases;
mod crashes;
mod example;
mod fleet;
mod queue;
mod recap;
mod terminal;

use std::process::Output;

use drover_testkit::{Process, Scratch};

const DROVER: &str = env!("CARGO_BIN_EXE_drover");
const RUN: [&str; 4] = ["run", "site.yml", "-i", "hosts.ini"];

/// A folder with a playbook, and an inventory of local hosts.
fn project(playbook: &str, hosts: &[&str]) -> Scratch {
    let home = Scratch::new();
    home.write("site.yml", playbook);
    home.write(
        "hosts.ini",
        format!(
            "{}\n[all:vars]\nansible_connection=local\nmarks={}\n",
            hosts.join("\n"),
            home.path().display()
        ),
    );
    home
}

fn run(home: &Scratch, flags: &[&str]) -> Output {
    home.command(DROVER).args(RUN).args(flags).output().expect("drover starts")
}

fn start(home: &Scratch, arguments: &[&str]) -> Process {
    let mut command = home.command(DROVER);
    command.args(arguments);
    Process::spawn(command, home.join("run.log"))
}

/// Both streams.
fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}
