//! One deployment at a glance.

use console::style;
use drover_api::{Deployment, Group, Node, NodeCounts, Overview};
use drover_model::{DeploymentState, NodeState, Origin};

use super::{actions, labels, listed, optional, paragraphs, title};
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

/// The most important comes first, because a short terminal cuts off the end.
pub(crate) fn status(overview: &Overview, nodes: &[&Node]) -> String {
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
    paragraphs(sections.into_iter().flatten())
}

fn facts(Overview { deployment, retries, rollbacks, .. }: &Overview) -> String {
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
    let rollbacks =
        Vec::from_iter(rollbacks.iter().map(|it| format!("{} ({})", it.id.short(), state(it.state))));
    let facts = [
        ("Deployment", title(deployment)),
        (
            "Accepted",
            format!("{} {origin}, as {}", moment(deployment.accepted_at), line(&deployment.task_uuid)),
        ),
        ("Retry of", deployment.retry_of.map(|id| id.short()).unwrap_or_default()),
        ("Retried as", retries.join(", ")),
        ("Rollback of", deployment.rollback_of.map(|id| id.short()).unwrap_or_default()),
        ("Rollback", rollbacks.join(", ")),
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
        (
            "Changed",
            if deployment.changed_hosts == 0 {
                String::new()
            } else {
                text::count(deployment.changed_hosts as usize, "host")
            },
        ),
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

pub(crate) fn counts(nodes: NodeCounts) -> String {
    let present = NODE_STATES.into_iter().filter(|&(kind, _)| nodes.of(kind) > 0);
    present
        .map(|(kind, _)| format!("{} {}", nodes.of(kind), <&str>::from(kind)))
        .collect::<Vec<_>>()
        .join(", ")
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
