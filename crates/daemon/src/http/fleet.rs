//! What runs where.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::{Extension, Json};
use drover_api::{Caller, Host, InventoryState, Release, Role};
use drover_inventory::{Inventory, SourceError};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Api;
use super::error::{Answer, ApiError};
use super::justification::{Asked, sign};
use crate::fleet::{self, Fleet, FleetError};

#[derive(Deserialize, IntoParams)]
pub(super) struct FleetQuery {
    /// A host pattern, on the daemon's inventory and the hosts that deployments have had.
    pattern: Option<String>,
    /// A group's name, or else a part of a host's. Case does not matter.
    search: Option<String>,
}

/// List each host's last deployment, state and labels
#[utoipa::path(
    get, path = "/api/v1/fleet", tag = "fleet", params(FleetQuery),
    responses((status = OK, description = "By name", body = Vec<Host>)),
)]
pub(super) async fn list_hosts(
    State(api): State<Api>,
    Query(FleetQuery { pattern, search }): Query<FleetQuery>,
) -> Answer<Vec<Host>> {
    // What deployments have done is known without an inventory, which may be one that only playbooks can read.
    let mut fleet = Fleet::read(&api.reader, inventory(&api).await?.unwrap_or_default()).await?;
    let select = move || {
        let pattern = pattern.filter(|pattern| !pattern.trim().is_empty());
        pattern.iter().try_for_each(|pattern| fleet.keep_matching(pattern))?;
        search.iter().for_each(|word| fleet.keep_found(word));
        match (fleet.into_hosts(), pattern) {
            (hosts, Some(pattern)) if hosts.is_empty() => {
                Err(ApiError::not_found(format!("the pattern `{pattern}` matches no host")))
            }
            (hosts, _) => Ok(Json(hosts)),
        }
    };
    tokio::task::spawn_blocking(select).await?
}

/// Tell whether the daemon's inventory can be read
#[utoipa::path(
    get, path = "/api/v1/inventory", tag = "fleet",
    responses((status = OK, description = "As it is now", body = InventoryState)),
)]
pub(super) async fn read_inventory(
    State(api): State<Api>,
    Extension(caller): Extension<Caller>,
) -> Answer<InventoryState> {
    // The cause may quote a variable's value.
    let problem = inventory(&api).await?.err().map(|error| match caller.role {
        Role::Operator => error.to_string(),
        Role::Approver | Role::Viewer => "an operator's token is told why".to_owned(),
    });
    Ok(Json(InventoryState { problem }))
}

/// Release those hosts of a pattern that are broken or held
#[utoipa::path(
    post, path = "/api/v1/fleet/release", tag = "actions", request_body = Release,
    responses((status = OK, description = "The uids of those that were released", body = Vec<String>)),
)]
pub(super) async fn release_hosts(
    State(api): State<Api>,
    Asked(caller, Release { reason, key, pattern, hosts }): Asked<Release>,
) -> Answer<Vec<String>> {
    if pattern.trim().is_empty() {
        return Err(ApiError::bad_request("it needs a pattern; `all` matches every host"));
    }
    let (signature, inventory) = (sign(caller, reason, key)?, inventory(&api).await?.unwrap_or_default());
    let released = fleet::release(&api.daemon.store, inventory, &pattern, hosts.as_deref(), &signature).await;
    api.daemon.wake_supervisor.notify_one();
    Ok(Json(released?))
}

async fn inventory(api: &Api) -> Result<Result<Inventory, SourceError>, ApiError> {
    let planner = Arc::clone(&api.daemon.planner);
    Ok(tokio::task::spawn_blocking(move || planner.inventory()).await?)
}

impl From<FleetError> for ApiError {
    fn from(error: FleetError) -> Self {
        match error {
            FleetError::Store(error) => error.into(),
            FleetError::Pattern(_) | FleetError::UnknownTerm(_) => Self::bad_request(error.to_string()),
            FleetError::NothingToRelease(_) | FleetError::Unseen(_) => Self::conflict(error.to_string()),
        }
    }
}
