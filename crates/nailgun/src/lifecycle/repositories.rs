//! `check_repositories` and `check_repositories_with_setup`: each node fetches some URLs.
//!
//! Nailgun takes any report for a pass unless it lists a node whose status is not 0. So there is only a final one,
//! and a failure always lists a node.

use drover_model::{Attributes, MASTER, NodeState, Plan, Reply};
use serde_json::{Value, json};

use super::ending::{cause, finding, none, outcome};
use super::{Ending, Procedure, nodes, subtask};
use crate::Context;
use crate::graph::Steps;
use crate::json::{Checked, Json};

pub(super) const CHECK_REPOSITORIES: Procedure = Procedure {
    method: "check_repositories",
    plan: |args, context, reply| {
        let urls: Value = args.fields(["urls"])?[0].required(Json::parse)?;
        plan(args, context, reply, |_| json!({"urls": urls}))
    },
    follow: |_, _| None,
    conclude,
};

pub(super) const CHECK_REPOSITORIES_WITH_SETUP: Procedure = Procedure {
    method: "check_repositories_with_setup",
    plan: |args, context, reply| {
        plan(args, context, reply, |node| {
            let stated = ["iface", "vlan", "addr", "gateway", "urls"].map(|key| (key, node[key].clone()));
            stated.into_iter().chain([("with_setup", true.into())]).collect()
        })
    },
    ..CHECK_REPOSITORIES
};

fn plan(
    args: Json<'_>,
    context: &Context<'_>,
    reply: Reply,
    parameters: impl Fn(&Value) -> Value,
) -> Checked<Plan> {
    let [list] = args.fields(["nodes"])?;
    let (steps, listed) = (Steps::new(args, context)?, nodes::read_with_master(list)?);
    subtask::plan(steps, &listed, "fuel.check_repositories", parameters, reply)
}

fn conclude(ending: &Ending<'_>) -> Attributes {
    let entries = ending.members().map(|(uid, node)| {
        let has_passed = node.state == NodeState::Ready;
        let own_status = outcome(node).and_then(|outcome| outcome.exit_status).filter(|&status| status != 0);
        let said = finding(node, "err").and_then(Value::as_str).filter(|said| !said.is_empty());
        json!({
            "uid": uid,
            "status": if has_passed { 0 } else { own_status.unwrap_or(1) },
            "out": finding(node, "out").unwrap_or(&json!({})),
            "err": said.unwrap_or(if has_passed { "" } else { cause(node) }),
        })
    });
    let mut entries = Vec::from_iter(entries);
    if let Some(error) = ending.error.filter(|_| entries.iter().all(|entry| entry["status"] == 0)) {
        entries.push(json!({"uid": MASTER, "status": 1, "out": {}, "err": error}));
    }
    ending.report(json!({"nodes": entries}), none)
}
