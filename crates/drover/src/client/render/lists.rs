//! Lists of deployments, nodes, tasks, actions and parked messages, and the chain of tasks that explains a node.

use console::style;
use drover_api::{AuditEntry, Deployment, Node, Parked, Task};
use drover_model::Why;

use super::{activity, name, optional, tasks_done};
use crate::text::{self, elapsed, line, moment, state, table};

pub(crate) fn deployments(deployments: &[Deployment]) -> String {
    let row = |deployment: &Deployment| {
        let progress =
            if deployment.state.is_final() { String::new() } else { format!(" {}%", deployment.progress) };
        [
            deployment.id.short(),
            state(deployment.state)
                + &progress
                + if deployment.set_aside.is_some() { " (set aside)" } else { "" },
            moment(deployment.accepted_at),
            elapsed(deployment.began_at, deployment.ended_at),
            format!("{}/{}", deployment.nodes.ready, deployment.nodes.total()),
            deployment.nodes.error.to_string(),
            deployment.changed_hosts.to_string(),
            name(&deployment.name, deployment.rehearsal)
                + deployment.rollback_of.map_or("", |_| " (rollback)"),
        ]
    };
    table(
        ["ID", "STATE", "ACCEPTED", "TIME", "READY", "FAILED", "CHANGED", "NAME"],
        deployments.iter().map(row),
    )
}

pub(crate) fn nodes(nodes: &[Node]) -> String {
    let row = |node: &Node| [line(&node.uid), state(node.state), tasks_done(node), activity(node)];
    table(["NODE", "STATE", "TASKS", "TASK OR CAUSE"], nodes.iter().map(row))
}

pub(crate) fn tasks(tasks: &[Task]) -> String {
    let row = |task: &Task| {
        let changed =
            if task.outcome.as_ref().is_some_and(|outcome| outcome.changed) { " (changed)" } else { "" };
        // A plugin's steps and a loop's items are no further tries.
        let retries = || task.outcome.iter().chain(&task.items).map(|it| it.retried.len()).max();
        let tries = retries().map_or(task.attempts.len(), |retries| task.attempts.len().min(retries + 1));
        let attempts = if tries == 0 { String::new() } else { tries.to_string() };
        let time = elapsed(task.started_at.filter(|_| !task.attempts.is_empty()), task.ended_at);
        [
            line(task.outcome.as_ref().and_then(|outcome| outcome.name.as_ref()).unwrap_or(&task.name)),
            optional(&task.task_type),
            state(task.state) + changed,
            attempts,
            time,
            optional(&task.cause) + &optional(&task.message),
        ]
    };
    table(["TASK", "TYPE", "STATE", "ATTEMPTS", "TIME", "CAUSE OR MESSAGE"], tasks.iter().map(row))
}

pub(crate) fn why(node: &Node, why: &Why) -> String {
    let mut lines = vec![format!("Node {} ({}): {}", line(&node.uid), state(node.state), line(&why.summary))];
    if why.chain.len() > 1 {
        let steps = why.chain.iter().enumerate().map(|(index, step)| {
            let place = step
                .node
                .as_deref()
                .map_or("(sync point)".to_owned(), |uid| format!("on node {}", line(uid)));
            [
                style(if index == 0 { "" } else { "needs" }).dim().to_string(),
                line(&step.task),
                place,
                state(step.state),
            ]
        });
        lines.push(text::columns(steps.collect()));
    }
    lines.join("\n\n")
}

pub(crate) fn parked(messages: &[Parked]) -> String {
    let row = |it: &Parked| {
        [it.id.to_string(), moment(it.received_at), line(&it.queue), it.bytes.to_string(), line(&it.cause)]
    };
    table(["ID", "RECEIVED", "QUEUE", "BYTES", "CAUSE"], messages.iter().map(row))
}

pub(crate) fn audit(entries: &[AuditEntry]) -> String {
    let row = |AuditEntry { action, deployment, subject, .. }: &AuditEntry| {
        [
            moment(action.at),
            line(&action.actor),
            <&str>::from(action.kind).to_owned(),
            deployment.map(|id| id.short()).unwrap_or_default(),
            optional(subject),
            optional(&action.reason),
        ]
    };
    table(["WHEN", "WHO", "ACTION", "DEPLOYMENT", "SUBJECT", "WHY"], entries.iter().map(row))
}
