//! The API's answers, laid out for people.

mod fleet;
mod jobs;
mod lists;
mod request;
mod status;

use console::style;
use drover_api::{Action, Deployment, Node};
use drover_model::{Hold, Labels, Rehearsal};

pub(super) use self::fleet::{guard, guards, history, hosts, inventory, webhooks, workers};
pub(super) use self::jobs::{jobs, preview};
pub(super) use self::lists::{audit, deployments, nodes, parked, tasks, why};
pub(super) use self::request::{redeployment, request};
pub(super) use self::status::{counts, status};
use crate::text::{self, elapsed, line, moment, state, table};

pub(super) fn hold(hold: &Hold) -> String {
    format!("{} ({})", hold.name, line(&hold.reason))
}

fn actions(actions: &[Action]) -> Option<String> {
    let row = |action: &Action| {
        [
            <&str>::from(action.kind).to_owned(),
            moment(action.at),
            line(&action.actor),
            optional(&action.reason),
        ]
    };
    (!actions.is_empty()).then(|| table(["ACTION", "WHEN", "WHO", "WHY"], actions.iter().map(row)))
}

/// One line, such as `3f2a9c1e paused: paused by on-call`.
pub(super) fn headline(deployment: &Deployment) -> String {
    with_cause(format!("{} {}", deployment.id.short(), state(deployment.state)), &deployment.reason)
}

pub(super) fn with_cause(statement: String, cause: &Option<String>) -> String {
    match cause {
        Some(cause) => format!("{statement}: {}", line(cause)),
        None => statement,
    }
}

fn title(deployment: &Deployment) -> String {
    format!("{}  {}", style(deployment.id.short()).bold(), name(&deployment.name, deployment.rehearsal))
}

fn name(name: &str, rehearsal: Option<Rehearsal>) -> String {
    line(name)
        + match rehearsal {
            None => "",
            Some(Rehearsal::Simulation) => " (simulated)",
            Some(Rehearsal::Check) => " (check)",
            Some(Rehearsal::NoopRun) => " (noop run)",
            Some(Rehearsal::DryRun) => " (dry run)",
        }
}

fn labels(labels: &Labels) -> String {
    line(&Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value}"))).join(" "))
}

/// Leaves out those that are empty.
fn listed(facts: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let given = facts.into_iter().filter(|(_, fact)| !fact.trim().is_empty());
    text::columns(given.map(|(label, fact)| [style(label).dim().to_string(), fact]).collect())
}

fn tasks_done(node: &Node) -> String {
    format!("{}/{}", node.tasks_ended, node.tasks_total)
}

fn activity(node: &Node) -> String {
    match &node.task {
        Some(task) => format!("{} ({})", line(task), elapsed(node.task_started_at, None)),
        None => optional(&node.cause),
    }
}

fn optional(text: &Option<String>) -> String {
    text.as_deref().map(line).unwrap_or_default()
}

fn paragraphs(parts: impl Iterator<Item = String>) -> String {
    Vec::from_iter(parts).join("\n\n")
}
