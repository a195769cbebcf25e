//! A node's tasks, and what their attempts print.

use std::time::Duration;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use drover_api::{Attempt, Caller, Entry, Output, Task};
use drover_engine::Engine;
use drover_model::playbook::{Status, prints_a_result};
use drover_model::{
    DeploymentId, MASKED, Plan, Program, TaskIx, TaskState, TaskStatus, Verdict, Work, is_secret_name,
};
use drover_query::{Ending, NodeRow};
use serde::Deserialize;
use serde_json::Value;
use utoipa::IntoParams;

use super::Api;
use super::access::require_operator;
use super::error::{Answer, ApiError};
use super::subjects::{DeploymentPath, Member, NodePath};

const PEEK_DEADLINE: Duration = Duration::from_secs(15);

#[derive(Deserialize, IntoParams)]
pub(super) struct TaskQuery {
    /// Include the tasks' parameters, which only an operator may. Passwords and tokens among them are masked.
    #[serde(default)]
    parameters: bool,
}

/// List a node's tasks, with their attempts
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/nodes/{uid}/tasks", tag = "nodes",
    params(DeploymentPath, NodePath, TaskQuery),
    responses((status = OK, description = "Those that ended, the running one, and those to come", body = Vec<Task>)),
)]
pub(super) async fn list_tasks(
    State(api): State<Api>,
    Extension(caller): Extension<Caller>,
    Member(id, row): Member,
    Query(TaskQuery { parameters }): Query<TaskQuery>,
) -> Answer<Vec<Task>> {
    if parameters {
        require_operator(&caller, "reading parameters")?;
    }
    let node = row.clone();
    let present = api.replicas.ask(id, move |replica| {
        let plan = replica.engine.ledger().plan().clone();
        (Some(plan), replica.position, unfinished(&replica.engine, &node, parameters))
    });
    let (plan, position, mut unfinished) = match api.trusts_journal(id).await? {
        true => present.await?,
        false => (
            None,
            row.position.cast_unsigned(),
            Vec::from_iter(row.node.task.clone().map(|name| named(name, TaskState::Running))),
        ),
    };
    let (mut tasks, mut attempts) = (Vec::new(), Vec::new());
    for Ending { task, name, at, attempt, task_status, cause } in
        api.reader.endings(id, &row, position).await?
    {
        attempts.extend(attempt);
        if let Some(status) = task_status {
            let (cause, message) = if status == TaskStatus::Ready { (None, cause) } else { (cause, None) };
            tasks.push(Task {
                started_at: Some(attempts.first().map_or(at, |first| first.started_at)),
                ended_at: Some(at),
                cause,
                message,
                attempts: std::mem::take(&mut attempts),
                ..plan.as_ref().map_or_else(
                    || named(name, status.into()),
                    |plan| planned(plan, task, status.into(), parameters),
                )
            });
        }
    }
    // Attempts that no task's end has followed are the running task's earlier ones.
    if let Some(running) = unfinished.first_mut() {
        running.attempts.splice(..0, attempts);
    }
    tasks.append(&mut unfinished);
    if plan.is_some_and(|plan| plan.playbook().is_some()) {
        let story = api.story(id).await?;
        add_outcomes(&mut tasks, &story.entries, &row.node.uid);
        if let Some(running) = tasks.iter_mut().find(|task| task.state == TaskState::Running) {
            running.retried = story.retried(row.ix);
        }
    }
    Ok(Json(tasks))
}

/// Both are in the order in which the node has come to them, though a task that was cancelled has no outcome.
fn add_outcomes(tasks: &mut [Task], entries: &[Entry], uid: &str) {
    let own = entries.iter().filter_map(|entry| match entry {
        Entry::Item(outcome) | Entry::Result(outcome) if outcome.node == uid => {
            Some((outcome, matches!(entry, Entry::Item(_))))
        }
        _ => None,
    });
    let mut own = own.peekable();
    for task in tasks {
        while let Some((outcome, is_item)) =
            own.next_if(|(outcome, _)| outcome.task == task.name && task.outcome.is_none())
        {
            for attempt in task
                .attempts
                .iter_mut()
                .filter(|attempt| is_item && outcome.attempts.contains(&attempt.number))
            {
                attempt.item.clone_from(&outcome.item);
                attempt.cause = outcome
                    .message
                    .clone()
                    .filter(|_| outcome.status > Status::Ok && attempt.verdict != Some(Verdict::Passed));
            }
            if is_item { task.items.push(outcome.clone()) } else { task.outcome = Some(outcome.clone()) }
        }
    }
}

/// The running task with its running attempt, and then the tasks that have not started.
fn unfinished(engine: &Engine, row: &NodeRow, with_parameters: bool) -> Vec<Task> {
    let (plan, status) = (engine.ledger().plan(), engine.ledger().node(row.ix));
    let running = status.running_task().map(|run| {
        let attempt = status.running_attempt().map(|attempt| Attempt {
            number: attempt.number,
            node: row.node.uid.clone(),
            task: plan.task_name(run.task).into_owned(),
            started_at: attempt.started_at.into(),
            ended_at: None,
            verdict: None,
            exit_status: None,
            item: None,
            cause: None,
        });
        let task = planned(plan, run.task, TaskState::Running, with_parameters);
        Task { started_at: Some(run.started_at.into()), attempts: Vec::from_iter(attempt), ..task }
    });
    let unstarted = engine.unstarted(row.ix).into_iter().map(|(task, state)| {
        let is_cut_short = state == TaskState::Pending && status.state.is_final();
        planned(plan, task, if is_cut_short { TaskState::Cancelled } else { state }, with_parameters)
    });
    running.into_iter().chain(unstarted).collect()
}

fn planned(plan: &Plan, task: TaskIx, state: TaskState, with_parameters: bool) -> Task {
    let action = match &plan.program {
        Program::Graph(graph) if let Work::Run(job) = graph.work(task) => Some(&job.action),
        _ => None,
    };
    let shown = action.filter(|_| with_parameters);
    Task {
        task_type: action.map(|action| action.task_type.clone()),
        parameters: shown.and_then(|action| serde_json::from_str(action.parameters.get()).ok().map(masked)),
        ..named(plan.task_name(task).into_owned(), state)
    }
}

fn masked(parameters: Value) -> Value {
    let entry = |(name, value): (String, Value)| {
        let is_secret = is_secret_name(&name) && !value.is_null();
        (name, if is_secret { MASKED.into() } else { masked(value) })
    };
    match parameters {
        Value::Object(entries) => entries.into_iter().map(entry).collect(),
        Value::Array(items) => items.into_iter().map(masked).collect(),
        plain => plain,
    }
}

fn named(name: String, state: TaskState) -> Task {
    Task {
        name,
        state,
        started_at: None,
        ended_at: None,
        cause: None,
        message: None,
        attempts: Vec::new(),
        outcome: None,
        items: Vec::new(),
        retried: Vec::new(),
        task_type: None,
        parameters: None,
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct AttemptPath {
    /// An attempt's number.
    number: u64,
}

/// Read what an attempt has printed
///
/// While it runs, this asks its node. The steps of an action plugin have none, but for the last, which has the plugin's
/// result and diff.
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/nodes/{uid}/attempts/{number}/output", tag = "nodes",
    params(DeploymentPath, NodePath, AttemptPath),
    responses((status = OK, description = "The output", body = Output)),
)]
pub(super) async fn read_output(
    State(api): State<Api>,
    Member(id, row): Member,
    Path(AttemptPath { number }): Path<AttemptPath>,
) -> Answer<Output> {
    let stored = async || match api.reader.output(id, row.ix, number).await? {
        Some(text) => Ok::<_, ApiError>(Some(opened(&api, id, text).await?)),
        None => Ok(None),
    };
    if let Some(text) = stored().await? {
        return Ok(Json(Output { text, complete: true }));
    }
    let (latest, mask) = api
        .replicas
        .ask(id, move |replica| {
            (replica.engine.ledger().attempt(row.ix), replica.engine.ledger().mask().clone())
        })
        .await?;
    let live = match latest.filter(|attempt| attempt.id.number == number) {
        Some(attempt) if prints_a_result(&attempt.action) => Ok(String::new()),
        Some(attempt) => peek(&api, &attempt).await.map(|mut text| {
            mask.hide_in_unfinished(&mut text);
            text
        }),
        None => Err(ApiError::not_found(format!("node {} has no attempt {number}", row.node.uid))),
    };
    // If it has ended meanwhile, its output may have left the node before the node was asked.
    Ok(Json(match stored().await? {
        Some(text) => Output { text, complete: true },
        None => Output { text: live?, complete: false },
    }))
}

/// A playbook may have come upon a secret after it was printed, and format 2 masked none in Base64.
async fn opened(api: &Api, id: DeploymentId, stored: String) -> Result<String, ApiError> {
    let mut text = api.daemon.store.open_text(id, stored).await?;
    if !text.is_empty() && api.reader.has_begun_a_play(id).await? {
        api.story(id).await?.mask.hide(&mut text);
    }
    Ok(text)
}

async fn peek(api: &Api, attempt: &drover_model::Attempt) -> Result<String, ApiError> {
    match (api.daemon.store.header(attempt.id.deployment).await?.simulated, api.simulates) {
        (true, _) => return Ok(String::new()),
        (false, true) => {
            return Err(ApiError::conflict("this daemon only simulates, so it cannot ask a node"));
        }
        (false, false) => {}
    }
    let answer = tokio::time::timeout(PEEK_DEADLINE, api.executor.peek(&attempt.record())).await;
    let answer = answer.unwrap_or_else(|_| Err("the node does not answer".to_owned()));
    answer
        .map_err(|cause| ApiError(StatusCode::BAD_GATEWAY, format!("cannot read the output so far: {cause}")))
}
