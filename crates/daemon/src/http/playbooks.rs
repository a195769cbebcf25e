//! A playbook's run, in a playbook's own terms. A graph has none of this.

use axum::Json;
use axum::extract::{Query, State};
use drover_api::{Batch, Entry, HostRecap, Page, Paging};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Api;
use super::error::Answer;
use super::subjects::{DeploymentPath, Named};

/// List a playbook's batches, items and results, in the order in which they came
///
/// The cursor is the number of entries that have been read, so a follower can go on after the last page.
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/results", tag = "playbooks", params(DeploymentPath, Paging),
    responses((status = OK, description = "A page of entries", body = Page<Entry>)),
)]
pub(super) async fn list_results(
    State(api): State<Api>,
    Named(id): Named,
    Query(paging): Query<Paging>,
) -> Answer<Page<Entry>> {
    let (story, read) = (api.story(id).await?, paging.cursor.unwrap_or(0).max(0));
    Ok(Json(paging.page(
        story.entries.iter().zip(1..).skip(read as usize).map(|(entry, count)| (count, entry.clone())),
    )))
}

#[derive(Deserialize, IntoParams)]
pub(super) struct BatchQuery {
    /// How many to leave out at the start. Only the last batch can still change.
    #[serde(default)]
    skip: usize,
}

/// List the batches of a playbook that have begun, each with its timeline
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/batches", tag = "playbooks", params(DeploymentPath, BatchQuery),
    responses((status = OK, description = "In the order in which they began", body = Vec<Batch>)),
)]
pub(super) async fn list_batches(
    State(api): State<Api>,
    Named(id): Named,
    Query(BatchQuery { skip }): Query<BatchQuery>,
) -> Answer<Vec<Batch>> {
    Ok(Json(api.story(id).await?.batches.iter().skip(skip).cloned().collect()))
}

/// Count how each host's tasks have ended
#[utoipa::path(
    get, path = "/api/v1/deployments/{id}/recap", tag = "playbooks", params(DeploymentPath),
    responses((status = OK, description = "By name", body = Vec<HostRecap>)),
)]
pub(super) async fn read_recap(State(api): State<Api>, Named(id): Named) -> Answer<Vec<HostRecap>> {
    Ok(Json(api.story(id).await?.recap()))
}
