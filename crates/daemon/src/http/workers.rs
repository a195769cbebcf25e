//! The zones, and the workers that this daemon hears.

use std::time::SystemTime;

use axum::Json;
use axum::extract::State;
use drover_api::{Worker, Zone};
use drover_model::Timestamp;
use drover_remote::{Party, SeenWorker};

use super::Api;

/// List the workers that this daemon hears
#[utoipa::path(
    get, path = "/api/v1/workers", tag = "daemon",
    responses((status = OK, description = "By zone, and then by name", body = Vec<Worker>)),
)]
pub(super) async fn list_workers(State(api): State<Api>) -> Json<Vec<Worker>> {
    let shown = |SeenWorker { zone, name, release, connections, silence, refusal }| Worker {
        zone: zone.to_string(),
        name,
        version: release,
        connections: connections as u32,
        last_heard: Timestamp::from(SystemTime::now() - silence).into(),
        refusal,
    };
    Json(api.zones.iter().flat_map(|zone| zone.workers()).map(shown).collect())
}

/// List the zones of the settings
#[utoipa::path(
    get, path = "/api/v1/zones", tag = "daemon",
    responses((status = OK, description = "By name", body = Vec<Zone>)),
)]
pub(super) async fn list_zones(State(api): State<Api>) -> Json<Vec<Zone>> {
    let zones = api.zones.iter().map(|zone| Zone {
        name: zone.post().identity().zone.to_string(),
        workers: zone.workers().iter().filter(|worker| worker.serves()).count() as u32,
    });
    Json(zones.collect())
}
