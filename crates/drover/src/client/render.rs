//! The API's answers, laid out for people.

use console::style;
use drover_api::{Action, Deployment, Group, Node, NodeCounts, Overview, Parked, Task};
use drover_model::{DeploymentState, Hold, Labels, NodeState, Origin, Rehearsal, Why};

use crate::text::{self, elapsed, line, moment, state, table};

/// In the order in which the bar fills.
const NODE_STATES: [(NodeState, &str); 5] = [
    (NodeState::Ready, "█"),
    (NodeState::Error, "x"),
    (NodeState::Stopped, "-"),
    (NodeState::Running, "▒"),
    (NodeState::Pending, "·"),
];
const BAR_WIDTH: u32 = 30;
const NODES_IN_A_STATUS: usize = 6;

pub(super) fn deployments(deployments: &[Deployment]) -> String {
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
            name(&deployment.name, deployment.rehearsal),
        ]
    };
    table(["ID", "STATE", "ACCEPTED", "TIME", "READY", "FAILED", "NAME"], deployments.iter().map(row))
}

/// The most important comes first, because a short terminal cuts off the end.
pub(super) fn status(overview: &Overview, nodes: &[&Node]) -> String {
    let budgets: Vec<_> =
        overview.groups.iter().filter_map(|group| budget(group, overview.deployment.state)).collect();
    let mut troubled: Vec<_> =
        nodes.iter().copied().filter(|node| node.charged || node.state == NodeState::Error).collect();
    troubled.sort_by_key(|node| (node.state != NodeState::Error, node.failed_at));
    let mut busy: Vec<_> = nodes.iter().copied().filter(|node| node.task.is_some()).collect();
    busy.sort_by_key(|node| node.task_started_at);
    let sections = [
        Some(facts(overview)),
        (!budgets.is_empty()).then(|| table(["FAILURE BUDGET", "NODES", "SPENT", "ALLOWED", ""], budgets)),
        first_few(["FAILED OR BLOCKED", "STATE", "WHEN", "CAUSE"], &troubled, |node| {
            [
                line(&node.uid),
                state(node.state),
                node.failed_at.map(moment).unwrap_or_default(),
                optional(&node.cause),
            ]
        }),
        first_few(["LONGEST RUNNING", "FOR", "TASK"], &busy, |node| {
            [line(&node.uid), elapsed(node.task_started_at, None), optional(&node.task)]
        }),
        actions(&overview.actions),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n")
}

fn facts(Overview { deployment, retries, rollback, .. }: &Overview) -> String {
    let origin = match deployment.origin {
        Origin::Queue => "from the queue",
        Origin::Http => "over HTTP",
        Origin::Run => "by drover run",
    };
    let time = elapsed(deployment.began_at, deployment.ended_at);
    let course = match (deployment.began_at, deployment.ended_at) {
        (None, _) => String::new(),
        (Some(_), None) => format!(", {}% after {time}", deployment.progress),
        (Some(_), Some(_)) => format!(" after {time}"),
    };
    let retries: Vec<_> = retries.iter().map(|id| id.short()).collect();
    let title =
        format!("{}  {}", style(deployment.id.short()).bold(), name(&deployment.name, deployment.rehearsal));
    let facts = [
        ("Deployment", title),
        (
            "Accepted",
            format!("{} {origin}, as {}", moment(deployment.accepted_at), line(&deployment.task_uuid)),
        ),
        ("Retry of", deployment.retry_of.map(|id| id.short()).unwrap_or_default()),
        ("Retried as", retries.join(", ")),
        ("Rollback of", deployment.rollback_of.map(|id| id.short()).unwrap_or_default()),
        ("Rolled back by", rollback.map(|id| id.short()).unwrap_or_default()),
        ("Labels", labels(&deployment.labels)),
        (
            "Overrides",
            String::from_iter(
                deployment
                    .overrides
                    .iter()
                    .map(|guard| format!("{} ", style(format!("guard {}", line(guard))).red().bold())),
            ),
        ),
        (
            "State",
            state(deployment.state) + &course + if deployment.killing { ", killing its tasks" } else { "" },
        ),
        (
            "Play",
            deployment
                .stage
                .as_ref()
                .map(|at| {
                    format!(
                        "{} ({} of {}), batch {} of {}",
                        line(&at.play),
                        at.play_number,
                        at.plays,
                        at.batch,
                        at.batches
                    )
                })
                .unwrap_or_default(),
        ),
        ("Reason", optional(&deployment.reason)),
        ("Holds", Vec::from_iter(deployment.holds.iter().map(|hold| hold.name.as_str())).join(", ")),
        ("Next", advice(deployment)),
        ("Nodes", format!("{}  {}", bar(deployment.nodes), counts(deployment.nodes))),
    ];
    listed(facts)
}

fn advice(deployment: &Deployment) -> String {
    let id = deployment.id.short();
    if deployment.set_aside.is_some() {
        format!("mend the cause and run `drover resume {id}`, or end it with `drover abandon {id}`")
    } else if deployment.unowned && deployment.origin == Origin::Run {
        format!("its process is gone; run `drover run --continue {id}` or `drover abandon {id}`")
    } else if deployment.holds.iter().any(|hold| hold.approval.is_some()) {
        format!("look at `drover show {id}`, then `drover approve {id}` or `drover reject {id}`")
    } else {
        String::new()
    }
}

pub(super) fn hold(hold: &Hold) -> String {
    format!("{} ({})", hold.name, line(&hold.reason))
}

fn budget(group: &Group, state: DeploymentState) -> Option<[String; 5]> {
    let budget = group.budget?;
    let outlook = match budget.checked_sub(group.spent) {
        None => style("exceeded".to_owned()).red().bold(),
        Some(0) if group.spent > 0 && matches!(state, DeploymentState::Running | DeploymentState::Paused) => {
            style("one more failure stops the deployment".to_owned()).yellow()
        }
        Some(_) => style(String::new()),
    };
    Some([
        line(&group.name),
        group.size.to_string(),
        group.spent.to_string(),
        budget.to_string(),
        outlook.to_string(),
    ])
}

fn first_few<const N: usize>(
    headings: [&str; N],
    nodes: &[&Node],
    row: impl Fn(&Node) -> [String; N],
) -> Option<String> {
    let shown = table(headings, nodes.iter().take(NODES_IN_A_STATUS).map(|node| row(node)));
    match nodes.len() {
        0 => None,
        1..=NODES_IN_A_STATUS => Some(shown),
        all => Some(format!("{shown}\n{}", style(format!("and {} more", all - NODES_IN_A_STATUS)).dim())),
    }
}

pub(super) fn actions(actions: &[Action]) -> Option<String> {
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

/// Each state that has a node gets at least one character, so one failure in thousands shows.
fn bar(nodes: NodeCounts) -> String {
    let present = || NODE_STATES.into_iter().filter(|&(state, _)| nodes.of(state) > 0);
    let (mut room, mut rest) = (BAR_WIDTH - present().count() as u32, nodes.total());
    let segment = |(state, glyph): (NodeState, &str)| {
        let width = room * nodes.of(state) / rest;
        (room, rest) = (room - width, rest - nodes.of(state));
        text::tone(state).apply_to(glyph.repeat(1 + width as usize)).to_string()
    };
    present().map(segment).collect()
}

pub(super) fn counts(nodes: NodeCounts) -> String {
    let present = NODE_STATES.into_iter().filter(|&(kind, _)| nodes.of(kind) > 0);
    present
        .map(|(kind, _)| format!("{} {}", nodes.of(kind), <&str>::from(kind)))
        .collect::<Vec<_>>()
        .join(", ")
}

pub(super) fn nodes(nodes: &[Node]) -> String {
    let row = |node: &Node| [line(&node.uid), state(node.state), tasks_done(node), activity(node)];
    table(["NODE", "STATE", "TASKS", "TASK OR CAUSE"], nodes.iter().map(row))
}

pub(super) fn tasks(tasks: &[Task]) -> String {
    let row = |task: &Task| {
        let changed =
            if task.outcome.as_ref().is_some_and(|outcome| outcome.changed) { " (changed)" } else { "" };
        // A plugin's steps and a loop's items are no further tries.
        let retries = || task.outcome.iter().chain(&task.items).map(|it| it.retried.len()).max();
        let tries = retries().map_or(task.attempts.len(), |retries| task.attempts.len().min(retries + 1));
        let attempts = if tries == 0 { String::new() } else { tries.to_string() };
        let time = elapsed(task.started_at.filter(|_| !task.attempts.is_empty()), task.ended_at);
        [
            line(&task.name),
            optional(&task.task_type),
            state(task.state) + changed,
            attempts,
            time,
            optional(&task.cause) + &optional(&task.message),
        ]
    };
    table(["TASK", "TYPE", "STATE", "ATTEMPTS", "TIME", "CAUSE OR MESSAGE"], tasks.iter().map(row))
}

pub(super) fn why(node: &Node, why: &Why) -> String {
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

pub(super) fn parked(messages: &[Parked]) -> String {
    let row = |it: &Parked| {
        [it.id.to_string(), moment(it.received_at), line(&it.queue), it.bytes.to_string(), line(&it.cause)]
    };
    table(["ID", "RECEIVED", "QUEUE", "BYTES", "CAUSE"], messages.iter().map(row))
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

pub(super) fn name(name: &str, rehearsal: Option<Rehearsal>) -> String {
    line(name)
        + match rehearsal {
            None => "",
            Some(Rehearsal::Simulation) => " (simulated)",
            Some(Rehearsal::Check) => " (check)",
            Some(Rehearsal::NoopRun) => " (noop run)",
            Some(Rehearsal::DryRun) => " (dry run)",
        }
}

pub(super) fn labels(labels: &Labels) -> String {
    line(&Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value}"))).join(" "))
}

/// Leaves out those that are empty.
pub(super) fn listed(facts: impl IntoIterator<Item = (&'static str, String)>) -> String {
    let given = facts.into_iter().filter(|(_, fact)| !fact.trim().is_empty());
    text::columns(given.map(|(label, fact)| [style(label).dim().to_string(), fact]).collect())
}

pub(super) fn tasks_done(node: &Node) -> String {
    format!("{}/{}", node.tasks_ended, node.tasks_total)
}

pub(super) fn activity(node: &Node) -> String {
    match &node.task {
        Some(task) => format!("{} ({})", line(task), elapsed(node.task_started_at, None)),
        None => optional(&node.cause),
    }
}

pub(super) fn optional(text: &Option<String>) -> String {
    text.as_deref().map(line).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_failure_in_thousands_shows_in_a_bar_of_constant_width() {
        let drawn = bar(NodeCounts { ready: 5000, error: 1, pending: 5000, ..NodeCounts::default() });
        assert_eq!(console::strip_ansi_codes(&drawn), "██████████████x···············");
        assert_eq!(bar(NodeCounts::default()), "");
    }
}
