//! Explains a node's state to an operator.

use drover_model::{Ledger, NodeIx, NodeState, TaskRun, Why};

use crate::scheduler::Scheduler;

/// Only the store can say more.
pub const WAITS_FOR_ROOM: &str = "waiting for its guards to let it go down";

/// Gives the reasons that any deployment can have, and leaves the rest to the scheduler.
pub(crate) fn explain(ledger: &Ledger, scheduler: &dyn Scheduler, node: NodeIx) -> Why {
    let status = ledger.node(node);
    let on = status.running_attempt().map_or(node, |attempt| attempt.on);
    let awaited_worker = ledger.awaited_zone(on).map(|zone| format!("waiting for a worker in zone {zone}"));
    if let Some(run) = status.running_task() {
        return Vec::from_iter([running(ledger, run)].into_iter().chain(awaited_worker)).join("; ").into();
    }
    let mut why = match (status.state, &status.cause, ledger.reason()) {
        (NodeState::Ready, Some(early_end), _) => early_end.to_string().into(),
        (NodeState::Ready, ..) => "it has finished all its tasks".to_owned().into(),
        (NodeState::Error | NodeState::Stopped, Some(cause), _) => {
            scheduler.root_cause(ledger, node).unwrap_or_else(|| cause.to_string().into())
        }
        (NodeState::Stopped, None, Some(halt)) => format!("cut short: {halt}").into(),
        (_, _, Some(halt)) if !ledger.may_advance() => format!("no task may start: {halt}").into(),
        _ if !ledger.is_admitted() => "the deployment has not begun".to_owned().into(),
        _ if ledger.lacks_nodes() => WAITS_FOR_ROOM.to_owned().into(),
        (NodeState::Pending, _, Some(halt)) if !ledger.may_begin_hosts() => {
            format!("no host may begin: {halt}").into()
        }
        _ => awaited_worker.map_or_else(|| scheduler.wait(ledger, node), Why::from),
    };
    if !status.owed_handlers.is_empty() {
        let handlers = status.owed_handlers.join(", ");
        why.summary +=
            &format!("; these handlers were notified and have not run, and a retry runs them: {handlers}");
    }
    why
}

fn running(ledger: &Ledger, run: &TaskRun) -> String {
    let task = ledger.plan().task_name(run.task);
    match run.outcome() {
        Some(outcome) if !outcome.passed() => {
            format!("about to try task \"{task}\" again, after: {}", outcome.explanation())
        }
        _ if run.attempts > 0 => format!("running task \"{task}\", attempt {}", run.attempts + 1),
        _ => format!("running task \"{task}\""),
    }
}
