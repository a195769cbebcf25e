//! One command of an action plugin. It passes whatever its status is, since that is for the plugin to judge.

use drover_model::Outcome;
use drover_model::Verdict;
use drover_model::playbook::{ActionSpec, STEP_ACTION};
use serde_json::json;

use super::action::{Call, NodeAction, changes, object, whole, with_data};
use crate::attempt::{Execution, Step};
use crate::sh::quote_in_one_line;

pub(super) const STEP: NodeAction = NodeAction {
    spec: ActionSpec::new(STEP_ACTION, &[]),
    execute: |run, call| Box::pin(execute(run, call)),
    simulate: changes,
};

async fn execute(run: &Execution<'_>, call: &Call) -> Step<Outcome> {
    let script =
        call.with_code(&format!("eval {}", quote_in_one_line(call.text("cmd").unwrap_or_default())))?;
    let finished = whole(run, run.script(script).await?)?;
    let reply = object(json!({"rc": finished.status, "stdout": finished.stdout, "stderr": finished.stderr}));
    Ok(with_data(Outcome { verdict: Verdict::Passed, cause: None, ..finished.judged() }, reply))
}
