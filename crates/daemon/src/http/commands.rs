//! What operators tell a deployment that has not ended.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use drover_api::{Deployment, Justification};
use drover_model::{Command, CommandKind, DeploymentId, DeploymentState, Hold, Origin};
use drover_nailgun::Reports;
use drover_store::Signature;

use super::Api;
use super::actions::{Acted, Justified, Signed};
use super::error::ApiError;
use super::subjects::{DeploymentPath, Named};

macro_rules! commands {
    ($($(#[doc = $doc:literal])+ $name:ident: $path:literal => $kind:ident;)+) => {$(
        $(#[doc = $doc])+
        #[utoipa::path(
            post, path = $path, tag = "actions", params(DeploymentPath), request_body = Option<Justification>,
            responses((status = ACCEPTED, description = "It is stored, and holds from now on", body = Deployment)),
        )]
        pub(super) async fn $name(State(api): State<Api>, Named(id): Named, justified: Justified) -> Acted<Deployment> {
            command(&api, id, CommandKind::$kind, justified).await?;
            api.daemon.wake_supervisor.notify_one();
            Ok((StatusCode::ACCEPTED, Json(api.reader.deployment(id).await?)))
        }
    )+};
}

commands! {
    /// Start no further task, await the running ones, and end
    stop: "/api/v1/deployments/{id}/stop" => Stop;
    /// Stop, and end the running tasks at once
    kill: "/api/v1/deployments/{id}/kill" => Kill;
    /// Start no further task until a resume
    pause: "/api/v1/deployments/{id}/pause" => Pause;
    /// End one hold, or take back a deployment that is set aside
    resume: "/api/v1/deployments/{id}/resume" => Resume;
}

async fn command(
    api: &Api,
    id: DeploymentId,
    kind: CommandKind,
    justified: Justified,
) -> Result<(), ApiError> {
    let (store, Justified { signature, key, hold }) = (&api.daemon.store, justified);
    if let Some(key) = &key
        && store.has_command(id, key).await?
    {
        return Ok(());
    }
    let hold = match (kind, api.reader.deployment(id).await?) {
        (CommandKind::Resume, Deployment { set_aside: Some(_), origin, .. }) if hold.is_none() => {
            return take_back(api, id, origin, &signature).await;
        }
        (CommandKind::Resume, deployment) => hold_to_end(&deployment, hold)?,
        _ if hold.is_some() => return Err(ApiError::bad_request("only a resume names a hold")),
        _ => None,
    };
    let command = Command { kind, actor: signature.actor, reason: signature.reason, hold };
    match store.command(id, &command, key.as_deref()).await? {
        true => Ok(()),
        false => Err(ApiError::conflict(format!("deployment {} has ended", id.short()))),
    }
}

/// A resume is for what its sender could see, and must not end a hold that begins before the runner hears of it.
fn hold_to_end(deployment: &Deployment, named: Option<String>) -> Result<Option<String>, ApiError> {
    let names = Vec::from_iter(deployment.holds.iter().map(|hold| hold.name.as_str()));
    match named {
        Some(name) if name == Hold::OPERATOR || names.contains(&name.as_str()) => Ok(Some(name)),
        Some(name) => {
            let others = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            Err(ApiError::conflict(format!(
                "deployment {} has no hold {name}; it has {others}",
                deployment.id.short()
            )))
        }
        // With holds in sight the ledger chooses, since it knows of a pause that is still on its way.
        None if deployment.state == DeploymentState::Paused => Ok(None),
        None => Ok(Some(Hold::OPERATOR.to_owned())),
    }
}

async fn take_back(
    api: &Api,
    id: DeploymentId,
    origin: Origin,
    signature: &Signature,
) -> Result<(), ApiError> {
    let short = id.short();
    let obstacle = if api.daemon.store.header(id).await?.is_behind {
        format!("going on could repeat tasks; end it with `drover abandon {short}`")
    } else if origin == Origin::Run {
        format!("no daemon runs it; use `drover run --continue {short}`")
    } else {
        return Ok(api.daemon.store.take_back(id, signature).await.map(drop)?);
    };
    Err(ApiError::conflict(format!("deployment {short} cannot be resumed: {obstacle}")))
}

/// End a deployment that is set aside
///
/// Its journal is not read. A node that was running a task ends `error`, and is held until its command is known to be
/// dead. The others end `stopped`, and the controller gets a final report.
#[utoipa::path(
    post, path = "/api/v1/deployments/{id}/abandon", tag = "actions", params(DeploymentPath),
    request_body = Option<Justification>,
    responses((status = OK, description = "It has ended", body = Deployment)),
)]
pub(super) async fn abandon(
    State(api): State<Api>,
    Named(id): Named,
    Signed(signature): Signed,
) -> Acted<Deployment> {
    let (store, short) = (&api.daemon.store, id.short());
    let header = store.header(id).await?;
    if header.set_aside.is_none() {
        let because = if header.state.is_final() { "has ended" } else { "is not set aside; stop it instead" };
        return Err(ApiError::conflict(format!("deployment {short} {because}")));
    }
    if !drover_runner::abandon(store, &Reports, id, &header, &signature).await? {
        return Err(ApiError::conflict(format!("deployment {short} has just changed; look at it again")));
    }
    api.daemon.wake_supervisor.notify_one();
    Ok((StatusCode::OK, Json(api.reader.deployment(id).await?)))
}
