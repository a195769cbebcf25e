//! `check_dhcp`: each node looks for DHCP servers. Nailgun judges which of them should not be there.

use drover_model::{Attributes, NodeState, Plan, Reply};
use serde_json::{Value, json};

use super::ending::{cause, finding, none};
use super::{Ending, Procedure, nodes, only_the_start, subtask};
use crate::Context;
use crate::graph::Steps;
use crate::json::{Checked, Json};

pub(super) const CHECK_DHCP: Procedure =
    Procedure { method: "check_dhcp", plan, follow: only_the_start, conclude };

fn plan(args: Json<'_>, context: &Context<'_>, reply: Reply) -> Checked<Plan> {
    let [list] = args.fields(["nodes"])?;
    let parameters = |node: &Value| json!({"networks": node["networks"]});
    subtask::plan(Steps::new(args, context)?, &nodes::read(list)?, "fuel.check_dhcp", parameters, reply)
}

fn conclude(ending: &Ending<'_>) -> Attributes {
    let entries = ending.members().filter_map(|(uid, node)| match node.state {
        NodeState::Ready => Some(
            json!({"uid": uid, "status": "ready", "data": finding(node, "offers").unwrap_or(&json!([]))}),
        ),
        NodeState::Error => {
            Some(json!({"uid": uid, "status": "error", "data": [], "error_msg": cause(node)}))
        }
        NodeState::Pending | NodeState::Running | NodeState::Stopped => None,
    });
    ending.report(json!({"nodes": Value::from_iter(entries)}), none)
}
