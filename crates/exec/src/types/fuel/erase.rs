//! Erasing: the step that does it, and the task type `erase_node`, which in spite of its name does not.

use std::time::Duration;

use drover_model::{Job, MASTER, Outcome, Work};
use drover_transport::attempt::{Execution, Finished, OrOutcome};
use drover_transport::link::host_key;
use drover_transport::sh::{compact, quote};
use serde::{Deserialize, Serialize};

use super::new_system::has_met_a_new_key;
use super::node::{calling, identification, refuse_local};
use crate::fields::Checked;
use crate::types::kind::{Limits, Request, TaskType};
use crate::types::scripts::script;

const SOURCE: &str = include_str!("erase.sh");

pub(super) const ERASE_NODE: TaskType = TaskType {
    name: "fuel.erase_node",
    check: |task| {
        refuse_local(task)?;
        Ok(task.unless_noop(task.job(&(), Limits { timeout: 300, retries: None })?))
    },
    execute: |run| {
        Box::pin(async { Ok(run.script(calling(SOURCE, &["hide_from_discovery"])).await?.judged()) })
    },
};

pub(super) const ERASE_DISKS: TaskType =
    TaskType { name: "fuel.erase_disks", check, execute: |run| Box::pin(execute(run)) };

#[derive(Serialize, Deserialize)]
struct Erase {
    reset_command: String,
    /// How long it keeps its turn afterwards, so that nodes do not all boot from the network at once.
    pause: Duration,
}

fn check(task: &Request<'_>) -> Checked<Work> {
    refuse_local(task)?;
    let pause = task.fields.seconds("pause")?.unwrap_or_default();
    let erase = Erase { reset_command: task.fuel.reset_command.clone(), pause };
    let job = task.job(&erase, Limits { timeout: 120, retries: None })?;
    Ok(Work::Run(Job { touches: vec![MASTER.to_owned()], ..job }))
}

async fn execute(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let Erase { reset_command, pause } = run.parameters()?;
    let text = format!("{}{}erase {}", identification(run, 0).await?, compact(SOURCE), quote(&reset_command));
    let mut outcome = run.script(script(&text)).await.map_or_else(|outcome| outcome, Finished::judged);
    if outcome.passed() || has_met_a_new_key(&outcome) {
        // The disks are erased either way, and a failure here would invite a second erase.
        if let Err(cause) = host_key::forget(&run.attempt.target()).await {
            tracing::warn!(node = run.attempt.plan.node(run.attempt.node).uid, cause, "a node was erased");
            outcome.output += &cause;
        }
        run.kill.run_until_cancelled(tokio::time::sleep(pause)).await;
    }
    Ok(outcome)
}
