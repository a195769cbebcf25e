//! What the binary makes of users' files and settings: `check`, `graph`, `doctor`, and the limits on input.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod check;
mod doctor;
mod graph;
mod limits;

use std::process::Command;

use drover_testkit::Scratch;

const DROVER: &str = env!("CARGO_BIN_EXE_drover");

const REQUEST: &str = "\
method: task_deploy
args:
  task_uuid: example
  tasks_graph:
    db:
      - {id: migrate, type: shell, parameters: {cmd: migrate}, required_for: [{name: migrated}]}
    null:
      - {id: migrated, type: skipped}
    web1: &web
      - id: mise à jour
        type: shell
        parameters: {cmd: upgrade, timeout: 60}
        requires: [{name: migrated}]
    web2: *web
    web3: *web
  tasks_metadata:
    fault_tolerance_groups:
      - {name: web, node_ids: [web1, web2, web3], fault_tolerance: 50%}
";

const PLAYBOOK: &str = "\
- name: Roll out
  hosts: web
  serial: [1, 100%]
  max_fail_percentage: 50
  vars: {drover_pause_after: 1}
  tasks:
    - shell: upgrade
- hosts: cache
  tasks: []
";

const INVENTORY: &str = "db\n[web]\nweb[1:3]\n[web:vars]\ndrover_fault_tolerance=2\n";

#[derive(Debug, PartialEq)]
struct Answer {
    status: i32,
    out: String,
    errors: String,
}

fn answer(command: &mut Command) -> Answer {
    let output = command.output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Answer {
        status: output.status.code().unwrap_or_else(|| panic!("ended by a signal: {errors}")),
        out,
        errors,
    }
}

/// Runs the binary in a folder that holds `files`.
fn drover(files: &[(&str, &str)], arguments: &str) -> Answer {
    let home = Scratch::new();
    files.iter().for_each(|(name, text)| _ = home.write(name, text));
    answer(home.command(DROVER).args(arguments.split(' ')))
}
