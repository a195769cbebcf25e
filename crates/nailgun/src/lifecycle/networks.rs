//! `verify_networks`: all nodes listen, each sends a frame on each VLAN, and all tell what they heard.

use drover_model::{Attributes, Event, Ledger, Plan, Reply, TaskIx};
use serde_json::{Value, json};

use super::ending::{finding, none};
use super::{Ending, News, Procedure, nodes, only_the_start};
use crate::Context;
use crate::graph::Steps;
use crate::json::{Checked, Json};

pub(super) const VERIFY_NETWORKS: Procedure = Procedure { method: "verify_networks", plan, follow, conclude };

/// Each step's type, how many nodes take it at once, and the sync point after it.
const ROUNDS: [(&str, u32, &str); 3] =
    [("fuel.listen", 0, LISTENING), ("fuel.send", 10, SENT), ("fuel.collect", 0, "collected")];
const LISTENING: &str = "listening";
const SENT: &str = "sent";

fn plan(args: Json<'_>, context: &Context<'_>, mut reply: Reply) -> Checked<Plan> {
    let [list] = args.fields(["nodes"])?;
    let (listed, mut steps) = (nodes::read(list)?, Steps::new(args, context)?);
    // The notes are the answer where no frame is sent: that each node hears what it should.
    if context.simulated || listed.len() == 1 {
        reply.notes =
            listed.iter().map(|node| (node.uid.as_str(), node.description["networks"].clone())).collect();
    }
    match &listed[..] {
        [] => return Err(list.fault("there is no node to verify")),
        [only] if only.description["networks"].is_array() => return steps.finish(Vec::new(), reply),
        _ => {}
    }
    let workers = listed.iter().map(|node| steps.worker(&node.uid, node.at)).collect::<Checked<Vec<_>>>()?;
    let mut gate: Option<TaskIx> = None;
    for (task_type, at_once, gate_name) in ROUNDS {
        let mut round = Vec::new();
        for (node, &worker) in listed.iter().zip(&workers) {
            let task = steps.add(
                worker,
                task_type,
                &json!({"networks": node.description["networks"]}),
                gate.as_slice(),
            )?;
            steps.limit(task, at_once);
            round.push(task);
        }
        gate = Some(steps.gate(gate_name, &round)?);
    }
    steps.finish(nodes::independent(workers.iter().map(|worker| worker.node).collect()), reply)
}

fn follow(ledger: &Ledger, event: &Event) -> Option<News> {
    let &Event::TaskEnded { node: None, task, .. } = event else { return only_the_start(ledger, event) };
    match &*ledger.plan().task_name(task) {
        LISTENING => Some(News::Running(30)),
        SENT => Some(News::Running(60)),
        _ => None,
    }
}

/// Nailgun takes a list of nodes for the whole result, so a check that failed has none.
fn conclude(ending: &Ending<'_>) -> Attributes {
    if !ending.has_passed() {
        return ending.report(json!({}), none);
    }
    let heard: Vec<(&str, Option<&Value>)> = match ending.reply.notes.as_object() {
        Some(echo) => echo.iter().map(|(uid, networks)| (uid.as_str(), Some(networks))).collect(),
        None => ending.members().map(|(uid, node)| (uid, finding(node, "networks"))).collect(),
    };
    let entries = heard.into_iter().map(|(uid, networks)| json!({"uid": uid, "networks": networks}));
    ending.report(json!({"nodes": Value::from_iter(entries)}), none)
}
