//! The entries of a report's `nodes`.

use std::borrow::Cow;

use drover_model::{
    Attributes, Ledger, NodeIx, NodeState, Program, TaskIx, TaskStatus, Timestamp, Transitions,
};
use serde::Serialize;
use serde_json::Value;

use super::text::{bounded, without_nul};
use crate::graph::hook_name;

/// What a task type adds to a summary is left out past this size, so that every entry fits a report.
const MAX_DATA_BYTES: usize = 16 << 10;
const SUMMARY_KEYS: [&str; 5] = ["exit_status", "attempts", "duration", "error", "output"];

#[derive(Serialize)]
pub(super) struct TaskEntry<'a> {
    /// Null for a sync point.
    uid: Option<&'a str>,
    progress: u8,
    deployment_graph_task_name: Cow<'a, str>,
    task_status: &'static str,
    summary: Summary<'a>,
}

#[derive(Default, Serialize)]
struct Summary<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_status: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<u32>,
    /// In seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    duration: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<Cow<'a, str>>,
    #[serde(flatten)]
    data: Option<Attributes>,
}

impl<'a> TaskEntry<'a> {
    pub(super) fn started(ledger: &'a Ledger, node: NodeIx, task: TaskIx) -> Self {
        Self::new(ledger, Some(node), task, "running", Summary::default())
    }

    pub(super) fn ended(
        ledger: &'a Ledger,
        at: Timestamp,
        node: Option<NodeIx>,
        task: TaskIx,
        status: TaskStatus,
        cause: Option<&'a str>,
    ) -> Self {
        let mut summary = Summary { error: cause.map(bounded), ..Summary::default() };
        if let Some(run) = node.and_then(|node| ledger.node(node).task.as_ref())
            && let Some(outcome) = run.outcome()
        {
            summary.exit_status = outcome.exit_status;
            summary.attempts = Some(run.attempts);
            summary.duration = Some(at.since(run.started_at).as_millis() as f64 / 1000.0);
            summary.output = Some(bounded(&outcome.output)).filter(|output| !output.is_empty());
            // A playbook's results are its variables, which may be secret.
            let is_graph = matches!(ledger.plan().program, Program::Graph(_));
            summary.data = outcome.data.as_deref().filter(|_| is_graph).and_then(fit_for_a_summary);
        }
        // Nailgun drops a report with any other word.
        let is_noop = matches!(&ledger.plan().program, Program::Graph(graph) if !graph.failures_block);
        let task_status = match status {
            // Its history has no move from running to skipped, and a noop run is there to show what would fail.
            TaskStatus::Ignored if is_noop => "error",
            TaskStatus::Ready => "ready",
            TaskStatus::Error => "error",
            TaskStatus::Skipped | TaskStatus::Ignored | TaskStatus::Cancelled => "skipped",
        };
        Self::new(ledger, node, task, task_status, summary)
    }

    fn new(
        ledger: &'a Ledger,
        node: Option<NodeIx>,
        task: TaskIx,
        status: &'static str,
        summary: Summary<'a>,
    ) -> Self {
        Self {
            uid: node.map(|node| ledger.plan().node(node).uid.as_str()),
            progress: node.map_or_else(|| ledger.progress(), |node| ledger.node(node).progress()),
            deployment_graph_task_name: bounded(ledger.plan().task_name(task)),
            task_status: status,
            summary,
        }
    }
}

fn fit_for_a_summary(data: &Attributes) -> Option<Attributes> {
    let mut data = without_nul(data);
    data.retain(|key, _| !SUMMARY_KEYS.contains(&key.as_str()));
    serde_json::to_vec(&data).is_ok_and(|json| json.len() <= MAX_DATA_BYTES).then_some(data)
}

/// A node's last entry.
#[derive(Serialize)]
pub(super) struct Transition(Attributes);

impl Transition {
    pub(super) fn new(ledger: &Ledger, node: NodeIx, transitions: &Transitions) -> Self {
        let status = ledger.node(node);
        let mut entry = Attributes::new();
        entry.insert("uid".to_owned(), ledger.plan().node(node).uid.as_str().into());
        entry.insert("progress".to_owned(), status.progress().into());
        entry.extend(without_nul(match status.state {
            NodeState::Ready => &transitions.ready,
            NodeState::Error => &transitions.error,
            NodeState::Pending | NodeState::Running | NodeState::Stopped => &transitions.stopped,
        }));
        let cause = status.cause.as_deref().filter(|_| status.state != NodeState::Ready);
        let cause = cause.or((status.state == NodeState::Error).then_some("failed"));
        entry.extend(cause.map(|cause| ("error_msg".to_owned(), Value::from(bounded(cause)))));
        Self(entry)
    }
}

#[derive(Serialize)]
pub(super) struct HookFailure<'a> {
    uid: &'a str,
    progress: u8,
    status: &'static str,
    error_type: &'static str,
    role: &'static str,
    hook: String,
    error_msg: Cow<'a, str>,
}

impl<'a> HookFailure<'a> {
    pub(super) fn new(ledger: &'a Ledger, node: NodeIx) -> Self {
        let (plan, status) = (ledger.plan(), ledger.node(node));
        // An offline node ran nothing, and so failed the first hook that it had.
        let task = status.task.as_ref().map(|run| run.task).or_else(|| match &plan.program {
            Program::Graph(graph) => {
                graph.tasks.iter().position(|task| task.node == Some(node)).map(TaskIx::new)
            }
            Program::Playbook(_) => None,
        });
        Self {
            uid: &plan.node(node).uid,
            progress: status.progress(),
            status: "error",
            error_type: "execute_tasks",
            role: "hook",
            hook: task.map(|task| hook_name(&plan.task_name(task)).to_owned()).unwrap_or_default(),
            error_msg: bounded(status.cause.as_deref().unwrap_or("failed")),
        }
    }
}
