//! A reboot into another operating system, whose host key nobody knows yet.

use std::sync::OnceLock;
use std::time::Duration;

use drover_model::{Attempt, Outcome, Program, Verdict, Work};
use drover_transport::Approach;
use drover_transport::attempt::{Execution, Finished, OrOutcome, Script, now};
use drover_transport::link::host_key;

/// A system that boots for the first time may answer before it has its authorized keys.
const LOGIN_PAUSE: Duration = Duration::from_secs(5);

pub(super) fn has_task(attempt: &Attempt, task_types: &[&str]) -> bool {
    let Program::Graph(graph) = &attempt.plan.program else { return false };
    let mut own = graph.tasks.iter().filter(|task| task.node == Some(attempt.node));
    own.any(|task| match &graph.works[task.work as usize] {
        Work::Run(job) => task_types.contains(&job.action.task_type.as_str()),
        Work::Nothing | Work::Pretend => false,
    })
}

/// Whether the node turned drover away after the script had been sent to it.
fn is_shut_out(outcome: &Outcome) -> bool {
    outcome.verdict == Verdict::Unreachable && outcome.may_be_alive
}

pub(super) fn has_met_a_new_key(outcome: &Outcome) -> bool {
    is_shut_out(outcome) && outcome.explanation().contains(host_key::REFUSAL)
}

/// Runs a script that reboots. One change of the node's key is trusted, between its start and the next login.
pub(in crate::types) async fn boot_another_system(
    run: &Execution<'_>,
    script: impl Fn() -> OrOutcome<Script>,
) -> OrOutcome<Finished> {
    let (mut result, mut has_forgotten) = (run.script(script()?).await, false);
    let has_time =
        || !run.kill.is_cancelled() && run.attempt.deadline.is_some_and(|deadline| now() < deadline);
    while let Err(outcome) = &result
        && is_shut_out(outcome)
        && has_time()
    {
        let (target, is_new_key) = (run.attempt.target(), has_met_a_new_key(outcome));
        if is_new_key && !std::mem::replace(&mut has_forgotten, true) {
            let unforgotten = |cause| Outcome { cause: Some(cause), ..outcome.clone() };
            host_key::forget(&target).await.map_err(unforgotten)?;
        } else {
            run.kill.run_until_cancelled(tokio::time::sleep(LOGIN_PAUSE)).await;
        }
        if is_new_key {
            host_key::learn(&target, run.settings()).await;
        }
        // Only a resumed start takes another boot for the end of its reboot, and not for a reason to start again.
        let again = Execution { approach: Approach::Resume, ahead: OnceLock::new(), ..*run };
        result = again.script(script()?).await;
        if let Some(&node) = again.ahead.get() {
            run.ahead.get_or_init(|| node);
        }
    }
    result
}
