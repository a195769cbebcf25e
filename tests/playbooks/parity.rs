//! Runs playbooks under drover and under Ansible, each on fresh namespaced hosts, and compares what they leave.

mod fleet;
mod recap;

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_inventory::yaml;
use drover_testkit::Ansible;
use serde_json::json;

use crate::fleet::{Fleet, example, repository};

/// Every file under /srv, with its kind, mode, owner, target and content, and what was done to services.
const SURVEY: &str = "cd /srv; find . -printf '%p %y %m %u:%g %l\\n' | sort; find . -type f -print0 | sort -z | xargs -0 tail -v -n +1; cat /var/log/systemctl";

struct Trial {
    status: Option<i32>,
    printed: String,
    files: Vec<String>,
}

fn trial(program: &[&str], size: usize, playbook: &Path, prepare: impl Fn(&Fleet)) -> Trial {
    let fleet = Fleet::start(size);
    fleet.hosts.iter().for_each(|host| _ = host.run("mkdir /srv/out"));
    prepare(&fleet);
    let mut command = fleet.home.command(program[0]);
    command.args(&program[1..]).arg(playbook).args(["-i", "hosts.ini", "-e", "shop_release=2.0"]);
    command.env("LC_ALL", "C.UTF-8").env("ANSIBLE_PIPELINING", "true");
    let output = command.env("ANSIBLE_PYTHON_INTERPRETER", "/usr/bin/python3").output().expect("it starts");
    Trial {
        status: output.status.code(),
        printed: String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        files: fleet.hosts.iter().map(|host| host.run(SURVEY)).collect(),
    }
}

#[track_caller]
fn agree(size: usize, playbook: &Path, status: i32, prepare: impl Fn(&Fleet)) {
    let ansible = Ansible::MIDDLE.program("ansible-playbook").display().to_string();
    let [ours, theirs] = [&[env!("CARGO_BIN_EXE_drover"), "run"][..], &[&ansible]]
        .map(|program| trial(program, size, playbook, &prepare));
    let both = format!("\n{}\n{}", ours.printed, theirs.printed);
    assert_eq!((ours.status, theirs.status), (Some(status), Some(status)), "{both}");
    assert_eq!(recap::read(&ours.printed), recap::read(&theirs.printed), "{both}");
    assert_eq!(ours.files, theirs.files);
}

#[test]
fn the_example_upgrades_one_host_and_rolls_another_back_alike() {
    agree(3, &example(), 2, |fleet| fleet.spoil("web2"));
}

#[test]
fn the_table_of_expressions_is_true_of_ansible() {
    let table = yaml::parse(include_str!("expressions.yml")).unwrap().to_json();
    let tasks = (1..).zip(table["rows"].as_array().unwrap()).map(|(number, row)| {
        // In Base64, so that the expected value is not taken for a template.
        let expected = row.get(1).map(|value| BASE64_STANDARD.encode(value.to_string()));
        let differs = "made is failed or found != expected | b64decode | from_json";
        let is_wrong = if expected.is_some() { differs } else { "made is not failed" };
        json!({"block": [
            {"set_fact": {"found": row[0]}, "register": "made", "ignore_errors": true},
            {"fail": {"msg": format!("row {number} differs")}, "vars": {"expected": expected}, "when": is_wrong},
        ], "rescue": [{"set_fact": {"wrong": true}}]})
    });
    let play = json!([{"hosts": "all", "gather_facts": false, "vars": table["vars"], "tasks": tasks.chain([json!({"fail": {}, "when": "wrong is defined"})]).collect::<Vec<_>>()}]);
    agree(1, Path::new("table.yml"), 0, |fleet| _ = fleet.home.write("table.yml", play.to_string()));
}

macro_rules! actions {
    ($($name:ident),*) => {
        mod an_action_does_the_same {
            $(#[test]
            fn $name() {
                let playbook = concat!("tests/playbooks/actions/", stringify!($name), ".yml");
                super::agree(1, &super::repository().join(playbook), 0, |_| {});
            })*
        }
    };
}

actions!(
    shell, command, raw, script, copy, template, file, stat, service, systemd, wait_for, reboot, ping, setup,
    local
);
