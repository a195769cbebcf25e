//! The connection plugins of public collections, with a stand-in for the programs that they call.

use drover_testkit::{Ansible, Host, Port, Process, Scratch};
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

/// With an inventory that has it as `box`.
fn stand_in(home: &Scratch, kind: &str, variables: &str) -> (Process, Port) {
    let (port, mut python) = (Port::reserve(), home.command(Ansible::NEWEST.program("python")));
    let address = port.address().ip().to_string();
    python.arg(home.write("stand_ins.py", include_str!("stand_ins.py"))).args([
        kind,
        &address,
        &port.to_string(),
    ]);
    let mut process = Process::spawn(python, home.join("stand-in.log"));
    process.await_log("listening");
    let login = format!("ansible_host={address} ansible_port={port} ansible_password=correct-horse");
    home.write("inventory.ini", format!("box {login} {variables}"));
    (process, port)
}

#[test]
fn a_windows_host_is_reached_by_winrm() {
    let home = Scratch::new();
    let (windows, _port) = stand_in(&home, "windows", "ansible_connection=winrm ansible_winrm_scheme=http");
    let runas = "become: true, become_method: runas, become_user: SYSTEM";
    let check = "register: it, failed_when: it.ping != 'pong'";
    write_play(
        &home,
        &format!("  - {{ansible.windows.win_ping: , {check}}}\n  - {{win_ping: , {runas}, {check}}}"),
    );
    expect(0, &mut run(&home, "play.yml --user admin"));
    assert_eq!(windows.log().matches("Command as admin:correct-horse").count(), 2, "{}", windows.log());
}

#[test]
fn a_router_keeps_one_session_until_the_connection_is_reset() {
    let home = Scratch::new();
    let variables = "ansible_connection=ansible.netcommon.network_cli ansible_network_os=cisco.ios.ios ansible_user=admin \
                     ansible_host_key_checking=false ansible_connect_timeout=120";
    let (router, _port) = stand_in(&home, "router", variables);
    let ask = |become_: bool, level: &str| {
        format!(
            "  - {{cisco.ios.ios_command: {{commands: show clock}}, become: {become_}, become_method: enable, \
             register: it, failed_when: \"it.stdout != ['noon at {level} level']\"}}\n"
        )
    };
    write_play(
        &home,
        &[ask(false, ">"), ask(true, "#"), "  - meta: reset_connection\n".to_owned(), ask(false, ">")]
            .concat(),
    );
    expect(0, &mut run(&home, "play.yml"));
    let count = |line| router.log().matches(line).count();
    assert_eq!(["login as admin:correct-horse", "command show clock"].map(count), [2, 3], "{}", router.log());
}

#[test]
fn a_connection_that_cannot_work_is_refused_before_the_run() {
    let home = Scratch::new();
    write_play(&home, "  - ping:");
    for (connection, cause) in
        [("no_such", "has no connection `no_such`"), ("psrp", "needs the Python package pypsrp")]
    {
        home.write("inventory.ini", format!("box ansible_connection={connection}"));
        let printed = expect(4, &mut run(&home, "play.yml --syntax-check"));
        assert!(printed.contains("host box: ") && printed.contains(cause), "{printed}");
    }
}
