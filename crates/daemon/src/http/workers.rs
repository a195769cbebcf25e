//! The workers that this daemon hears.

use std::time::SystemTime;

use axum::Json;
use axum::extract::State;
use drover_api::Worker;
use drover_model::Timestamp;
use drover_remote::SeenWorker;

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
