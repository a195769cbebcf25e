//! Generated requests. They are built one node at a time, since the largest would take gigabytes as a JSON tree.

use std::ops::Range;

use drover_testkit::deflate;
use drover_testkit::request::{after, chain, deploy, shell};
use serde_json::{Value, json};

pub(crate) struct Request {
    /// The request without its graph.
    pub(crate) envelope: Value,
    pub(crate) deflated: Vec<u8>,
    pub(crate) nodes: usize,
    pub(crate) tasks: usize,
    pub(crate) edges: usize,
    pub(crate) bytes: usize,
}

impl Request {
    fn new(nodes: usize, tasks_of: impl Fn(usize) -> Vec<Value>, sync_points: Vec<Value>) -> Self {
        let envelope = deploy("GRAPH".into());
        let (mut tasks, mut edges) = (0, 0);
        let lists =
            (0..nodes).map(|node| (node.to_string(), tasks_of(node))).chain([("null".into(), sync_points)]);
        let members: Vec<_> = lists
            .map(|(uid, list)| {
                tasks += list.len();
                edges +=
                    list.iter().filter_map(|task| task["requires"].as_array()).map(Vec::len).sum::<usize>();
                format!("\"{uid}\":{}", Value::Array(list))
            })
            .collect();
        let text = envelope.to_string().replace("\"GRAPH\"", &format!("{{{}}}", members.join(",")));
        Self { envelope, deflated: deflate(text.as_bytes()), nodes, tasks, edges, bytes: text.len() }
    }
}

fn after_all(nodes: Range<usize>, id: &str, task: Value) -> Value {
    nodes.fold(task, |task, node| after(&node.to_string(), id, task))
}

fn step(number: usize) -> String {
    format!("step-{number}")
}

/// Each node runs a chain of 100 tasks, and all meet at a sync point before every tenth.
pub(crate) fn grid(nodes: usize) -> Request {
    let meeting = |number| format!("meeting-{number}");
    let task = |number| match shell(&step(number), "true") {
        task if number > 0 && number % 10 == 0 => after("null", &meeting(number), task),
        task => task,
    };
    let sync_point =
        |number| after_all(0..nodes, &step(number - 1), json!({"id": meeting(number), "type": "stage"}));
    let sync_points = (10..100).step_by(10).map(sync_point).collect();
    Request::new(nodes, |node| chain(&node.to_string(), (0..100).map(task)), sync_points)
}

pub(crate) fn chains(nodes: usize, tasks: usize) -> Request {
    Request::new(
        nodes,
        |node| chain(&node.to_string(), (0..tasks).map(|number| shell(&step(number), "true"))),
        Vec::new(),
    )
}

/// The shape of an OpenStack deployment: three controllers with long chains, and then storage and compute nodes
/// with a mix of types. Three tasks of each compute node wait for every compute node, so edges grow with the square.
pub(crate) fn openstack(nodes: usize) -> Request {
    const CONTROLLERS: Range<usize> = 0..3;
    const STEPS: usize = 53;
    let computes = CONTROLLERS.end + nodes / 10..nodes;
    let name = |number| format!("openstack-component-{number}");
    let stage = |number: usize| format!("stage-{}", number / 13);

    let tasks_of = |node: usize| {
        let is_controller = CONTROLLERS.contains(&node);
        let task = |number| {
            let mut task = openstack_task(node, number);
            task["id"] = name(number).into();
            // A limit holds for all tasks of a name, so it is on those that only controllers have.
            if number > STEPS && task["type"] == "puppet" {
                task["parameters"]["strategy"] = json!({"type": "one_by_one"});
            }
            if number >= 3 {
                task = after(&node.to_string(), &name(number - 3), task);
            }
            match number {
                13 | 26 | 39 | 52 => after("null", &stage(number), task),
                30 | 40 | 50 if computes.contains(&node) => {
                    after_all(computes.clone(), &name(number - 2), task)
                }
                14..=36 if !is_controller => after_all(CONTROLLERS, &name(number), task),
                _ => task,
            }
        };
        chain(&node.to_string(), (0..if is_controller { STEPS + 14 } else { STEPS + 1 }).map(task))
    };
    let sync_point =
        |number| after_all(0..nodes, &name(number - 1), json!({"id": stage(number), "type": "stage"}));
    Request::new(nodes, tasks_of, [13, 26, 39, 52].map(sync_point).into())
}

fn openstack_task(node: usize, number: usize) -> Value {
    let (kind, parameters) = match number {
        0 => ("upload_file", json!({"path": "/etc/node.yaml", "data": node_settings(node)})),
        1 => {
            ("sync", json!({"src": "rsync://master/modules/", "dst": "/etc/puppet/modules", "timeout": 180}))
        }
        2..=5 => (
            "copy_files",
            json!({"files": [{"src": format!("/var/lib/keys/{number}"), "dst": "/etc/keys/a"}]}),
        ),
        6..=8 => ("shell", json!({"cmd": format!("/usr/local/bin/prepare {number}"), "timeout": 180})),
        _ if number.is_multiple_of(3) => return json!({"type": "skipped", "fail_on_error": false}),
        _ => {
            let manifest = format!("/etc/puppet/modules/openstack_tasks/examples/component/part-{number}.pp");
            let modules = "/etc/puppet/modules";
            (
                "puppet",
                json!({"puppet_manifest": manifest, "puppet_modules": modules, "timeout": 3600, "cwd": "/"}),
            )
        }
    };
    json!({"type": kind, "fail_on_error": true, "parameters": parameters})
}

/// About 18 KB that no two nodes share.
fn node_settings(node: usize) -> String {
    (0..500)
        .map(|line| format!("setting_{line}: value-of-node-{}\n", (node * 7919 + line * 104_729) % 999_983))
        .collect()
}
