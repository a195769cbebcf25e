//! Site types: a command from the settings, which gets the task as JSON on its input.

use drover_model::{Job, Outcome, Work};
use drover_transport::attempt::{Execution, Input, OrOutcome, Script};
use drover_transport::settings::SiteType;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::kind::{Limits, Request};
use super::scripts::command;
use crate::fields::Checked;

/// The command is stored with the plan, so that a daemon with other settings can take the deployment over.
#[derive(Serialize, Deserialize)]
struct Site {
    command: String,
    parameters: Map<String, Value>,
}

pub(crate) fn check(task: &Request<'_>, site_type: &SiteType) -> Checked<Work> {
    let mut parameters = task.fields.values().clone();
    if task.circumstances.debug {
        parameters.insert("debug".to_owned(), true.into());
    }
    let site = Site { command: site_type.command.clone(), parameters };
    let job = task.job(&site, Limits { timeout: 300, retries: Some((0, 2)) })?;
    Ok(task.unless_noop(Job { place: site_type.runs_on, ..job }))
}

pub(super) async fn execute(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let Site { command: cmd, parameters } = run.parameters()?;
    let attempt = run.attempt;
    let task = json!({
        "id": attempt.plan.task_name(attempt.task),
        "type": attempt.action.task_type,
        "node_id": attempt.plan.node(attempt.node).uid,
        "parameters": parameters,
    });
    let script = command(&cmd, "/");
    let text = format!("exec <\"$drover_input.0\"; {}", script.text);
    let inputs = vec![Input::Bytes(format!("{task}\n").into())];
    Ok(run.script(Script { text, inputs, ..script }).await?.judged())
}
