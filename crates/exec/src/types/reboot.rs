//! `reboot`: passes once the node answers from a new boot.

use drover_model::{Outcome, TaskFault, Work};
use drover_transport::attempt::{Execution, OrOutcome, Script, failure};
use drover_transport::sh::quote;
use serde::{Deserialize, Serialize};

use super::fuel;
use super::kind::{Limits, Request, TaskType};
use super::scripts::script;
use crate::fields::Checked;

pub(super) const REBOOT: TaskType = TaskType { name: "reboot", check, execute: |run| Box::pin(execute(run)) };

const NOT_LOCAL: &str = "a local node cannot be rebooted, because drover itself runs on it";

#[derive(Serialize, Deserialize)]
struct Reboot {}

fn check(task: &Request<'_>) -> Checked<Work> {
    if task.circumstances.node_is_local {
        return Err(TaskFault { field: "type".to_owned(), problem: NOT_LOCAL.to_owned() });
    }
    Ok(task.unless_noop(task.job(&Reboot {}, Limits { timeout: 900, retries: None })?))
}

async fn execute(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let script = || rebooting(run, &run.settings().reboot_command);
    let finished = match fuel::is_reinstalled(run.attempt) {
        true => Box::pin(fuel::boot_another_system(run, script)).await,
        false => run.script(script()?).await,
    };
    Ok(finished?.judged())
}

pub(super) fn rebooting(run: &Execution<'_>, command: &str) -> OrOutcome<Script> {
    rebooting_after(run, "", command)
}

/// `before` is whole lines of script, which may fail it.
pub(super) fn rebooting_after(run: &Execution<'_>, before: &str, command: &str) -> OrOutcome<Script> {
    if run.attempt.plan.node(run.attempt.on).target.is_local() {
        return Err(failure(NOT_LOCAL));
    }
    let text = format!(
        "{before}(eval {}) || {{ status=$?; fail \"the reboot command ended with status $status\" $status; }}",
        quote(command)
    );
    Ok(Script { reboots: true, ..script(&text) })
}
