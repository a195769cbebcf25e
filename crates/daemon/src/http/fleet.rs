//! What runs where.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use drover_api::Host;
use drover_inventory::Inventory;
use serde::Deserialize;
use utoipa::IntoParams;

use super::Api;
use super::error::{Answer, ApiError};

#[derive(Deserialize, IntoParams)]
pub(super) struct FleetQuery {
    /// A host pattern, on the daemon's inventory and the hosts that deployments have had.
    pattern: Option<String>,
}

/// List each host's last deployment, state and labels
#[utoipa::path(
    get, path = "/api/v1/fleet", tag = "fleet", params(FleetQuery),
    responses((status = OK, description = "By name", body = Vec<Host>)),
)]
pub(super) async fn list_hosts(
    State(api): State<Api>,
    Query(FleetQuery { pattern }): Query<FleetQuery>,
) -> Answer<Vec<Host>> {
    let planner = Arc::clone(&api.daemon.planner);
    // What deployments have done is known without an inventory, which may be one that only playbooks can read.
    let inventory = tokio::task::spawn_blocking(move || planner.inventory().unwrap_or_default());
    let (known, inventory) = (api.reader.hosts(None).await?, inventory.await?);
    tokio::task::spawn_blocking(move || select(known, inventory, pattern)).await?.map(Json)
}

fn select(
    known: Vec<Host>,
    mut inventory: Inventory,
    pattern: Option<String>,
) -> Result<Vec<Host>, ApiError> {
    let listed = inventory.hosts().map(|uid| Host { uid: uid.to_owned(), ..Host::default() });
    let mut hosts = BTreeMap::from_iter(listed.chain(known).map(|host| (host.uid.clone(), host)));
    if let Some(pattern) = pattern.filter(|pattern| !pattern.trim().is_empty()) {
        for uid in Vec::from_iter(hosts.keys().filter(|uid| !inventory.lists(uid))) {
            inventory.add_host(uid, &[], Default::default());
        }
        let selected = HashSet::<_>::from_iter(
            inventory.select(&pattern).map_err(|error| ApiError::bad_request(error.to_string()))?,
        );
        hosts.retain(|uid, _| selected.contains(uid.as_str()));
        if hosts.is_empty() {
            return Err(ApiError::not_found(format!("the pattern `{pattern}` matches no host")));
        }
    }
    Ok(hosts.into_values().collect())
}
