//! What a run prints at its end: the nodes, the failures, and the result.

use console::style;
use drover_model::{Ledger, Node, NodeIx, NodeState, Program};
use drover_store::{Store, StoreError};
use serde_json::{Value, json};

use crate::{narrator, text};

/// Past this many nodes, the ready ones are only counted.
const MAX_NODES_LISTED_IN_FULL: usize = 100;

pub(super) async fn render(ledger: &Ledger, store: &Store, has_recap: bool) -> Result<String, StoreError> {
    let mut paragraphs = Vec::new();
    let members: Vec<_> = ledger.plan().members().map(|(node, _)| node).collect();
    if ledger.plan().terms.is_ad_hoc {
        let mut story = drover_query::Story::default();
        story.catch_up(store, ledger.id()).await?;
        let output = async |_: &str, number| {
            store.output(drover_model::AttemptId { deployment: ledger.id(), number }).await
        };
        return Ok(format!(
            "{}\n\n{}",
            narrator::grouped(&story.entries, output).await?,
            result(ledger, &members)
        ));
    } else if !has_recap {
        return Ok(result(ledger, &members));
    } else if let Program::Playbook(_) = ledger.plan().program {
        let recap = narrator::recap(&drover_query::recap(ledger.plan(), ledger.recap()));
        return Ok(format!("{recap}\n\n{}", result(ledger, &members)));
    }
    let is_listed = |&&node: &&NodeIx| {
        members.len() <= MAX_NODES_LISTED_IN_FULL || ledger.node(node).state != NodeState::Ready
    };
    let rows: Vec<_> = members.iter().filter(is_listed).map(|&node| row(ledger, node)).collect();
    if ledger.has_begun() && !rows.is_empty() {
        paragraphs.push(text::table(["NODE", "STATE", "TASKS", "CAUSE"], rows));
    }
    for &node in members.iter().filter(|&&node| ledger.node(node).state == NodeState::Error) {
        paragraphs.extend(failure(ledger, store, node).await?);
    }
    paragraphs.push(result(ledger, &members));
    Ok(format!("\n{}", paragraphs.join("\n\n")))
}

/// The last line of `--json`.
pub(super) fn for_programs(ledger: &Ledger) -> Value {
    let node = |(ix, node): (NodeIx, &Node)| {
        let status = ledger.node(ix);
        json!({"uid": node.uid, "state": status.state, "cause": status.cause, "recap": ledger.recap().counts(ix)})
    };
    json!({
        "kind": "end", "id": ledger.id(), "state": ledger.state(), "reason": ledger.reason(),
        "nodes": Value::from_iter(ledger.plan().members().map(node)),
    })
}

fn row(ledger: &Ledger, node: NodeIx) -> [String; 4] {
    let status = ledger.node(node);
    [
        text::line(&ledger.plan().node(node).uid),
        text::state(status.state),
        format!("{}/{}", status.tasks_ended, status.tasks_expected()),
        text::line(status.cause.as_deref().unwrap_or_default()),
    ]
}

/// The task in which a node failed, and the end of its output. An offline node has neither.
async fn failure(ledger: &Ledger, store: &Store, node: NodeIx) -> Result<Option<String>, StoreError> {
    let Some(attempt) = ledger.attempt(node) else {
        return Ok(None);
    };
    let (plan, output) = (ledger.plan(), store.output(attempt.id).await?);
    let heading = text::line(&format!("{} failed in {}", plan.node(node).uid, plan.task_name(attempt.task)));
    let output = text::lines(text::end_of_output(&output));
    let output = if output.is_empty() { "(no output)" } else { &output };
    Ok(Some(format!("{}\n  {}", style(heading).bold(), output.replace('\n', "\n  "))))
}

fn result(ledger: &Ledger, members: &[NodeIx]) -> String {
    let (id, reason) = (ledger.id().short(), text::lines(&ledger.reason().unwrap_or_default()));
    if !ledger.has_begun() {
        return format!("deployment {id} touched no node: {reason}");
    }
    let counts = tally(members.iter().map(|&node| ledger.node(node).state));
    format!("deployment {id} is {}: {counts}\n{reason}", text::state(ledger.state())).trim_end().to_owned()
}

/// Such as `3 ready, 1 error`.
pub(super) fn tally(states: impl Iterator<Item = NodeState> + Clone) -> String {
    use NodeState::{Error, Pending, Ready, Running, Stopped};
    let counts = [Pending, Running, Ready, Error, Stopped]
        .map(|state| (state, states.clone().filter(|&it| it == state).count()));
    let counts = counts
        .iter()
        .filter(|(_, count)| *count > 0)
        .map(|(state, count)| format!("{count} {}", <&str>::from(state)));
    Some(counts.collect::<Vec<_>>().join(", "))
        .filter(|counts| !counts.is_empty())
        .unwrap_or_else(|| "no nodes".to_owned())
}
