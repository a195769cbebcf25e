//! The connection plugins of public collections, with a stand-in for the programs that they call.

use drover_testkit::{Ansible, Host, Scratch};
use serde_json::{Value, json};

use crate::{DROVER, check_out, expect, recap, run, write_play};

/// Each with its program, its host's line in the inventory, and what the stand-in is to be told.
const KINDS: [(&str, &str, &str); 5] = [
    ("docker", "community.docker.docker ansible_host=crate ansible_user=app", "crate app"),
    ("podman", "containers.podman.podman ansible_host=pod", "pod "),
    ("kubectl", "kubernetes.core.kubectl ansible_kubectl_pod=pod ansible_kubectl_namespace=shop", "pod shop"),
    ("lxc", "community.general.lxd", "lxc "),
    ("chroot", "community.general.chroot ansible_chroot_disable_root_check=true ansible_host=jail", "jail "),
];
const TASKS: &str = r#"  - {shell: 'echo "$BOX $AS"', register: told}
  - {raw: printenv BOX, register: raw}
  - copy: {content: "{{ told.stdout }}", dest: "{{ playbook_dir }}/{{ inventory_hostname }}.put"}
  - fetch: {src: "{{ playbook_dir }}/{{ inventory_hostname }}.put", dest: "got/{{ inventory_hostname }}", flat: true}
  - assert: {that: "told.stdout.split()[0] == raw.stdout | trim"}"#;

/// The recap, and what has been fetched from each container.
fn trial(ansible: Ansible, program: &[&str], kinds: &[(&str, &str, &str)]) -> (Value, Vec<String>) {
    let home = Scratch::new();
    for path in kinds.iter().map(|(tool, ..)| format!("bin/{tool}")).chain(["jail/bin/sh".to_owned()]) {
        expect(0, home.command("chmod").arg("+x").arg(home.write(path, include_str!("container-tool.sh"))));
    }
    let lines = kinds.iter().map(|(tool, line, _)| format!("{tool} ansible_connection={line}\n"));
    home.write("inventory.ini", String::from_iter(lines));
    write_play(&home, TASKS);
    let path = format!("{}:{}:/usr/bin:/bin", home.join("bin").display(), ansible.program("").display());
    let mut command = home.command(program[0]);
    ansible.lend(&mut command).env("PATH", path).env("ANSIBLE_REMOTE_TEMP", home.join("remote"));
    command.env("ANSIBLE_PYTHON_INTERPRETER", "/usr/bin/python3");
    let printed = expect(0, command.args(&program[1..]).args(["play.yml", "-i", "inventory.ini"]));
    (json!(recap::read(&printed)), kinds.iter().map(|(tool, ..)| home.read(format!("got/{tool}"))).collect())
}

#[test]
fn containers_are_reached_alike_with_each_ansible_core() {
    Ansible::each(|ansible| {
        // The oldest `chroot` works only for root, which the tests need not be.
        let kinds = if ansible.minor() == 14 { &KINDS[..4] } else { &KINDS };
        let ours = trial(ansible, &[DROVER, "run"], kinds);
        assert_eq!(ours.1, Vec::from_iter(kinds.iter().map(|(.., told)| *told)));
        assert_eq!(
            ours,
            trial(ansible, &[&ansible.program("ansible-playbook").display().to_string()], kinds)
        );
    });
}

#[test]
fn a_connection_that_builds_on_ssh_reaches_its_host_and_not_drovers_machine() {
    let (home, host) = (Scratch::new(), Host::start());
    check_out(&home, &[&host]);
    home.write(
        "connection_plugins/relayed.py",
        "from ansible.plugins.connection import ssh
DOCUMENTATION = ssh.DOCUMENTATION
class Connection(ssh.Connection):
    transport = 'relayed'",
    );
    write_play(
        &home,
        "  - {raw: 'cat /etc/only-here', register: found}\n  - assert: {that: \"'yes' in found.stdout\"}",
    );
    host.write("/etc/only-here", "yes");
    expect(0, &mut run(&home, "play.yml -e ansible_connection=relayed"));
}

#[test]
fn the_doctor_leaves_a_container_to_playbooks() {
    let home = Scratch::new();
    home.write("inventory.ini", "box ansible_connection=community.docker.docker");
    let mut doctor = home.command(DROVER);
    let printed =
        expect(0, Ansible::NEWEST.lend(&mut doctor).args(["doctor", "--inventory", "inventory.ini"]));
    assert!(printed.contains("box: its connection is left to a plugin"), "{printed}");
}
