//! What operators do. Each action is stored with who did it and why.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, Path, Query, Request, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use drover_api::{Caller, Deployment, Digests, Justification, Submitted};
use drover_model::Origin;
use drover_store::{NewDeployment, Signature};
use serde::Deserialize;
use utoipa::IntoParams;
use uuid::Uuid;

use super::Api;
use super::error::ApiError;
use super::subjects::{DeploymentPath, Named, NodePath};
use drover_planner::{Order, Planner, Refusal};

const MAX_REASON_BYTES: usize = 4096;
const MAX_NAME_BYTES: usize = 255;

pub(super) type Acted<T> = Result<(StatusCode, Json<T>), ApiError>;

/// The caller, and what the body gives if there is one.
pub(super) struct Justified {
    pub(super) signature: Signature,
    pub(super) key: Option<String>,
    pub(super) hold: Option<String>,
}

/// As [`Justified`], for an action that takes only a reason.
pub(super) struct Signed(pub(super) Signature);

impl FromRequest<Api> for Signed {
    type Rejection = ApiError;

    async fn from_request(request: Request, api: &Api) -> Result<Self, ApiError> {
        match Justified::from_request(request, api).await? {
            Justified { signature, key: None, hold: None } => Ok(Self(signature)),
            _ => Err(ApiError::bad_request("this action takes no key and no hold")),
        }
    }
}

impl FromRequest<Api> for Justified {
    type Rejection = ApiError;

    async fn from_request(request: Request, api: &Api) -> Result<Self, ApiError> {
        let caller = request
            .extensions()
            .get()
            .cloned()
            .ok_or_else(|| ApiError::internal("the route has no guard"))?;
        let body = Option::<Json<Justification>>::from_request(request, api).await;
        let body = body.map_err(|rejection| ApiError(rejection.status(), rejection.body_text()))?;
        let Json(Justification { reason, key, hold }) = body.unwrap_or_default();
        let (key, hold) = (bounded("key", key, MAX_NAME_BYTES)?, bounded("hold", hold, MAX_NAME_BYTES)?);
        Ok(Self { signature: sign(caller, reason)?, key, hold })
    }
}

fn sign(caller: Caller, reason: Option<String>) -> Result<Signature, ApiError> {
    Ok(Signature { actor: caller.name, reason: bounded("reason", reason, MAX_REASON_BYTES)? })
}

/// Blank text counts as none.
fn bounded(what: &str, text: Option<String>, max_bytes: usize) -> Result<Option<String>, ApiError> {
    match text.as_deref().map(str::trim) {
        None | Some("") => Ok(None),
        Some(text) if text.len() <= max_bytes => Ok(Some(text.to_owned())),
        Some(_) => Err(ApiError::bad_request(format!("the {what} is longer than {max_bytes} bytes"))),
    }
}

#[derive(Deserialize, IntoParams)]
pub(super) struct SubmitQuery {
    /// What to call it. The default is the request's method.
    name: Option<String>,
    /// Why, for the audit trail.
    reason: Option<String>,
    /// Give it a new `task_uuid`, so that it runs even if it has before.
    #[serde(default)]
    again: bool,
}

/// Submit a request
///
/// The body is what a controller would send to the queue: one envelope, or a list. No reports are sent for it. If any
/// member is refused, none is stored.
#[utoipa::path(
    post, path = "/api/v1/deployments", tag = "actions", params(SubmitQuery),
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
    body: Bytes,
) -> Acted<Submitted> {
    let (name, signature) = (bounded("name", query.name, MAX_NAME_BYTES)?, sign(caller, query.reason)?);
    let planner = Arc::clone(&api.daemon.planner);
    let mut list =
        tokio::task::spawn_blocking(move || plan(&planner, &body)).await.map_err(ApiError::internal)??;
    for new in &mut list {
        new.signature = Some(signature.clone());
        if let Some(name) = &name {
            new.name.clone_from(name);
        }
        if query.again {
            new.task_uuid = Uuid::new_v4().to_string();
        }
    }
    let accepted = api.daemon.accept(&list).await?;
    let warnings = list
        .iter()
        .filter_map(|new| new.plan.plan().playbook())
        .flat_map(|playbook| playbook.warnings.clone())
        .collect();
    let mut submitted =
        Submitted { started: accepted.iter().any(|it| it.is_new), deployments: Vec::new(), warnings };
    for member in accepted {
        submitted.deployments.push(api.reader.deployment(member.id).await?);
    }
    Ok((if submitted.started { StatusCode::CREATED } else { StatusCode::OK }, Json(submitted)))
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

fn plan(planner: &Planner, body: &[u8]) -> Result<Vec<NewDeployment>, ApiError> {
    let refused = |Refusal { message, line }| {
        let place = line.map(|line| format!("line {line}: ")).unwrap_or_default();
        ApiError(StatusCode::UNPROCESSABLE_ENTITY, place + &message)
    };
    let deployment = |order| match order {
        Order::Deploy(drover_planner::Request { plan: Err(refusal), .. }) | Order::Unreadable(refusal) => {
            Err(refused(refusal))
        }
        Order::Deploy(request) => {
            Ok(planner.deployment(drover_planner::Request { respond_to: None, ..request }, Origin::Http)?)
        }
        Order::Stop(_) => {
            Err(refused(Refusal::new("a stop is not submitted; post it to the deployment's /stop")))
        }
    };
    let orders = planner
        .read(body)
        .map_err(|shortage| ApiError(StatusCode::SERVICE_UNAVAILABLE, shortage.to_string()))?;
    orders.into_iter().map(deployment).collect()
}

/// Retry a deployment that has ended
///
/// The new deployment has the work that did not pass. A deployment has one retry, which can be retried in its turn.
#[utoipa::path(
    post, path = "/api/v1/deployments/{id}/retry", tag = "actions", params(DeploymentPath),
    request_body = Option<Justification>,
    responses((status = CREATED, description = "The new deployment", body = Deployment)),
)]
pub(super) async fn retry(
    State(api): State<Api>,
    Named(id): Named,
    Signed(signature): Signed,
) -> Acted<Deployment> {
    let original = api.reader.deployment(id).await?;
    let cannot =
        |because: &str| ApiError::conflict(format!("deployment {} cannot be retried: {because}", id.short()));
    if let Some(obstacle) = obstacle_to_retry(&api, &original) {
        return Err(cannot(obstacle));
    }
    if api.daemon.store.header(id).await?.abandoned {
        return Err(cannot("it was abandoned, so what passed is not known; submit the request again"));
    }
    let (Deployment { name, simulated, .. }, planner) = (original, Arc::clone(&api.daemon.planner));
    let planned = api.replicas.ask(id, move |replica| {
        // The store takes a `task_uuid` once, so two who retry at the same moment do not run the work twice.
        let (task_uuid, plan) = (format!("retry-of-{id}"), Ok(replica.engine.remainder()?));
        Some(planner.deployment(
            drover_planner::Request { task_uuid, respond_to: None, name, simulated, plan },
            Origin::Http,
        ))
    });
    let new = planned.await?.ok_or_else(|| cannot("it has no work left"))??;
    match api
        .daemon
        .accept(&[NewDeployment { retry_of: Some(id), signature: Some(signature), ..new }])
        .await?[0]
    {
        retry if retry.is_new => Ok((StatusCode::CREATED, Json(api.reader.deployment(retry.id).await?))),
        earlier => Err(cannot(&format!("it has been already, as {}; retry that one", earlier.id.short()))),
    }
}

/// The daemon that takes a retry also runs it.
fn obstacle_to_retry(api: &Api, original: &Deployment) -> Option<&'static str> {
    match (original.simulated, api.simulates) {
        _ if !original.state.is_final() => Some("it has not ended"),
        (true, false) => Some("it was a simulation, and this daemon does not simulate"),
        (false, true) => Some("it was real, and this daemon only simulates"),
        (false, false) if original.origin == Origin::Run && !api.daemon.store.is_local() => Some(
            "`drover run` may have started it on another machine, whose files and local nodes are not this one's",
        ),
        _ => None,
    }
}

/// Free a node whose last command could not be confirmed dead
#[utoipa::path(
    post, path = "/api/v1/nodes/{uid}/release", tag = "actions", params(NodePath), request_body = Option<Justification>,
    responses((status = NO_CONTENT, description = "The node is free")),
)]
pub(super) async fn release(
    State(api): State<Api>,
    Path(NodePath { uid }): Path<NodePath>,
    Signed(signature): Signed,
) -> Result<StatusCode, ApiError> {
    match api.daemon.store.release(&uid, &signature).await? {
        0 => Err(ApiError::conflict(format!("node {uid} is not held for a command that may be alive"))),
        _ => Ok(StatusCode::NO_CONTENT),
    }
}
