//! `shell` and `master_shell`: a command under bash.

use drover_model::{Job, Outcome, Place, Work};
use drover_transport::attempt::{Execution, OrOutcome};
use serde::{Deserialize, Serialize};

use super::kind::{Limits, Request, TaskType};
use super::scripts::command;
use crate::fields::Checked;

pub(super) const SHELL: TaskType =
    TaskType { name: "shell", check: |task| check(task, Place::Node), execute: |run| Box::pin(execute(run)) };
pub(super) const MASTER_SHELL: TaskType = TaskType {
    name: "master_shell",
    check: |task| check(task, Place::Master),
    execute: |run| Box::pin(execute(run)),
};

#[derive(Serialize, Deserialize)]
struct Shell {
    cmd: String,
    cwd: String,
}

fn check(task: &Request<'_>, place: Place) -> Checked<Work> {
    let shell = Shell { cmd: task.fields.required("cmd")?, cwd: task.fields.text_or("cwd", "/")? };
    let retries = if task.is_hook() { (10, 1) } else { (2, 2) };
    let job = task.job(&shell, Limits { timeout: 300, retries: Some(retries) })?;
    Ok(if task.circumstances.noop { Work::Pretend } else { Work::Run(Job { place, ..job }) })
}

async fn execute(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let Shell { cmd, cwd } = run.parameters()?;
    Ok(run.script(command(&cmd, &cwd)).await?.judged())
}
