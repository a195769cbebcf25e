//! Events. States, verdicts and kinds of command are read by their names, which users see and so never change.

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_model::{
    self as now, CommandKind, GroupIx, Hold, HoldKind, NodeIx, TaskIx, Timestamp, playbook, text,
};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::common::{Action, Boot};
use crate::error::{Result, StoreError};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Event {
    Began,
    Admitted,
    NodeReached {
        node: u32,
        boot: Boot,
    },
    NodeOffline {
        node: u32,
        cause: String,
    },
    TaskStarted {
        node: u32,
        task: u32,
    },
    AttemptStarted {
        node: u32,
        on: u32,
        deadline: Option<i64>,
        action: Option<Action>,
        run_as: Option<String>,
    },
    AttemptEnded {
        node: u32,
        outcome: Outcome,
    },
    TaskEnded {
        node: Option<u32>,
        task: u32,
        status: now::TaskStatus,
        cause: Option<String>,
    },
    NodeCharged {
        node: u32,
        cause: Arc<str>,
    },
    NodeEnded {
        node: u32,
        state: now::NodeState,
        cause: Option<Arc<str>>,
    },
    Playbook(PlaybookEvent),
    Commanded(Command),
    Paused {
        reason: String,
    },
    Stopped(StopReason),
    DrainExpired,
    Ended {
        error: Option<String>,
    },
}

#[derive(Deserialize)]
pub(crate) struct Command {
    kind: CommandKind,
    actor: String,
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum StopReason {
    Budget(u32),
    Operator(Command),
}

#[derive(Deserialize)]
pub(crate) struct Outcome {
    verdict: now::Verdict,
    exit_status: Option<i32>,
    cause: Option<String>,
    #[serde(default)]
    may_be_alive: bool,
    boot: Option<Boot>,
    data: Option<Arc<Map<String, Value>>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum PlaybookEvent {
    BatchBegan { batch: usize },
    Decided { node: u32, holds: bool },
    Listed { node: u32, items: Vec<Value> },
    Retried { node: u32, task: u32, delay: Duration, retries_left: u32 },
    ItemFinished { node: u32, task: u32, result: Box<TaskResult> },
    Finished { node: u32, task: u32, result: Box<TaskResult> },
    Halted { reason: String, max_fail_passed: bool },
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct TaskResult {
    status: Status,
    changed: bool,
    label: Option<String>,
    message: Option<String>,
    value: Map<String, Value>,
    variables: Map<String, Value>,
    facts: Map<String, Value>,
    calls: Vec<Call>,
    rest: Duration,
    pause: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Skipped,
    #[default]
    Ok,
    Ignored,
    Rescued,
    Failed,
    Unreachable,
}

#[derive(Deserialize)]
struct Call {
    branch: usize,
    variables: Map<String, Value>,
}

impl TryFrom<Event> for now::Event {
    type Error = StoreError;

    fn try_from(old: Event) -> Result<Self> {
        Ok(match old {
            Event::Began => Self::Began,
            Event::Admitted => Self::Admitted,
            Event::NodeReached { node, boot } => Self::NodeReached { node: NodeIx(node), boot: boot.into() },
            Event::NodeOffline { node, cause } => Self::NodeOffline { node: NodeIx(node), cause },
            Event::TaskStarted { node, task } => Self::TaskStarted { node: NodeIx(node), task: TaskIx(task) },
            Event::AttemptStarted { node, on, deadline, action, run_as } => Self::AttemptStarted {
                node: NodeIx(node),
                on: NodeIx(on),
                deadline: deadline.map(Timestamp),
                action: action.map(convert_action).transpose()?,
                run_as,
                only_looks: false,
                blobs: Vec::new(),
                is_unstamped: true,
            },
            Event::AttemptEnded { node, outcome } => {
                Self::AttemptEnded { node: NodeIx(node), outcome: outcome.into() }
            }
            Event::TaskEnded { node, task, status, cause } => {
                Self::TaskEnded { node: node.map(NodeIx), task: TaskIx(task), status, cause }
            }
            Event::NodeCharged { node, cause } => Self::NodeCharged { node: NodeIx(node), cause },
            Event::NodeEnded { node, state, cause } => Self::NodeEnded { node: NodeIx(node), state, cause },
            Event::Playbook(event) => Self::Playbook(event.into()),
            Event::Commanded(command) => Self::Commanded(command.into()),
            Event::Paused { reason } => {
                let is_canary = reason.starts_with("play \"") && reason.contains("\" pauses after batch ");
                Self::Held {
                    kind: if is_canary { HoldKind::Canary } else { HoldKind::Task },
                    reason,
                    quorum: None,
                }
            }
            Event::Stopped(StopReason::Budget(group)) => {
                Self::Stopped(now::StopReason::Budget(GroupIx(group)))
            }
            Event::Stopped(StopReason::Operator(command)) => {
                Self::Stopped(now::StopReason::Operator(command.into()))
            }
            Event::DrainExpired => Self::DrainExpired,
            Event::Ended { error } => Self::Ended { error },
        })
    }
}

/// `copy` and `script` carried their file in `content_base64`, and `script` had its `arguments` in place of `cmd`.
fn convert_action(Action { task_type, mut parameters }: Action) -> Result<Arc<now::Action>> {
    if matches!(task_type.as_str(), "ansible.copy" | "ansible.script") {
        let mut call: Value = serde_json::from_str(parameters.get()).map_err(StoreError::damaged)?;
        let arguments =
            call["args"].as_object_mut().ok_or_else(|| StoreError::damaged("an action has no arguments"))?;
        if let Some(Value::String(encoded)) = arguments.shift_remove("content_base64") {
            let content = BASE64_STANDARD.decode(encoded).map_err(StoreError::damaged)?;
            arguments.insert("content".to_owned(), text::from_bytes(&content).into());
        }
        if let Some(Value::String(words)) = arguments.shift_remove("arguments") {
            arguments.insert("cmd".to_owned(), format!("script {words}").into());
        }
        parameters = serde_json::value::to_raw_value(&call).map_err(StoreError::damaged)?;
    }
    Ok(Arc::new(now::Action { task_type, parameters }))
}

impl From<Command> for now::Command {
    fn from(Command { kind, actor, reason }: Command) -> Self {
        Self { kind, actor, reason, hold: (kind == CommandKind::Resume).then(|| Hold::ALL.to_owned()) }
    }
}

impl From<Outcome> for now::Outcome {
    fn from(Outcome { verdict, exit_status, cause, may_be_alive, boot, data }: Outcome) -> Self {
        Self { exit_status, cause, may_be_alive, boot: boot.map(Into::into), data, ..Self::new(verdict) }
    }
}

impl From<PlaybookEvent> for playbook::PlaybookEvent {
    fn from(old: PlaybookEvent) -> Self {
        match old {
            PlaybookEvent::BatchBegan { batch } => Self::BatchBegan { batch },
            PlaybookEvent::Decided { node, holds } => Self::Decided { node: NodeIx(node), task: None, holds },
            PlaybookEvent::Listed { node, items } => Self::Listed { node: NodeIx(node), task: None, items },
            PlaybookEvent::Retried { node, task, delay, retries_left } => {
                Self::Retried { node: NodeIx(node), task: TaskIx(task), delay, retries_left }
            }
            PlaybookEvent::ItemFinished { node, task, result } => {
                Self::ItemFinished { node: NodeIx(node), task: TaskIx(task), result: (*result).into() }
            }
            PlaybookEvent::Finished { node, task, result } => {
                Self::Finished { node: NodeIx(node), task: TaskIx(task), result: (*result).into() }
            }
            PlaybookEvent::Halted { reason, max_fail_passed } => Self::Halted { reason, max_fail_passed },
        }
    }
}

impl From<TaskResult> for Arc<playbook::TaskResult> {
    fn from(
        TaskResult { status, changed, label, message, value, variables, facts, calls, rest, pause }: TaskResult,
    ) -> Self {
        let status = match status {
            Status::Skipped => playbook::Status::Skipped,
            Status::Ok => playbook::Status::Ok,
            Status::Ignored => playbook::Status::Ignored,
            Status::Rescued => playbook::Status::Rescued,
            Status::Failed => playbook::Status::Failed,
            Status::Unreachable => playbook::Status::Unreachable,
        };
        let calls = calls
            .into_iter()
            .map(|Call { branch, variables }| playbook::Call {
                branch,
                variables,
                overridden: Vec::new(),
                key: None,
            })
            .collect();
        Self::new(playbook::TaskResult {
            status,
            changed,
            label,
            message,
            value,
            variables,
            facts,
            calls,
            rest,
            pause,
            ..Default::default()
        })
    }
}
