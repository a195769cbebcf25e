//! `remove_nodes`: takes nodes out of Ceph and Cobbler, and erases them.

use std::collections::HashMap;

use drover_model::{Attributes, NodeState, Plan, Reply, TaskIx};
use serde_json::{Value, json};

use super::nodes::{self, Listed};
use super::{Ending, Procedure, only_the_start};
use crate::Context;
use crate::graph::{Steps, Worker};
use crate::json::{Checked, Json};

pub(super) const REMOVE_NODES: Procedure = Procedure {
    method: "remove_nodes",
    plan: |args, context, reply| plan(args, context, reply, "fuel.cobbler_remove"),
    follow: only_the_start,
    conclude,
};

const ERASED_AT_ONCE: u32 = 10;
const PAUSE_SECONDS: u32 = 10;

/// `in_cobbler` is the type of the task that comes before any erase.
pub(super) fn plan(args: Json<'_>, context: &Context<'_>, reply: Reply, in_cobbler: &str) -> Checked<Plan> {
    let [list, engine, check_ceph] = args.fields(["nodes", "engine", "check_ceph"])?;
    let (listed, mut steps) = (nodes::read(list)?, Steps::new(args, context)?);
    if listed.is_empty() {
        return steps.finish(Vec::new(), reply);
    }
    let (master, mut erased) = (steps.master()?, Vec::new());
    for node in &listed {
        let [mclient_remove] = node.at.fields(["mclient_remove"])?;
        if mclient_remove.flag_or(true)? {
            erased.push((node, steps.expendable(&node.uid, node.at)?));
        }
    }
    let names = Vec::from_iter(listed.iter().map(name));
    let ceph = if check_ceph.flag_or(false)? { leave_ceph(&mut steps, master, &erased)? } else { Vec::new() };
    let engine: Attributes = engine.required(Json::parse)?;
    let cobbler = steps.add(master, in_cobbler, &json!({"engine": engine, "nodes": names}), &ceph)?;

    let pause = if erased.len() > ERASED_AT_ONCE as usize { PAUSE_SECONDS } else { 0 };
    let mut ends = vec![cobbler];
    for &(_, worker) in &erased {
        let erase = steps.add(worker, "fuel.erase_disks", &json!({"pause": pause}), &[cobbler])?;
        steps.limit(erase, ERASED_AT_ONCE);
        ends.push(erase);
    }
    let all_erased = steps.gate("erased", &ends)?;
    let logs = steps.add(master, "fuel.reopen_logs", &json!({}), &[all_erased])?;
    steps.excuse(logs);
    steps.finish(nodes::independent(erased.iter().map(|(_, worker)| worker.node).collect()), reply)
}

fn name(node: &Listed<'_>) -> Value {
    json!({"slave_name": node.description["slave_name"]})
}

/// Master waits for every node here, so one that is offline or holds data stops the removal before anything changes.
fn leave_ceph<'a>(
    steps: &mut Steps<'a, '_>,
    master: Worker<'a>,
    leaving: &[(&Listed<'a>, Worker<'a>)],
) -> Checked<Vec<TaskIx>> {
    let monitors = || leaving.iter().filter(|(node, _)| node.has_role("controller"));
    let departing = Value::from_iter(monitors().map(|(node, _)| name(node)));
    let departure =
        |node: &Listed<'_>| json!({"slave_name": node.description["slave_name"], "nodes": departing});
    let mut checks = Vec::new();
    for &(node, worker) in leaving {
        checks.push(match node.has_role("ceph-osd") {
            true => steps.add(worker, "fuel.ceph_check_osds", &departure(node), &[])?,
            false => steps.add_named(worker, "answers", ("skipped", &Value::Null), &[])?,
        });
    }
    let mut last = steps.add_named(master, "ceph_checked", ("skipped", &Value::Null), &checks)?;
    for &(node, worker) in monitors() {
        last = steps.add(worker, "fuel.ceph_remove_monitor", &departure(node), &[last])?;
    }
    Ok(vec![last])
}

/// Nailgun deletes the nodes of two of these lists, and unless a node is in the third, it stays marked for deletion.
pub(super) fn conclude(ending: &Ending<'_>) -> Attributes {
    let members: HashMap<_, _> = ending.members().collect();
    let is_out_of_cobbler = ending.error.is_none();
    let (mut removed, mut inaccessible, mut failed) = (Vec::new(), Vec::new(), Vec::new());
    for uid in &ending.reply.uids {
        let list = match members.get(uid.as_str()) {
            Some(node) if node.state == NodeState::Ready => &mut removed,
            None if is_out_of_cobbler => &mut removed,
            Some(node) if is_out_of_cobbler && ending.reply.excuses(node) => &mut inaccessible,
            _ => &mut failed,
        };
        list.push(json!({"uid": uid}));
    }
    let lists = json!({"nodes": removed, "inaccessible_nodes": inaccessible, "error_nodes": failed});
    ending.report(lists, |node| is_out_of_cobbler && ending.reply.excuses(node))
}
