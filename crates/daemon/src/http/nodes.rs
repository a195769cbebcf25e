//! Reading nodes.

use axum::Json;
use axum::extract::{Path, Query, State};
use drover_api::{Node, NodeHistory, Page, Paging};
use drover_model::{DeploymentState, Hold, HoldKind, Why};
use drover_query::NodeFilter;
use serde::Deserialize;
use utoipa::IntoParams;

use super::Api;
use super::error::{Answer, ApiError};
use super::subjects::{DeploymentPath, Member, Named, NodePath, variants};

#[derive(Deserialize, IntoParams)]
pub(super) struct NodeQuery {
    /// States, separated by commas.
    state: Option<String>,
    /// A group's name.
    group: Option<String>,
}

/// List a deployment's nodes
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/nodes", tag = "nodes", params(DeploymentPath, NodeQuery, Paging),
    responses((status = OK, description = "A page of nodes", body = Page<Node>)),
)]
pub(super) async fn list_nodes(
    State(api): State<Api>,
    Named(id): Named,
    Query(query): Query<NodeQuery>,
    Query(paging): Query<Paging>,
) -> Answer<Page<Node>> {
    let filter = NodeFilter { states: variants("state", query.state.as_deref())?, group: query.group };
    let page = api.reader.nodes(id, &filter, paging).await?;
    let group = filter.group.unwrap_or_default();
    page.map(Json)
        .ok_or_else(|| ApiError::not_found(format!("deployment {} has no group {group}", id.short())))
}

/// Read one of a deployment's nodes
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/nodes/{uid}", tag = "nodes", params(DeploymentPath, NodePath),
    responses((status = OK, description = "The node", body = Node)),
)]
pub(super) async fn read_node(Member(_id, row): Member) -> Json<Node> {
    Json(row.node)
}

/// Explain what a node waits for, or why it did not end ready
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/nodes/{uid}/why", tag = "nodes", params(DeploymentPath, NodePath),
    responses((status = OK, description = "The explanation", body = Why)),
)]
pub(super) async fn explain_node(State(api): State<Api>, Member(id, row): Member) -> Answer<Why> {
    let deployment = api.reader.deployment(id).await?;
    if let Some(cause) = deployment.set_aside.filter(|_| !row.node.state.is_final()) {
        return Ok(Json(format!("its deployment is set aside: {cause}").into()));
    }
    if !api.trusts_journal(id).await? {
        return Ok(Json(row.node.cause.unwrap_or_else(|| "all its tasks have ended".to_owned()).into()));
    }
    // The journal does not say which other deployment is in the way.
    if let (DeploymentState::Waiting, Some(reason)) = (deployment.state, &deployment.reason) {
        return Ok(Json(
            format!(
                "its deployment {}{reason}",
                if reason.starts_with("waiting") { "is " } else { "waits: " }
            )
            .into(),
        ));
    }
    let mut why = api.replicas.ask(id, move |replica| replica.engine.why(row.ix)).await?;
    let is_a_guards =
        |hold: &&Hold| matches!(hold.kind, HoldKind::Room | HoldKind::Window | HoldKind::Freeze);
    let holds = deployment.holds.iter().filter(is_a_guards).map(|hold| &hold.reason);
    let mut reasons = Vec::from_iter(holds.filter(|_| !row.node.state.is_final()));
    let is_at_the_gate = why.summary == drover_engine::WAITS_FOR_ROOM;
    if is_at_the_gate && reasons.is_empty() {
        reasons.extend(&deployment.reason);
    }
    let link = if is_at_the_gate { ": " } else { "; meanwhile " };
    reasons.into_iter().for_each(|reason| why.summary.extend([link, reason]));
    Ok(Json(why))
}

#[derive(Deserialize, IntoParams)]
pub(super) struct HistoryQuery {
    /// Leave out the deployments that had ended by then.
    since: Option<drover_api::Time>,
}

/// Read who has a node now, and its history across deployments
#[utoipa::path(
    get, path = "/api/v1/nodes/{uid}", tag = "nodes", params(NodePath, HistoryQuery, Paging),
    responses((status = OK, description = "The node's history", body = NodeHistory)),
)]
pub(super) async fn read_history(
    State(api): State<Api>,
    Path(NodePath { uid }): Path<NodePath>,
    Query(HistoryQuery { since }): Query<HistoryQuery>,
    Query(paging): Query<Paging>,
) -> Answer<NodeHistory> {
    let history = api.reader.node_history(&uid, since.map(Into::into).unwrap_or_default(), paging).await?;
    if history.deployments.items.is_empty()
        && history.delegations.is_empty()
        && history.host.is_none()
        && paging.cursor.is_none()
        && since.is_none()
    {
        return Err(ApiError::not_found(format!("no deployment has a node {uid}")));
    }
    Ok(Json(history))
}
