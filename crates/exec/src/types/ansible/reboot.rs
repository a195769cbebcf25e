//! `reboot`.

use std::time::Duration;

use drover_model::playbook::ActionSpec;
use drover_model::playbook::ArgumentKind::{Integer, Text};
use drover_model::{Outcome, Verdict};
use drover_transport::attempt::{Execution, OrOutcome, Script, failure, now};
use drover_transport::link::Route;
use drover_transport::sh::quote;
use serde_json::json;

use super::action::{Call, NodeAction, arg, changes, object, with_data};
use crate::types::reboot::rebooting;

const DEFAULT_TIMEOUT: u64 = 600;

pub(super) const REBOOT: NodeAction = NodeAction {
    spec: ActionSpec {
        needs_other_machine: true,
        ..ActionSpec::new(
            "reboot",
            &[
                arg("reboot_timeout", Integer),
                arg("reboot_command", Text),
                arg("test_command", Text),
                arg("pre_reboot_delay", Integer),
                arg("post_reboot_delay", Integer),
                arg("msg", Text),
            ],
        )
    },
    execute: |run, call| Box::pin(execute(run, call)),
    simulate: changes,
};

async fn execute(run: &Execution<'_>, call: &Call) -> OrOutcome<Outcome> {
    let [before, after] =
        ["pre_reboot_delay", "post_reboot_delay"].map(|name| call.number(name).unwrap_or(0));
    let timeout = call.number("reboot_timeout").unwrap_or(DEFAULT_TIMEOUT);
    let limit = |phases: u64| {
        Duration::from_secs(timeout.saturating_mul(phases).saturating_add(before).saturating_add(after))
    };

    let command = call.given("reboot_command").unwrap_or(&run.settings().reboot_command);
    let warning =
        call.given("msg").map_or(String::new(), |msg| format!("printf '%s\\n' {} | wall; ", quote(msg)));
    let script = rebooting(run, &format!("{}{warning}sleep {before}; {command}", call.exports()?))?;
    let script = Script { time_limit: Some(limit(1)), ..call.keeping_secrets(script) };
    let rebooted =
        run.script(script).await.map_err(|outcome| overdue(run, limit(1), outcome, "a new boot"))?.judged();
    if !rebooted.passed() {
        return Ok(rebooted);
    }

    if after > 0 || call.given("test_command").is_some() {
        let test = quote(call.given("test_command").unwrap_or("true"));
        let text = format!("{}sleep {after}; until (eval {test}); do sleep 1; done", call.exports()?);
        let script = Script { time_limit: Some(limit(2)), ..call.keeping_secrets(Script::new(text)) };
        // The reboot has happened, so a stop that cancels its test does not undo the task.
        if let Err(outcome) = run.part("test", (run.attempt.on, Route::of(run.attempt)), script).await
            && outcome.verdict != Verdict::Cancelled
        {
            return Err(Outcome {
                boot: rebooted.boot,
                ..overdue(run, limit(2), outcome, "the test command to pass")
            });
        }
    }
    let elapsed = now().since(run.attempt.started_at).as_secs();
    Ok(with_data(rebooted, object(json!({"changed": true, "rebooted": true, "elapsed": elapsed}))))
}

/// Running out of the action's own time is an ordinary failure, which a playbook can rescue.
fn overdue(run: &Execution<'_>, limit: Duration, outcome: Outcome, awaited: &str) -> Outcome {
    if matches!(outcome.verdict, Verdict::TimedOut | Verdict::Unreachable)
        && now() >= run.attempt.started_at + limit
    {
        let Outcome { verdict, cause, .. } = failure(format!("Timed out waiting for {awaited}"));
        return Outcome { verdict, cause, ..outcome };
    }
    outcome
}
