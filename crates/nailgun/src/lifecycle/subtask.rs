//! The checks that come before `verify_networks`, each one task on each node.

use drover_model::{Group, Plan, Reply};
use serde_json::Value;

use super::nodes::Listed;
use crate::graph::Steps;
use crate::json::Checked;

/// `parameters` come from a node's description. A node that fails does not stop the others.
pub(super) fn plan<'a>(
    mut steps: Steps<'a, '_>,
    listed: &[Listed<'a>],
    task_type: &str,
    parameters: impl Fn(&Value) -> Value,
    reply: Reply,
) -> Checked<Plan> {
    let mut members = Vec::new();
    for node in listed {
        let worker = steps.worker(&node.uid, node.at)?;
        steps.add(worker, task_type, &parameters(&node.description), &[])?;
        members.push(worker.node);
    }
    steps.finish(vec![Group { name: "nodes".to_owned(), budget: None, members }], reply)
}
