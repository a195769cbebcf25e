//! The graphs of graphs.jsonl, each with its known outcome.
//!
//! Many depend on the order in which tasks end. Their commands say it with a leading `sleep`, which never runs: each
//! task is held instead, and released when a pretended clock reaches its end.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use drover_testkit::request::envelope;
use drover_testkit::{Marks, Port, Site, Transcript};
use serde::Deserialize;
use serde_json::Value;

use crate::DROVER;

/// A node's uid and a task's id.
type Task = (String, String);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Case {
    rule: String,
    args: Value,
    #[serde(default)]
    offline: BTreeSet<String>,
    stop_when_running: Option<Task>,
    status: String,
    #[serde(default)]
    error_mentions: Vec<String>,
    nodes: BTreeMap<String, String>,
    tasks: BTreeMap<String, BTreeMap<String, String>>,
}

struct Held {
    mark: String,
    duration: Duration,
    /// Known once the task has started.
    ends_at: Option<Duration>,
}

#[test]
fn each_graph_has_its_known_outcome() {
    let mut site = Site::new(DROVER);
    let _daemon = site.serve(&[]);
    let refusing = Port::reserve();
    for (number, line) in include_str!("graphs.jsonl").lines().enumerate() {
        let case: Case = serde_json::from_str(line).unwrap();
        println!("line {}: {}", number + 1, case.rule);
        write_inventory(&site, &case, &refusing);
        let transcript = play(&mut site, &case, number);

        assert_eq!(transcript.status(), Some(&*case.status), "{}", transcript.error());
        assert_eq!(transcript.nodes, case.nodes);
        let mut tasks: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
        for ((uid, id), status) in transcript.tasks.clone() {
            tasks.entry(uid).or_default().insert(id, status);
        }
        assert_eq!(tasks, case.tasks);
        for word in &case.error_mentions {
            assert!(transcript.error().contains(word), "{word} is not in: {}", transcript.error());
        }
    }
}

fn write_inventory(site: &Site, case: &Case, refusing: &Port) {
    site.home.write("inventory.ini", "");
    let uids = case.args["tasks_graph"].as_object().into_iter().flat_map(|graph| graph.keys());
    site.list_local(uids.filter(|&uid| uid != "null" && !case.offline.contains(uid)));
    site.list(case.offline.iter().map(|uid| format!("{uid} ansible_host=127.0.0.1 ansible_port={refusing}")));
}

fn play(site: &mut Site, case: &Case, number: usize) -> Transcript {
    let mut request = envelope("task_deploy", "deploy_resp", case.args.clone());
    let mut held = hold_commands(&mut request, site, number);
    let mut stop_at = case.stop_when_running.as_ref();
    let mut now = Duration::ZERO;
    site.controller.send(&request);
    loop {
        // A task's end is reported together with the starts that it allows, so this sees all that run now.
        let is_running =
            |transcript: &Transcript, (uid, id): &Task| transcript.task(uid, id) == Some("running");
        let transcript = site.controller.await_that(&request, "a start or the end", |transcript| {
            transcript.status().is_some() || held.keys().any(|task| is_running(transcript, task))
        });
        if transcript.status().is_some() {
            return transcript;
        }
        if stop_at.take_if(|task| is_running(&transcript, task)).is_some() {
            site.controller.stop(&request);
            site.await_state(&request, "stopping");
        }

        let running = held.iter_mut().filter(|(task, _)| is_running(&transcript, task));
        let ends =
            running.map(|(task, held)| (*held.ends_at.get_or_insert(now + held.duration), task, &held.mark));
        let (end, task, mark) = ends.min().expect("a task is running");
        now = end;
        site.home.release(mark);
        site.controller.await_that(&request, "a task's end", |transcript| !is_running(transcript, task));
    }
}

fn hold_commands(request: &mut Value, site: &Site, number: usize) -> BTreeMap<Task, Held> {
    let mut held = BTreeMap::new();
    for (uid, tasks) in request["args"]["tasks_graph"].as_object_mut().into_iter().flatten() {
        for task in tasks.as_array_mut().into_iter().flatten() {
            let Some(command) = task["parameters"]["cmd"].as_str().filter(|command| !command.is_empty())
            else {
                continue;
            };
            let (seconds, rest) = match command.strip_prefix("sleep ") {
                Some(rest) => rest.split_once("; ").unwrap_or((rest, "true")),
                None => ("0.01", command),
            };
            let duration = Duration::from_secs_f64(seconds.parse().expect("a number of seconds"));
            let mark = format!("{number}.{}", held.len());
            task["parameters"]["cmd"] = format!("{}; {rest}", site.home.held(&mark)).into();
            let id = task["id"].as_str().expect("a task has an id");
            held.insert((uid.clone(), id.to_owned()), Held { mark, duration, ends_at: None });
        }
    }
    held
}
