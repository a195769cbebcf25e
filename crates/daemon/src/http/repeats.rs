//! New deployments that are made of stored ones.

use std::collections::HashSet;
use std::sync::Arc;

use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use drover_api::{Caller, Deployment, Redeployment, RedeploymentPreview, Retry};
use drover_model::{ActionKind, DeploymentId, Origin, Plan, Terms, read_label, text};
use drover_planner::{Mending, Planner, Refusal, Request};
use drover_playbook::Submission;
use drover_runner::Replica;
use drover_store::{NewDeployment, Store};
use serde::Deserialize;
use tokio::runtime::Handle;
use utoipa::IntoParams;
use uuid::Uuid;

use super::Api;
use super::access::require_operator;
use super::actions::{Acted, deployment, refused};
use super::error::{Answer, ApiError};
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
    let Retry { reason, key, from_failure, force, overrides, variables, labels, playbook } = retry;
    if playbook.is_some() || !variables.is_empty() || !labels.is_empty() || !overrides.is_empty() {
        require_operator(&caller, "a retry with files, variables, labels or an override")?;
    }
    let labels =
        labels.iter().map(|(key, value)| read_label(&format!("{key}={value}"))).collect::<Result<_, _>>();
    let labelled = Terms { labels: labels.map_err(ApiError::bad_request)?, ..Terms::default() };
    labelled.check(std::time::SystemTime::now().into()).map_err(ApiError::bad_request)?;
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
    } else if from_failure && let Some(obstacle) = store.obstacle_to_going_on(id).await? {
        return Err(cannot(&obstacle));
    }
    let repeats_run_once = !from_failure && store.has_been_run_again(id).await?;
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
            labels: labelled.labels,
            ..terms(&signature, overrides)?
        },
        move |planner, store| {
            let left = Handle::current().block_on(remainder(planner, store, id))?;
            let left = left.ok_or_else(|| cannot("it has no work left"))?;
            planner.retry(left, Mending { from_failure, repeats_run_once, variables, files }).map_err(refused)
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
    if asked.limit.is_some() || !asked.overrides.is_empty() {
        require_operator(&caller, "a redeployment with a limit or an override")?;
    }
    let (signature, original) = (sign(caller, asked.reason, asked.key)?, api.reader.deployment(id).await?);
    check_redeployable(&api, &original)?;
    let task_uuid = format!(
        "redeploy-of-{id}-{}",
        signature.key.clone().unwrap_or_else(|| Uuid::new_v4().simple().to_string())
    );
    // What has started is not compiled again, since the inventory may have changed meanwhile.
    if let [earlier] = api.daemon.store.find(&task_uuid).await?[..] {
        return Ok((StatusCode::OK, Json(api.reader.deployment(earlier).await?)));
    }
    let terms = Terms { repairs: true, ..terms(&signature, asked.overrides)? };
    let new = repeat(&api, original, task_uuid, terms, move |planner, store| {
        let plan = planner
            .redeployment(&*Handle::current().block_on(store.plan(id))?, asked.limit)
            .map_err(refused)?;
        match asked.hosts.map(|seen| members_beyond(&plan, &seen)).filter(|unseen| !unseen.is_empty()) {
            Some(unseen) => Err(ApiError::conflict(format!(
                "it would now run on {} too; look at its hosts again",
                text::some_of(unseen.iter().map(String::as_str), text::HOSTS_NAMED)
            ))),
            None => Ok(plan),
        }
    });
    let new = NewDeployment { action: ActionKind::Redeploy, signature: Some(signature), ..new.await? };
    let accepted = api.daemon.accept(&[new]).await?[0];
    Ok((
        if accepted.is_new { StatusCode::CREATED } else { StatusCode::OK },
        Json(api.reader.deployment(accepted.id).await?),
    ))
}

#[derive(Deserialize, IntoParams)]
pub(super) struct PreviewQuery {
    /// A pattern, in place of the original's.
    limit: Option<String>,
}

/// List the hosts on which a redeployment would run
///
/// It compiles the playbook, which may run an inventory's script, so only those who may redeploy may ask.
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/redeploy", tag = "actions", params(DeploymentPath, PreviewQuery),
    responses((status = OK, description = "Its hosts", body = RedeploymentPreview)),
)]
pub(super) async fn preview_redeployment(
    State(api): State<Api>,
    Extension(caller): Extension<Caller>,
    Named(id): Named,
    Query(PreviewQuery { limit }): Query<PreviewQuery>,
) -> Answer<RedeploymentPreview> {
    if limit.is_some() {
        require_operator(&caller, "a redeployment with a limit")?;
    }
    check_redeployable(&api, &api.reader.deployment(id).await?)?;
    // The rows have the hosts that its tasks added, too.
    let had = Vec::from_iter(api.reader.nodes_changed(id, None).await?.into_iter().map(|row| row.node.uid));
    let (original, planner) = (api.daemon.store.plan(id).await?, Arc::clone(&api.daemon.planner));
    let plan = tokio::task::spawn_blocking(move || planner.redeployment(&original, limit))
        .await?
        .map_err(refused)?;
    Ok(Json(RedeploymentPreview { hosts: members_beyond(&plan, &[]), added: members_beyond(&plan, &had) }))
}

fn members_beyond(plan: &Plan, known: &[String]) -> Vec<String> {
    let known = HashSet::<_>::from_iter(known);
    plan.members().map(|(_, node)| &node.uid).filter(|uid| !known.contains(uid)).cloned().collect()
}

fn check_redeployable(api: &Api, original: &Deployment) -> Result<(), ApiError> {
    match obstacle_to_repeat(api, original).or((original.nodes.total() == 0).then_some("it has no nodes")) {
        Some(obstacle) => Err(ApiError::conflict(format!(
            "deployment {} cannot be redeployed: {obstacle}",
            original.id.short()
        ))),
        None => Ok(()),
    }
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
        drover_playbook::listener(&plan, &planner.playbook_runtime()).map_err(ApiError::internal)?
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
