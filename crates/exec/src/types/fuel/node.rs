//! Makes sure that a step which can destroy a machine reaches the node that was named, and no other.

use drover_model::{MASTER, NodeIx, TaskFault};
use drover_transport::attempt::{Execution, OrOutcome, Script, failure};
use drover_transport::link::Route;
use drover_transport::sh::{compact, quote_all};

use crate::fields::Checked;
use crate::types::Request;
use crate::types::scripts::script;

pub(super) fn refuse_local(task: &Request<'_>) -> Checked<()> {
    let problem = "it is not for a local node, because drover itself runs on that".to_owned();
    if task.circumstances.node_is_local {
        Err(TaskFault { field: "type".to_owned(), problem })
    } else {
        Ok(())
    }
}

pub(super) fn master(run: &Execution<'_>) -> OrOutcome<(NodeIx, Route)> {
    let plan = &run.attempt.plan;
    let master = plan.find_node(MASTER).ok_or_else(|| failure("the plan does not list master"))?;
    Ok((master, Route::to(plan.node(master))))
}

/// What a script begins with that must run only on the attempt's own node. The machine has `patience` seconds to
/// learn from Nailgun who it is.
pub(super) async fn identification(run: &Execution<'_>, patience: u32) -> OrOutcome<String> {
    // Without an answer the script refuses to go on, while one that has begun can still be followed.
    let link = run.pool.lend_second(&master(run)?.1).await;
    let masters_boot = link.map(|link| link.boot.boot_id.clone()).unwrap_or_default();
    let uid = &run.attempt.plan.node(run.attempt.node).uid;
    let arguments = quote_all([uid, &masters_boot, &patience.to_string()]);
    Ok(format!("{}identify {arguments}\n", compact(include_str!("node.sh"))))
}

/// A script that calls a function of `source`.
pub(super) fn calling(source: &str, call: &[&str]) -> Script {
    script(&(compact(source) + &quote_all(call)))
}
