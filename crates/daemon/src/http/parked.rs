//! Messages from the queue that nobody could be answered for.

use axum::extract::{Path, Query, State};
use axum::{Extension, Json};
use drover_api::{Caller, Page, Paging, Parked};

use super::Api;
use super::access::require_operator;
use super::error::{Answer, ApiError};

/// List parked messages, newest first
#[utoipa::path(
    get, path = "/api/v1/parked", tag = "daemon", params(Paging),
    responses((status = OK, description = "A page of messages", body = Page<Parked>)),
)]
pub(super) async fn list_parked(
    State(api): State<Api>,
    Query(paging): Query<Paging>,
) -> Answer<Page<Parked>> {
    Ok(Json(api.reader.parked(paging).await?))
}

/// Read a parked message's body
///
/// It may hold task parameters, so only an operator may.
#[utoipa::path(
    get, path = "/api/v1/parked/{number}/body", tag = "daemon",
    params(("number" = i64, Path, description = "The message's `id`")),
    responses((status = OK, description = "The body, as it arrived", content_type = "application/octet-stream")),
)]
pub(super) async fn read_parked_body(
    State(api): State<Api>,
    Extension(caller): Extension<Caller>,
    Path(number): Path<i64>,
) -> Result<Vec<u8>, ApiError> {
    require_operator(&caller, "reading a message")?;
    let missing = || ApiError::not_found(format!("there is no parked message {number}"));
    let stored = api.reader.parked_body(number).await?.ok_or_else(missing)?;
    Ok(api.daemon.store.open_parked(stored).await?)
}
