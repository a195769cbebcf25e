//! drover under the name `ansible-playbook`, called by hand and by the programs that call that.

use std::process::Command;

use drover_testkit::{Ansible, Scratch};
use serde_json::Value;

use crate::{DROVER, expect, write_play};

/// Its `PATH` has drover under that name, before ansible-core's own programs.
fn command(home: &Scratch, program: &str) -> Command {
    home.write("bin/.keep", "");
    _ = std::os::unix::fs::symlink(DROVER, home.join("bin/ansible-playbook"));
    let path =
        format!("{}:{}:/usr/bin:/bin", home.join("bin").display(), Ansible::NEWEST.program("").display());
    let mut command = home.command("env");
    Ansible::NEWEST.lend(&mut command).env("PATH", path).arg(program);
    command
}

#[test]
fn the_exit_statuses_are_ansibles() {
    let home = Scratch::new();
    write_play(&home, "  - {fail: , when: fails | default(false) | bool}");
    home.write("role.yml", "- {hosts: all, roles: [missing]}");
    home.write("broken.yml", "- {hosts: all, tasks: [{no_such_action: 1}]}");
    for (status, arguments) in [
        (0, "play.yml --extra-var fails=true --extra-var fails=false -c ssh --connection local"),
        (2, "play.yml -e fails=true"),
        (2, "play.yml --no-such-flag"),
        (1, "missing.yml"),
        (1, "role.yml"),
        (1, "play.yml --limit nobody"),
        (4, "broken.yml --syntax-check"),
    ] {
        let arguments = Vec::from_iter(["-i", "h1,"].into_iter().chain(arguments.split(' ')));
        expect(status, command(&home, "ansible-playbook").args(&arguments));
        let real = Ansible::NEWEST.program("ansible-playbook");
        expect(status, command(&home, real.to_str().unwrap()).args(&arguments));
    }
    let version = expect(0, command(&home, "ansible-playbook").arg("--version"));
    assert!(version.contains(&format!("ansible-playbook [core {}]", Ansible::NEWEST.0)), "{version}");
}

#[test]
fn ansible_runner_gets_its_events_and_artifacts() {
    let home = Scratch::new();
    home.write("job/inventory/hosts", "h1 ansible_connection=local");
    let tasks = "[{name: Tell, command: echo hello}, {set_stats: {data: {release: 7}}}]";
    home.write("job/project/play.yml", format!("- {{hosts: all, gather_facts: false, tasks: {tasks}}}"));
    let script = "import ansible_runner, json
run = ansible_runner.run(private_data_dir='job', playbook='play.yml', quiet=True)
print(json.dumps({'status': run.status, 'stats': run.stats, 'events': list(run.events), 'printed': run.stdout.read()}))";
    let printed = expect(0, command(&home, "python").args(["-W", "ignore", "-c", script]));
    let run: Value = serde_json::from_str(&printed).expect(&printed);
    let data = |kind: &str| {
        &run["events"].as_array().unwrap().iter().find(|it| it["event"] == kind).expect(&printed)["event_data"]
    };
    assert_eq!((&run["status"], &run["stats"]["ok"]["h1"]), (&"successful".into(), &2.into()), "{printed}");
    assert_eq!(data("runner_on_ok")["res"]["stdout"], "hello");
    assert_eq!(data("playbook_on_stats")["artifact_data"]["release"], 7);
    assert!(printed.contains("with 1 node"), "{printed}");
}

#[test]
fn molecule_converges_a_scenario_and_finds_what_is_not_idempotent() {
    let home = Scratch::new();
    let scenario = "
driver: {name: default, options: {managed: false, ansible_connection_options: {ansible_connection: local}}}
platforms: [{name: instance}]
scenario: {test_sequence: [syntax, converge, idempotence, verify]}";
    home.write("molecule/default/molecule.yml", scenario);
    let play = |name: &str, task: &str| {
        home.write(
            format!("molecule/default/{name}.yml"),
            format!("- {{hosts: all, gather_facts: false, tasks: [{task}]}}"),
        )
    };
    play("converge", "{copy: {content: hello, dest: '{{ playbook_dir }}/made'}}");
    play("verify", "{command: 'grep hello {{ playbook_dir }}/made'}");
    let printed = expect(0, command(&home, "molecule").arg("test"));
    assert!(printed.contains("is ready"), "{printed}");
    play("converge", "{name: Restless, command: 'true'}");
    let printed = expect(1, command(&home, "molecule").arg("test"));
    assert!(printed.contains("=> Restless"), "{printed}");
}
