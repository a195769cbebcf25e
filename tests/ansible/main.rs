//! Playbooks that need ansible-core, through the real binary and over real SSH.
#![cfg(test)]

mod alike;
mod caches;
mod callbacks;
mod commands;
mod configured;
mod connections;
mod copies;
mod declared_secrets;
mod endings;
mod faults;
mod folders;
mod helper;
mod idioms;
mod inheritance;
mod isolation;
mod leaks;
mod logins;
mod passwords;
mod plugins;
mod projects;
#[path = "../playbooks/recap.rs"]
mod recap;
mod secrets;
mod settings;
mod tools;
mod versions;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use drover_testkit::{Ansible, Daemon, Host, Scratch, Site};

const DROVER: &str = env!("CARGO_BIN_EXE_drover");

/// Copies the repository of plugins and roles into `home`, with an inventory of `web1` and so on.
fn check_out(home: &Scratch, hosts: &[&Host]) {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/ansible/repository/.");
    expect(0, home.command("cp").arg("-r").arg(repository).arg("."));
    let lines = (1..).zip(hosts).map(|(number, host)| host.inventory_line(&format!("web{number}")) + "\n");
    home.write("inventory.ini", String::from_iter(lines));
}

/// The repository, with the local hosts h1 and h2.
fn local_checkout() -> Scratch {
    let home = Scratch::new();
    check_out(&home, &[]);
    home.write("inventory.ini", "h[1:2] ansible_connection=local");
    home
}

/// `play.yml`, with one play of these tasks.
fn write_play(home: &Scratch, tasks: &str) {
    home.write("play.yml", format!("- hosts: all\n  gather_facts: false\n  tasks:\n{tasks}\n"));
}

fn write_program(home: &Scratch, name: &str, script: &str) {
    let file = home.write(name, format!("#!/bin/sh\n{script}\n"));
    std::fs::set_permissions(file, std::fs::Permissions::from_mode(0o755)).unwrap();
}

/// `drover run` with the newest ansible-core.
fn run(home: &Scratch, arguments: &str) -> Command {
    let mut command = home.command(DROVER);
    Ansible::NEWEST.lend(&mut command).args(["run", "-i", "inventory.ini"]).args(arguments.split(' '));
    command
}

/// Runs `play.yml` of these files under both tools, and gives what drover has printed.
#[track_caller]
fn under_both(ansible: Ansible, status: i32, files: &[(&str, &str)], flags: &[&str]) -> String {
    let [ours, theirs] = [DROVER.into(), ansible.program("ansible-playbook")].map(|program| {
        let home = Scratch::new();
        files.iter().for_each(|(path, text)| _ = home.write(path, text));
        let mut command = home.command(&program);
        ansible.lend(&mut command).args((program == Path::new(DROVER)).then_some("run"));
        expect(status, command.args(["-i", "inventory.ini", "play.yml"]).args(flags))
    });
    assert_eq!(recap::read(&ours), recap::read(&theirs), "{ours}\n{theirs}");
    ours
}

/// Gives both streams.
#[track_caller]
fn expect(status: i32, command: &mut Command) -> String {
    let output = command.output().expect("it starts");
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{printed}");
    printed
}

/// Submits the folder `project`, with one play of these tasks.
#[track_caller]
fn submit(site: &Site, daemon: &Daemon, tasks: &str, flags: &[&str]) -> String {
    let tasks = tasks.replace('\n', "\n  ");
    site.home
        .write("project/site.yml", format!("- hosts: all\n  gather_facts: false\n  tasks:\n  {tasks}\n"));
    site.ask(daemon, &[&["submit", "project/site.yml"], flags].concat())
}

/// A daemon that has the newest ansible-core.
fn serve(site: &Site, settings: &[(&str, &str)]) -> Daemon {
    let mut command = site.serve_command();
    Ansible::NEWEST.lend(&mut command).env("DROVER_LEASE_SECONDS", "2").envs(settings.iter().copied());
    Daemon::start(command, &site.home)
}
