//! The audit trail.

use axum::Json;
use axum::extract::{Query, State};
use drover_api::{AuditEntry, Page, Paging, Time};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Api;
use super::error::Answer;

#[derive(Deserialize, IntoParams)]
pub(super) struct AuditQuery {
    /// Leave out what was done before.
    since: Option<Time>,
}

/// List all actions, newest first
#[utoipa::path(
    get, path = "/api/v1/audit", tag = "daemon", params(AuditQuery, Paging),
    responses((status = OK, description = "A page of actions", body = Page<AuditEntry>)),
)]
pub(super) async fn list_actions(
    State(api): State<Api>,
    Query(AuditQuery { since }): Query<AuditQuery>,
    Query(paging): Query<Paging>,
) -> Answer<Page<AuditEntry>> {
    Ok(Json(api.reader.audit_trail(since.map(Into::into).unwrap_or_default(), paging).await?))
}
