//! Runs a small project under Ansible and under drover. Its own assertions must hold under both.

use drover_testkit::{Ansible, Scratch};

use crate::{expect, run};

const INVENTORY: &str = "[web]\nw1\nw2 ansible_host=127.0.0.2 ansible_port=2222\n[db]\nd1\n\
    [all:vars]\nansible_connection=local\nansible_python_interpreter=/usr/bin/python3\n";

/// `plays` gather no facts.
pub(crate) fn hold(files: &[(&str, &str)], plays: &str) {
    hold_with(Ansible::NEWEST, files, plays);
}

pub(crate) fn hold_with(ansible: Ansible, files: &[(&str, &str)], plays: &str) {
    printed_by_both(ansible, files, plays);
}

/// Ansible's output, and drover's.
pub(crate) fn printed_by_both(ansible: Ansible, files: &[(&str, &str)], plays: &str) -> [String; 2] {
    let check_out = || {
        let home = Scratch::new();
        files.iter().for_each(|(name, text)| drop(home.write(name, text)));
        home.write("inventory.ini", INVENTORY);
        home.write("ansible.cfg", "[defaults]\ngathering = explicit\n");
        home.write("play.yml", plays);
        home
    };
    let [theirs, ours] = [check_out(), check_out()];
    let mut playbook = theirs.command(ansible.program("ansible-playbook"));
    [
        expect(0, playbook.args(["-i", "inventory.ini", "play.yml"]).env("LC_ALL", "C.UTF-8")),
        expect(0, ansible.lend(&mut run(&ours, "play.yml"))),
    ]
}
