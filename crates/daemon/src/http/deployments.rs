//! Reading deployments.

use axum::extract::{Query, State};
use axum::{Extension, Json};
use drover_api::{
    Attempt, Caller, Changes, Deployment, Membership, Overview, Page, Paging, Permission, TaskSpan, Update,
};
use drover_query::{AttemptFilter, DeploymentFilter};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Api;
use super::error::Answer;
use super::subjects::{DeploymentPath, Named, member, repeated, variants};

#[derive(Deserialize, IntoParams)]
pub(super) struct DeploymentQuery {
    /// States, separated by commas.
    state: Option<String>,
    /// A part of the name or `task_uuid`, or the start of the id.
    search: Option<String>,
    /// Only those with a node that has ended `error`, whatever their own state.
    #[serde(default)]
    failed_nodes: bool,
}

/// List deployments, newest first
#[utoipa::path(
    get, path = "/api/v1/deployments", tag = "deployments",
    params(
        DeploymentQuery, Paging,
        ("label" = Option<Vec<String>>, Query, description = "`KEY=VALUE` or `KEY`, once for each label that they must have"),
    ),
    responses((status = OK, description = "A page of deployments", body = Page<Deployment>)),
)]
pub(super) async fn list_deployments(
    State(api): State<Api>,
    Extension(caller): Extension<Caller>,
    Query(query): Query<DeploymentQuery>,
    Query(pairs): Query<Vec<(String, String)>>,
    Query(paging): Query<Paging>,
) -> Answer<Page<Deployment>> {
    let label = |label: String| {
        drover_model::read_label(&label).map_or((label, None), |(key, value)| (key, Some(value)))
    };
    let labels = repeated(&pairs, "label").map(label).collect();
    let mut jobs =
        if caller.may(Permission::Read, None) { None } else { Some(api.reader.job_names().await?) };
    jobs.iter_mut().for_each(|jobs| jobs.retain(|job| caller.may(Permission::Read, Some(job))));
    let filter = DeploymentFilter {
        jobs,
        labels,
        has_failed_nodes: query.failed_nodes,
        states: variants("state", query.state.as_deref())?,
        search: query.search,
    };
    Ok(Json(api.reader.deployments(&filter, paging).await?))
}

/// Read a deployment, with its budgets and audit trail
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}", tag = "deployments", params(DeploymentPath),
    responses((status = OK, description = "The deployment", body = Overview)),
)]
pub(super) async fn read_deployment(State(api): State<Api>, Named(id): Named) -> Answer<Overview> {
    Ok(Json(api.reader.overview(id).await?))
}

#[derive(Deserialize, IntoParams)]
pub(super) struct ChangesQuery {
    /// The `position` of the answer before. Without it, the answer has every node.
    after: Option<i64>,
}

/// Read a deployment, and the nodes that have changed
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/changes", tag = "deployments", params(DeploymentPath, ChangesQuery),
    responses((status = OK, description = "What the stream would send next", body = Changes)),
)]
pub(super) async fn read_changes(
    State(api): State<Api>,
    Named(id): Named,
    Query(ChangesQuery { after }): Query<ChangesQuery>,
) -> Answer<Changes> {
    // The nodes are read last, so they are never behind the rest.
    let (position, deployment) = (api.reader.position(id).await?, api.reader.overview(id).await?);
    let nodes = api.reader.nodes_changed(id, after).await?.into_iter().map(|row| row.node).collect();
    Ok(Json(Changes { update: Update { deployment, nodes }, position }))
}

/// List the members of a deployment's groups
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/groups", tag = "deployments", params(DeploymentPath),
    responses((status = OK, description = "In the order of the deployment's `groups`", body = Vec<Membership>)),
)]
pub(super) async fn list_groups(State(api): State<Api>, Named(id): Named) -> Answer<Vec<Membership>> {
    Ok(Json(api.reader.memberships(id).await?))
}

/// Sum up a deployment's tasks by name
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/timeline", tag = "deployments", params(DeploymentPath),
    responses((status = OK, description = "In the order of their first starts", body = Vec<TaskSpan>)),
)]
pub(super) async fn read_timeline(State(api): State<Api>, Named(id): Named) -> Answer<Vec<TaskSpan>> {
    let mut spans = api.reader.timeline(id, &mut *api.timelines.of(id).await).await?;
    // Only the journal tells a failure that was rescued from one that was not.
    if spans.iter().any(|span| span.failed > 0)
        && api.reader.deployment(id).await?.stage.is_some()
        && api.trusts_journal(id).await?
    {
        let story = api.story(id).await?;
        for told in story.batches.iter().flat_map(|batch| &batch.tasks).filter(|told| told.rescued > 0) {
            if let Some(span) = spans.iter_mut().find(|span| span.name == told.name) {
                let rescued = told.rescued.min(span.failed);
                (span.failed, span.rescued) = (span.failed - rescued, span.rescued + rescued);
            }
        }
    }
    Ok(Json(spans))
}

#[derive(Deserialize, IntoParams)]
pub(super) struct AttemptQuery {
    /// Verdicts, separated by commas.
    verdict: Option<String>,
    /// A node's uid.
    node: Option<String>,
    /// A task's name.
    task: Option<String>,
}

/// List a deployment's attempts that have ended
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/attempts", tag = "deployments", params(DeploymentPath, AttemptQuery, Paging),
    responses((status = OK, description = "A page of attempts, in the order of their ends", body = Page<Attempt>)),
)]
pub(super) async fn list_attempts(
    State(api): State<Api>,
    Named(id): Named,
    Query(query): Query<AttemptQuery>,
    Query(paging): Query<Paging>,
) -> Answer<Page<Attempt>> {
    let node = match &query.node {
        Some(uid) => Some(member(&api, id, uid).await?.ix),
        None => None,
    };
    let filter =
        AttemptFilter { verdicts: variants("verdict", query.verdict.as_deref())?, node, task: query.task };
    Ok(Json(api.reader.attempts(id, &filter, paging).await?))
}
