//! Writes the operating system to a node's disks, by Fuel's own agent.

use drover_model::{Job, MASTER, Outcome, Work};
use drover_transport::attempt::{Execution, OrOutcome};

use super::node::{identification, refuse_local};
use crate::fields::Checked;
use crate::types::kind::{Limits, Request, TaskType};
use crate::types::scripts::script;

pub(super) const PROVISION: TaskType =
    TaskType { name: "fuel.provision", check, execute: |run| Box::pin(execute(run)) };

/// A node that has just booted the bootstrap learns its uid when Nailgun's agent first runs.
const AGENT_SECONDS: u32 = 300;

fn check(task: &Request<'_>) -> Checked<Work> {
    refuse_local(task)?;
    let job = task.job(&(), Limits { timeout: 5400, retries: None })?;
    Ok(Work::Run(Job { touches: vec![MASTER.to_owned()], ..job }))
}

async fn execute(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let text = identification(run, AGENT_SECONDS).await?
        + "need flock; need provision; cd / && flock -n /var/lock/provision.lock provision";
    Ok(run.script(script(&text)).await?.judged())
}
