//! Compares every task's inherited keywords, search path and variables with what Ansible's own loader gives. No task
//! runs, so it covers the branches that no run reaches, in any repository:
//!
//!     REPOSITORY=folder PLAYBOOKS='site.yml other.yml' INVENTORY=hosts cargo test --test oracles loader

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use drover_helper::Settings;
use drover_playbook::keywords::{Inheritance, KEYWORDS, Place};
use drover_playbook::{Home, Options, PlaybookRuntime, Selection, TaskView};
use drover_testkit::Ansible;
use serde_json::{Map, Value, json};

use crate::generator;
use crate::trial::Bench;

/// These have no template in them, and the table of keywords or other tests cover them.
const UNCOMPARED_KEYWORDS: [&str; 5] = ["collections", "debugger", "module_defaults", "vars", "name"];
/// What Ansible sets by itself.
const UNCOMPARED_VARIABLES: &str = "ansible_check_mode ansible_config_file ansible_dependent_role_names ansible_diff_mode \
    ansible_facts ansible_forks ansible_inventory_sources ansible_local ansible_play_batch ansible_play_hosts ansible_play_hosts_all \
    ansible_play_name ansible_playbook_python ansible_role_names ansible_run_tags ansible_skip_tags ansible_verbosity ansible_version \
    ansible_limit group_names inventory_dir inventory_file inventory_hostname inventory_hostname_short omit play_hosts role_uuid";

pub(crate) fn ask(ansible: Ansible, folder: &Path, arguments: &[&str]) -> Value {
    let mut python = Command::new(ansible.program("python"));
    python.arg("-c").arg(include_str!("loader.py")).args(arguments).current_dir(folder).stdin(Stdio::null());
    let output = python.env("LC_ALL", "C.UTF-8").output().unwrap();
    assert!(output.status.success(), "Ansible cannot load it: {}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// With the name of the host whose variables they have.
fn views(ansible: Ansible, folder: &Path, playbook: &str, inventory: &str) -> (String, Vec<Vec<TaskView>>) {
    let settings = Settings { python: Some(ansible.program("python")), ..Settings::default() };
    let playbook_runtime = PlaybookRuntime::new(
        drover_exec::playbook_actions(),
        drover_helper::Ansible::find(&settings),
        folder.to_owned(),
    );
    let selection = Selection {
        playbooks: vec![playbook.into()],
        inventories: vec![inventory.into()],
        configuration: Some("ansible.cfg".into())
            .filter(|name| folder.join::<&std::path::PathBuf>(name).exists()),
        ..Selection::default()
    };
    let (home, options) = (Home::Folder(folder.to_owned()), Options { has_key: true, ..Options::default() });
    let compiled = drover_playbook::compile(home, selection, &options, &playbook_runtime, &|_| {
        Err("no store".to_owned())
    });
    let compiled = compiled.unwrap_or_else(|problems| panic!("drover cannot load {playbook}: {problems}"));
    let host = compiled.plan.members().next().map_or("localhost", |(_, node)| &node.uid);
    (host.to_owned(), drover_playbook::task_views(&compiled, host, &playbook_runtime))
}

/// Ansible repeats the values of parents, and leaves their order to chance for tags.
fn as_set(json: &Value) -> BTreeSet<String> {
    let items = json.as_array().map_or(std::slice::from_ref(json), Vec::as_slice);
    items
        .iter()
        .filter(|item| !item.is_null())
        .map(|item| item.as_str().map_or(item.to_string(), |text| text.trim().to_owned()))
        .collect()
}

/// What is left of a list of environments once the later ones have overridden the earlier.
fn merged(json: &Value) -> Value {
    let entries = |item: &Value| {
        item.as_object().cloned().unwrap_or_else(|| [(item.to_string(), json!(true))].into_iter().collect())
    };
    let mut merged = Value::Object(json.as_array().into_iter().flatten().flat_map(entries).collect());
    merged.sort_all_objects();
    merged
}

/// What differs, with the first place at which it does.
type Differences = BTreeMap<String, String>;

fn compare(found: &mut Differences, task: &Value, what: &str, own: &Value, other: &Value) {
    if own != other {
        found.entry(format!("{what} is {own}, and {other} in Ansible")).or_insert(task["place"].to_string());
    }
}

fn compare_keywords(found: &mut Differences, ours: &TaskView, theirs: &Value) {
    let mut compare = |what: &str, own: Value, other: Value| compare(found, theirs, what, &own, &other);
    for (name, other) in theirs["keywords"].as_object().unwrap() {
        let own = ours.keywords.get(name).cloned().unwrap_or_default();
        match name.as_str() {
            "environment" => compare(name, merged(&own), merged(other)),
            // Handlers run whatever their tags are.
            "tags" if theirs["is_handler"] == true => {}
            // These `meta` tasks take no notice of it.
            "when" if ours.action == "meta" && own == json!([]) => {}
            _ => compare(name, json!(as_set(&own)), json!(as_set(other))),
        }
    }
    let mut search_path = ours.search_path.clone();
    search_path.dedup();
    compare("the search path", json!(search_path), theirs["search_path"].clone());
}

fn compare_variables(found: &mut Differences, task: &Value, ours: &Map<String, Value>, theirs: &Value) {
    let uncompared = BTreeSet::from_iter(UNCOMPARED_VARIABLES.split(' '));
    let names =
        BTreeSet::from_iter(ours.keys().chain(theirs.as_object().unwrap().keys()).map(String::as_str));
    for &name in names.difference(&uncompared) {
        compare(found, task, name, ours.get(name).unwrap_or(&Value::Null), &theirs[name]);
    }
}

fn differences(ansible: Ansible, folder: &Path, playbook: &str, inventory: &str) -> Vec<String> {
    let inherited =
        KEYWORDS.iter().filter(|it| it.inheritance != Inheritance::Own && it.may_stand_at(Place::Task));
    let keywords =
        Vec::from_iter(inherited.map(|it| it.name).filter(|name| !UNCOMPARED_KEYWORDS.contains(name)));
    let (host, ours) = views(ansible, folder, playbook, inventory);
    let answer = ask(ansible, folder, &["describe", playbook, &keywords.join(" "), inventory, &host]);
    let plays = answer["plays"].as_array().unwrap();
    assert_eq!(ours.len(), plays.len(), "the plays of {playbook}");
    let (mut found, mut compared) = (Differences::new(), BTreeSet::new());
    for (ours, theirs) in ours.iter().zip(plays.iter().map(|play| play.as_array().unwrap())) {
        if ours.len() != theirs.len() {
            let first = theirs.first().unwrap_or(&Value::Null);
            compare(
                &mut found,
                first,
                "the number of the play's tasks",
                &ours.len().into(),
                &theirs.len().into(),
            );
            continue;
        }
        for (ours, theirs) in ours.iter().zip(theirs) {
            compare_keywords(&mut found, ours, theirs);
            let index = theirs["variables"].as_u64().unwrap() as usize;
            if compared.insert((Arc::as_ptr(&ours.variables), index)) {
                compare_variables(&mut found, theirs, &ours.variables, &answer["variables"][index]);
            }
        }
    }
    found.into_iter().map(|(difference, place)| format!("{place}: {difference}")).collect()
}

#[test]
fn the_loader_sees_what_drover_sees() {
    let (ansible, mut found) = (Ansible::MIDDLE, Vec::new());
    if let Ok(folder) = std::env::var("REPOSITORY") {
        let [playbooks, inventory] = ["PLAYBOOKS", "INVENTORY"].map(|name| std::env::var(name).expect(name));
        found.extend(
            playbooks
                .split(' ')
                .flat_map(|playbook| differences(ansible, folder.as_ref(), playbook, &inventory)),
        );
    } else {
        let bench = Bench::new(ansible);
        for seed in crate::seeds(12) {
            let project = generator::project(seed, ansible);
            let own = differences(ansible, &bench.unpack(&project), "site.yml", "hosts.yml");
            found.extend(own.into_iter().map(|difference| format!("SEED={seed} {difference}")));
        }
    }
    assert!(found.is_empty(), "{} differences:\n{}", found.len(), found[..found.len().min(40)].join("\n"));
}
