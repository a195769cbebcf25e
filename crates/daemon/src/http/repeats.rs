//! New deployments that are made of stored ones.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use drover_api::{Deployment, Redeployment, Retry};
use drover_model::{ActionKind, DeploymentId, Origin, Plan, Terms};
use drover_planner::{Mending, Planner, Refusal, Request};
use drover_playbook::Submission;
use drover_runner::Replica;
use drover_store::{NewDeployment, Store};
use tokio::runtime::Handle;
use uuid::Uuid;

use super::Api;
use super::actions::{Acted, deployment, refused};
use super::error::ApiError;
use super::justification::{Asked, sign, terms};
use super::subjects::{DeploymentPath, Named};

/// Retry a deployment that has ended
///
/// The new deployment has the work that did not pass. A deployment has one retry, which can be retried in its turn.
#[utoipa::path(
    post, path = "/api/v1/deployments/{id}/retry", tag = "actions", params(DeploymentPath),
    request_body = Option<Retry>,
    responses(
        (status = CREATED, description = "The new deployment", body = Deployment),
        (status = OK, description = "The retry that this key has started before", body = Deployment),
    ),
)]
pub(super) async fn retry(
    State(api): State<Api>,
    Named(id): Named,
    Asked(caller, retry): Asked<Retry>,
) -> Acted<Deployment> {
    let Retry { reason, key, from_failure, force, overrides, variables, playbook } = retry;
    let (signature, store) = (sign(caller, reason, key)?, api.daemon.store.clone());
    let repeated = async || match store
        .find_action(ActionKind::Retry, &id.to_string(), &signature)
        .await?
        .filter(|&retry| retry != id)
    {
        Some(retry) => Ok::<_, ApiError>(Some((StatusCode::OK, Json(api.reader.deployment(retry).await?)))),
        None => Ok(None),
    };
    let cannot = move |because: &str| {
        ApiError::conflict(format!("deployment {} cannot be retried: {because}", id.short()))
    };
    let already =
        |retry: DeploymentId| cannot(&format!("it has been already, as {}; retry that one", retry.short()));
    let overview = api.reader.overview(id).await?;
    if let Some(&retry) = overview.retries.first() {
        return repeated().await?.ok_or_else(|| already(retry));
    } else if let Some(obstacle) = obstacle_to_retry(&api, &overview.deployment, force).await? {
        return Err(cannot(&obstacle));
    }
    let files = playbook
        .map(|args| Submission::parse(args.get()))
        .transpose()
        .map_err(|error| refused(Refusal::new(error)))?;
    // The store takes a `task_uuid` once, so two who retry at the same moment do not run the work twice.
    let new = repeat(
        &api,
        overview.deployment,
        format!("retry-of-{id}"),
        Terms {
            retry: Some(drover_model::Retry { original: id, is_forced: force }),
            ..terms(&signature, overrides)?
        },
        move |planner, store| {
            let left = Handle::current().block_on(remainder(planner, store, id))?;
            let left = left.ok_or_else(|| cannot("it has no work left"))?;
            planner.retry(left, Mending { from_failure, variables, files }).map_err(refused)
        },
    );
    let new = NewDeployment {
        retry_of: Some(id),
        action: ActionKind::Retry,
        signature: Some(signature.clone()),
        ..new.await?
    };
    match api.daemon.accept(&[new]).await?[0] {
        retry if retry.is_new => Ok((StatusCode::CREATED, Json(api.reader.deployment(retry.id).await?))),
        earlier => repeated().await?.ok_or_else(|| already(earlier.id)),
    }
}

/// Run a deployment's stored inputs again
///
/// It keeps the labels. A playbook is compiled anew, on the daemon's inventory as it is now unless it brought its own.
#[utoipa::path(
    post, path = "/api/v1/deployments/{id}/redeploy", tag = "actions", params(DeploymentPath),
    request_body = Option<Redeployment>,
    responses(
        (status = CREATED, description = "The new deployment", body = Deployment),
        (status = OK, description = "The deployment that this key has started before", body = Deployment),
    ),
)]
pub(super) async fn redeploy(
    State(api): State<Api>,
    Named(id): Named,
    Asked(caller, asked): Asked<Redeployment>,
) -> Acted<Deployment> {
    let (signature, original) = (sign(caller, asked.reason, asked.key)?, api.reader.deployment(id).await?);
    if let Some(obstacle) =
        obstacle_to_repeat(&api, &original).or((original.nodes.total() == 0).then_some("it has no nodes"))
    {
        return Err(ApiError::conflict(format!(
            "deployment {} cannot be redeployed: {obstacle}",
            id.short()
        )));
    }
    let task_uuid = format!(
        "redeploy-of-{id}-{}",
        signature.key.clone().unwrap_or_else(|| Uuid::new_v4().simple().to_string())
    );
    let terms = Terms { repairs: true, ..terms(&signature, asked.overrides)? };
    let new = repeat(&api, original, task_uuid, terms, move |planner, store| {
        planner.redeployment(&*Handle::current().block_on(store.plan(id))?, asked.limit).map_err(refused)
    });
    let new = NewDeployment { action: ActionKind::Redeploy, signature: Some(signature), ..new.await? };
    let accepted = api.daemon.accept(&[new]).await?[0];
    Ok((
        if accepted.is_new { StatusCode::CREATED } else { StatusCode::OK },
        Json(api.reader.deployment(accepted.id).await?),
    ))
}

async fn repeat(
    api: &Api,
    Deployment { name, simulated, .. }: Deployment,
    task_uuid: String,
    terms: Terms,
    plan: impl FnOnce(&Planner, &Store) -> Result<Plan, ApiError> + Send + 'static,
) -> Result<NewDeployment, ApiError> {
    let daemon = Arc::clone(&api.daemon);
    let new = move || {
        let plan = Ok(plan(&daemon.planner, &daemon.store)?);
        deployment(
            &daemon.planner,
            Request { task_uuid, respond_to: None, name, simulated, plan, if_refused: None },
            &terms,
        )
    };
    tokio::task::spawn_blocking(new).await?
}

/// Unlike the replicas that explain, this one remembers what the hosts have registered.
async fn remainder(planner: &Planner, store: &Store, id: DeploymentId) -> Result<Option<Plan>, ApiError> {
    let plan = store.plan(id).await?;
    let mut replica = Replica::new(id, Arc::clone(&plan));
    if let Some(listener) =
        drover_playbook::listener(&plan, &planner.equipment()).map_err(ApiError::internal)?
    {
        replica.engine = replica.engine.with_evaluator(listener);
    }
    replica.catch_up(store, |_, _, _| {}).await?;
    Ok(replica.engine.remainder())
}

async fn obstacle_to_retry(
    api: &Api,
    original: &Deployment,
    force: bool,
) -> Result<Option<String>, ApiError> {
    if let Some(obstacle) =
        (!original.state.is_final()).then_some("it has not ended").or(obstacle_to_repeat(api, original))
    {
        return Ok(Some(obstacle.to_owned()));
    } else if api.daemon.store.header(original.id).await?.abandoned {
        return Ok(Some(
            "it was abandoned, so what passed is not known; submit the request again".to_owned(),
        ));
    } else if force || original.rehearsal.is_some() {
        return Ok(None);
    }
    Ok(drover_store::undoing(&api.daemon.store.overtaken(original.id, original.id).await?))
}

/// The daemon that takes a repeat also runs it.
fn obstacle_to_repeat(api: &Api, original: &Deployment) -> Option<&'static str> {
    match (original.simulated, api.simulates) {
        (true, false) => Some("it was a simulation, and this daemon does not simulate"),
        (false, true) => Some("it was real, and this daemon only simulates"),
        (false, false) if original.origin == Origin::Run && !api.daemon.store.is_local() => Some(
            "`drover run` may have started it on another machine, whose files and local nodes are not this one's",
        ),
        _ => None,
    }
}
