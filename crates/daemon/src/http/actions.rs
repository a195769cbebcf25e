//! What operators do. Each action is stored with who did it and why.

use std::sync::Arc;
use std::time::SystemTime;

use axum::body::Bytes;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use drover_api::{Caller, Digests, Justification, Submitted, Time, Validation};
use drover_model::{ActionKind, Origin, Terms};
use drover_planner::{Order, Planner, Refusal};
use drover_store::NewDeployment;
use serde::Deserialize;
use utoipa::IntoParams;
use uuid::Uuid;

use super::Api;
use super::error::ApiError;
use super::justification::{MAX_NAME_BYTES, Signed, bounded, sign, terms};
use super::subjects::{NodePath, repeated};

pub(super) type Acted<T> = Result<(StatusCode, Json<T>), ApiError>;

#[derive(Deserialize, IntoParams)]
pub(super) struct SubmitQuery {
    /// What to call it. The default is the request's method.
    name: Option<String>,
    /// Why, for the audit trail.
    reason: Option<String>,
    /// Give it a new `task_uuid`, so that it runs even if it has before.
    #[serde(default)]
    again: bool,
    /// It begins no sooner.
    at: Option<Time>,
    /// No host begins later.
    not_after: Option<Time>,
    /// It mends the broken hosts that it works on and ends ready, whatever has broken them.
    #[serde(default)]
    repair: bool,
}

/// Submit a request
///
/// The body is what a controller would send to the queue: one envelope, or a list. No reports are sent for it. If any
/// member is refused, none is stored.
#[utoipa::path(
    post, path = "/api/v1/deployments", tag = "actions", params(
        SubmitQuery,
        ("label" = Option<Vec<String>>, Query, description = "`KEY=VALUE`, once for each label"),
        ("override" = Option<Vec<String>>, Query, description = "A guard to pass, once for each. It needs a reason"),
    ),
    request_body(content = serde_json::Value, content_type = "application/json"),
    responses(
        (status = CREATED, description = "It is stored, and will run", body = Submitted),
        (status = OK, description = "Its `task_uuid` was stored before, so nothing was started", body = Submitted),
    ),
)]
pub(super) async fn submit(
    State(api): State<Api>,
    Extension(caller): Extension<Caller>,
    Query(query): Query<SubmitQuery>,
    Query(pairs): Query<Vec<(String, String)>>,
    body: Bytes,
) -> Acted<Submitted> {
    let (name, signature) = (bounded("name", query.name, MAX_NAME_BYTES)?, sign(caller, query.reason, None)?);
    let labels =
        repeated(&pairs, "label").map(|label| drover_model::read_label(&label)).collect::<Result<_, _>>();
    let terms = Terms {
        labels: labels.map_err(ApiError::bad_request)?,
        at: query.at.map(Into::into),
        not_after: query.not_after.map(Into::into),
        repairs: query.repair,
        ..terms(&signature, repeated(&pairs, "override").collect())?
    };
    terms.check(SystemTime::now().into()).map_err(ApiError::bad_request)?;
    let planner = Arc::clone(&api.daemon.planner);
    let mut list = tokio::task::spawn_blocking(move || plan(&planner, &body, &terms)).await??;
    for new in &mut list {
        new.signature = Some(signature.clone());
        if let Some(name) = name.as_ref().filter(|_| new.plan.plan().terms.job.is_none()) {
            new.name.clone_from(name);
        }
        if query.again {
            new.task_uuid = Uuid::new_v4().to_string();
        }
    }
    let accepted = api.daemon.accept(&list).await?;
    let warnings = warnings_of(&api, &list).await?;
    let mut submitted =
        Submitted { started: accepted.iter().any(|it| it.is_new), deployments: Vec::new(), warnings };
    for member in accepted {
        submitted.deployments.push(api.reader.deployment(member.id).await?);
    }
    Ok((if submitted.started { StatusCode::CREATED } else { StatusCode::OK }, Json(submitted)))
}

/// Check a request
///
/// It is refused as a submission would be, with the daemon's inventory, collections and guards. Nothing is stored.
#[utoipa::path(
    post, path = "/api/v1/validations", tag = "actions",
    request_body(content = serde_json::Value, content_type = "application/json"),
    responses((status = OK, description = "It would be accepted", body = Validation)),
)]
pub(super) async fn validate(State(api): State<Api>, body: Bytes) -> Result<Json<Validation>, ApiError> {
    let planner = Arc::clone(&api.daemon.planner);
    let list = tokio::task::spawn_blocking(move || plan(&planner, &body, &Terms::default())).await??;
    Ok(Json(Validation { warnings: warnings_of(&api, &list).await? }))
}

async fn warnings_of(api: &Api, list: &[NewDeployment]) -> Result<Vec<String>, ApiError> {
    let mut warnings = Vec::new();
    for new in list {
        warnings.extend(super::warnings::of(api, new.plan.plan()).await?);
    }
    Ok(warnings)
}

/// Ask which files are not stored
///
/// A playbook's submission needs the content only of these, and can name the others by their digests.
#[utoipa::path(
    post, path = "/api/v1/files/missing", tag = "actions", request_body = Digests,
    responses((status = OK, description = "Those that are not stored", body = Digests)),
)]
pub(super) async fn find_missing_files(
    State(api): State<Api>,
    Json(asked): Json<Digests>,
) -> Result<Json<Digests>, ApiError> {
    Ok(Json(Digests { digests: api.daemon.store.missing_blobs(&asked.digests).await? }))
}

pub(super) fn refused(Refusal { message, line, .. }: Refusal) -> ApiError {
    let place = line.map(|line| format!("line {line}: ")).unwrap_or_default();
    ApiError(StatusCode::UNPROCESSABLE_ENTITY, place + &message)
}

/// Nothing is stored of a request that is refused over HTTP. It blocks.
pub(super) fn deployment(
    planner: &Planner,
    request: drover_planner::Request,
    terms: &Terms,
) -> Result<NewDeployment, ApiError> {
    let plan = Ok(request.plan.map_err(refused)?.on_terms(terms));
    let new =
        planner.deployment(drover_planner::Request { respond_to: None, plan, ..request }, Origin::Http)?;
    new.refusal.clone().map_or(Ok(new), |refusal| Err(refused(Refusal::new(refusal))))
}

fn plan(planner: &Planner, body: &[u8], terms: &Terms) -> Result<Vec<NewDeployment>, ApiError> {
    let deployment = |order| match order {
        Order::Unreadable(refusal) => Err(refused(refusal)),
        Order::Deploy(request) => deployment(planner, *request, terms),
        Order::Stop(_) => {
            Err(refused(Refusal::new("a stop is not submitted; post it to the deployment's /stop")))
        }
    };
    if let Some((line, message)) =
        str::from_utf8(body).into_iter().flat_map(drover_nailgun::misspellings).next()
    {
        return Err(refused(Refusal { line: Some(line), ..Refusal::new(message) }));
    }
    let orders = planner
        .read(body)
        .map_err(|shortage| ApiError(StatusCode::SERVICE_UNAVAILABLE, shortage.to_string()))?;
    orders.into_iter().map(deployment).collect()
}

/// Free a node whose last command could not be confirmed dead, or that its guards count as broken
#[utoipa::path(
    post, path = "/api/v1/nodes/{uid}/release", tag = "actions", params(NodePath), request_body = Option<Justification>,
    responses((status = NO_CONTENT, description = "The node is free")),
)]
pub(super) async fn release(
    State(api): State<Api>,
    Path(NodePath { uid }): Path<NodePath>,
    Signed(signature): Signed,
) -> Result<StatusCode, ApiError> {
    let store = &api.daemon.store;
    if store.find_action(ActionKind::Release, &uid, &signature).await?.is_none()
        && !store.release(&uid, &signature).await?
    {
        return Err(ApiError::conflict(format!(
            "node {uid} is not held for a command that may be alive, and is not broken"
        )));
    }
    api.daemon.wake_supervisor.notify_one();
    Ok(StatusCode::NO_CONTENT)
}
