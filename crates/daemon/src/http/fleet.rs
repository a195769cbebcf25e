//! What runs where.

use std::sync::Arc;

use axum::extract::{Query, State};
use axum::{Extension, Json};
use drover_api::{Caller, Host, InventoryState, Permission, Release};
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
    /// Only those that a job's last check would change.
    #[serde(default)]
    drifted: bool,
}

/// List each host's last deployment, state and labels
#[utoipa::path(
    get, path = "/api/v1/fleet", tag = "fleet", params(FleetQuery),
    responses((status = OK, description = "By name", body = Vec<Host>)),
)]
pub(super) async fn list_hosts(
    State(api): State<Api>,
    Query(FleetQuery { pattern, search, drifted }): Query<FleetQuery>,
) -> Answer<Vec<Host>> {
    let mut fleet = Fleet::read(&api.reader, inventory(&api).await?).await?;
    let select = move || {
        let pattern = pattern.filter(|pattern| !pattern.trim().is_empty());
        pattern.iter().try_for_each(|pattern| fleet.keep_matching(pattern))?;
        search.iter().for_each(|word| fleet.keep_found(word));
        match (fleet.into_hosts(), pattern) {
            (hosts, Some(pattern)) if hosts.is_empty() => {
                Err(ApiError::not_found(format!("the pattern `{pattern}` matches no host")))
            }
            (hosts, _) => {
                Ok(Json(hosts.into_iter().filter(|host| !drifted || !host.drifted.is_empty()).collect()))
            }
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
    let (problem, reader) = (refresh(&api).await?, api.daemon.planner.inventory_reader());
    let is_operator = caller.may(Permission::Operate, None);
    Ok(Json(InventoryState {
        problem: problem.map(|error| {
            if is_operator { error.to_string() } else { "an operator's token is told why".to_owned() }
        }),
        read_at: reader.last_good().map(|reading| reading.at.into()),
        is_dynamic: reader.is_dynamic(),
    }))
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
    let (signature, inventory) = (sign(caller, reason, key)?, inventory(&api).await?);
    let released = fleet::release(&api.daemon.store, inventory, &pattern, hosts.as_deref(), &signature).await;
    api.daemon.wake_supervisor.notify_one();
    Ok(Json(released?))
}

/// Why the latest reading has failed, if it has.
async fn refresh(api: &Api) -> Result<Option<SourceError>, ApiError> {
    let reader = Arc::clone(api.daemon.planner.inventory_reader());
    Ok(tokio::task::spawn_blocking(move || reader.read_unless_dynamic().err()).await?)
}

/// Its last good reading. What deployments have done is known without any.
async fn inventory(api: &Api) -> Result<Inventory, ApiError> {
    refresh(api).await?;
    Ok(api
        .daemon
        .planner
        .inventory_reader()
        .last_good()
        .map(|it| Inventory::clone(&it.inventory))
        .unwrap_or_default())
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
