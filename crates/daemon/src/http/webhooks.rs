//! What webhooks have not been told.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use drover_api::{Caller, Webhook};
use drover_model::ActionKind;
use drover_store::Subject;

use super::Api;
use super::error::{Answer, ApiError};

/// List the webhooks, with what waits or is given up
#[utoipa::path(
    get, path = "/api/v1/webhooks", tag = "daemon",
    responses((status = OK, description = "By name", body = Vec<Webhook>)),
)]
pub(super) async fn list_webhooks(State(api): State<Api>) -> Answer<Vec<Webhook>> {
    let (backlogs, mut listed) = (api.reader.backlogs().await?, Vec::new());
    for webhook in &api.daemon.notifier.webhooks {
        let (name, (waiting, given_up)) =
            (webhook.name.clone(), backlogs.get(&webhook.name).copied().unwrap_or_default());
        let undelivered = api.reader.undelivered(&name).await?;
        listed.push(Webhook {
            name,
            origin: webhook.origin(),
            on: webhook.occasions.clone(),
            waiting,
            given_up,
            undelivered,
        });
    }
    Ok(Json(listed))
}

/// Send a webhook one message, now
#[utoipa::path(
    post, path = "/api/v1/webhooks/{name}/test", tag = "actions",
    params(("name" = String, Path, description = "A webhook's name in the settings")),
    responses((status = NO_CONTENT, description = "Its receiver has taken it")),
)]
pub(super) async fn test_webhook(
    State(api): State<Api>,
    Extension(caller): Extension<Caller>,
    Path(name): Path<String>,
) -> Result<StatusCode, ApiError> {
    let webhook = api.daemon.notifier.webhooks.iter().find(|webhook| webhook.name == name);
    let webhook = webhook.ok_or_else(|| ApiError::not_found(format!("there is no webhook {name}")))?;
    let signature = drover_store::Signature::new(&caller.name, None);
    api.daemon.store.record_action(ActionKind::TestWebhook, Subject::Named(&name), &signature).await?;
    let sent = api.daemon.notifier.test(webhook, &caller.name).await?;
    sent.map(|()| StatusCode::NO_CONTENT).map_err(|cause| {
        ApiError(StatusCode::BAD_GATEWAY, format!("webhook {name} did not take it: {cause}"))
    })
}
