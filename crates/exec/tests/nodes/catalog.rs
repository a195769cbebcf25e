//! Which tasks are accepted, and with which defaults.

use drover_exec::{Catalog, Settings};
use drover_model::{Circumstances, Job, Method, Place, TaskFault, TaskTypes, Work};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use crate::rig::PLAIN;

fn check(task_type: &str, parameters: &Value, circumstances: Circumstances) -> Result<Work, TaskFault> {
    Catalog::new(&Settings::default()).unwrap().check(
        task_type,
        Some(&to_raw_value(parameters).expect("JSON")),
        circumstances,
    )
}

fn job(task_type: &str, parameters: &Value, circumstances: Circumstances) -> Job {
    match check(task_type, parameters, circumstances) {
        Ok(Work::Run(job)) => job,
        other => panic!("{task_type} is no job: {other:?}"),
    }
}

/// Every type's required parameters at once, for each ignores those that it does not know.
fn enough() -> Value {
    json!({"cmd": "c", "puppet_manifest": "m", "path": "p", "data": "", "nodes": [], "files": [], "src": "s", "dst": "d"})
}

#[test]
fn each_type_has_its_own_timeout_and_retries() {
    let hook = Circumstances { method: Method::ExecuteTasks, ..PLAIN };
    for (task_type, circumstances, limits) in [
        ("shell", PLAIN, (300, 2, 2)),
        ("shell", hook, (300, 10, 1)),
        ("master_shell", PLAIN, (300, 2, 2)),
        ("puppet", PLAIN, (5400, 2, 1)),
        ("puppet", hook, (300, 2, 1)),
        ("upload_file", PLAIN, (60, 3, 1)),
        ("upload_files", PLAIN, (60, 3, 1)),
        ("copy_files", PLAIN, (300, 0, 0)),
        ("sync", PLAIN, (300, 10, 1)),
        ("reboot", PLAIN, (900, 0, 0)),
    ] {
        let job = job(task_type, &enough(), circumstances);
        assert_eq!((job.timeout.as_secs(), job.retries, job.interval.as_secs()), limits, "{task_type}");
        assert_eq!(job.place == Place::Master, task_type == "master_shell");
    }
}

#[test]
fn a_noop_run_only_runs_puppet() {
    let noop = Circumstances { noop: true, ..PLAIN };
    assert_ne!(job("puppet", &enough(), noop), job("puppet", &enough(), PLAIN));
    for task_type in ["shell", "master_shell"] {
        assert_eq!(check(task_type, &enough(), noop), Ok(Work::Pretend));
    }
    for task_type in ["upload_file", "upload_files", "copy_files", "sync", "reboot", "stage"] {
        assert_eq!(check(task_type, &enough(), noop), Ok(Work::Nothing));
    }
}

#[test]
fn a_string_may_stand_for_a_number_or_a_flag_and_null_for_nothing() {
    let typed = json!({"puppet_manifest": "m", "timeout": " 1.5", "succeed_retries": "2", "debug": "Yes", "retries": null});
    let clean = json!({"puppet_manifest": "m", "timeout": 1.5, "succeed_retries": 2});
    let expected = job("puppet", &clean, Circumstances { debug: true, ..PLAIN });
    assert_eq!((expected.repeats, expected.timeout.as_millis()), (2, 1500));
    assert_eq!(job("puppet", &typed, PLAIN), expected);
}

#[test]
fn a_fault_names_its_field_and_not_its_value() {
    for (task_type, parameters, field) in [
        ("shell", json!("hunter2"), "parameters"),
        ("shell", json!(null), "parameters.cmd"),
        ("shell", json!({"cmd": " "}), "parameters.cmd"),
        ("shell", json!({"cmd": "hunter2\0"}), "parameters.cmd"),
        ("shell", json!({"cmd": ["hunter2"]}), "parameters.cmd"),
        ("shell", json!({"cmd": "c", "timeout": "hunter2"}), "parameters.timeout"),
        ("shell", json!({"cmd": "c", "timeout": 0}), "parameters.timeout"),
        ("shell", json!({"cmd": "c", "timeout": 1e300}), "parameters.timeout"),
        ("shell", json!({"cmd": "c", "interval": "NaN"}), "parameters.interval"),
        ("shell", json!({"cmd": "c", "retries": -1}), "parameters.retries"),
        ("upload_file", json!({"path": "p"}), "parameters.data"),
        ("upload_file", json!({"path": "p", "data": "", "permissions": 420}), "parameters.permissions"),
        (
            "upload_files",
            json!({"nodes": [{"uid": 1, "files": [{"data": "hunter2"}]}]}),
            "parameters.nodes[0].files[0].dst",
        ),
        (
            "copy_files",
            json!({"files": [{"src": "s", "dst": "d", "permissions": "0999"}]}),
            "parameters.files[0].permissions",
        ),
        ("ansible.shell", json!({"args": {"cmd": "hunter2"}}), "type"),
        ("erase_node", json!({}), "type"),
    ] {
        let fault = check(task_type, &parameters, PLAIN).unwrap_err();
        assert!(fault.field == field && !fault.problem.contains("hunter2"), "{parameters}: {fault}");
    }
}

#[test]
fn a_local_node_is_never_rebooted() {
    assert!(check("reboot", &json!({}), Circumstances { node_is_local: true, ..PLAIN }).is_err());
}

#[test]
fn a_simulation_accepts_only_the_provisioning_types_unmapped() {
    let simulated = Circumstances { simulated: true, ..PLAIN };
    assert!(
        check("erase_node", &json!({}), simulated).is_ok() && check("erase", &json!({}), simulated).is_err()
    );
}

#[test]
fn a_site_type_cannot_replace_a_built_in_one() {
    let mapping = |name: &str| json!({"site_types": {name: {"command": "true", "runs_on": "master"}}});
    let catalog = |name| Catalog::new(&serde_json::from_value::<Settings>(mapping(name)).unwrap()).map(drop);
    assert!(catalog("mine").is_ok());
    assert!(catalog("reboot").unwrap_err().to_string().contains("built in"));
}
