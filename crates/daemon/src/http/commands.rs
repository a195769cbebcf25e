//! What operators tell a deployment that has not ended.

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use drover_api::{Action, Deployment, Justification, Overview};
use drover_model::{ActionKind, Command, CommandKind, DeploymentId, DeploymentState, Hold, Origin};
use drover_nailgun::Reports;
use drover_store::{Given, Header, Signature};

use super::Api;
use super::actions::Acted;
use super::error::ApiError;
use super::justification::{Justified, Signed};
use super::subjects::{DeploymentPath, Named};

/// A drover that writes an older one knows no `--after host`.
const FIRST_FORMAT_WITH_HOLDS: i64 = 2;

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
    /// Count towards the approvals that a guard or a canary needs
    approve: "/api/v1/deployments/{id}/approve" => Approve;
    /// End a deployment that awaits approvals
    reject: "/api/v1/deployments/{id}/reject" => Reject;
}

async fn command(
    api: &Api,
    id: DeploymentId,
    kind: CommandKind,
    justified: Justified,
) -> Result<(), ApiError> {
    let (store, Justified { signature, hold, after_host, is_operator }, short) =
        (&api.daemon.store, justified, id.short());
    if let Some(key) = &signature.key
        && (store.has_command(id, key).await?
            || store.find_action(ActionKind::Resume, &id.to_string(), &signature).await?.is_some())
    {
        return Ok(());
    }
    let kind = match (kind, after_host) {
        (CommandKind::Stop, true) => CommandKind::StopAfterHost,
        (CommandKind::Pause, true) => CommandKind::PauseAfterHost,
        (_, true) => return Err(ApiError::bad_request("only a stop and a pause can wait for hosts")),
        (kind, false) => kind,
    };
    let (Overview { deployment, actions, .. }, header) =
        (api.reader.overview(id).await?, store.header(id).await?);
    // A further stop changes nothing, and is recorded only if it has something new to say.
    let is_repeated_stop = deployment.set_aside.is_none()
        && actions.iter().any(|action| {
            matches!(action.kind, ActionKind::Stop | ActionKind::Kill)
                && action.actor == signature.actor
                && (signature.reason.is_none() || action.reason == signature.reason)
        });
    if kind == CommandKind::Resume && !is_operator {
        check_launchers_resume(&deployment, &actions, hold.as_deref(), &signature.actor)?;
    }
    let hold = match kind {
        CommandKind::Resume if deployment.set_aside.is_some() && hold.is_none() => {
            return take_back(api, id, deployment.origin, &signature).await;
        }
        _ if deployment.state.is_final() => {
            return Err(ApiError::conflict(format!("deployment {short} has ended")));
        }
        _ if after_host && header.least_reader < FIRST_FORMAT_WITH_HOLDS => {
            return Err(ApiError::conflict(format!(
                "an older drover may be running deployment {short}, and it cannot wait for hosts"
            )));
        }
        CommandKind::Stop
        | CommandKind::Kill
        | CommandKind::StopAfterHost
        | CommandKind::Pause
        | CommandKind::PauseAfterHost
            if hold.is_some() =>
        {
            return Err(ApiError::bad_request("only a resume and an approval name a hold"));
        }
        CommandKind::Stop | CommandKind::StopAfterHost if is_repeated_stop => return Ok(()),
        CommandKind::Stop | CommandKind::Kill | CommandKind::StopAfterHost => None,
        _ if deployment.state == DeploymentState::Stopping => {
            return Err(ApiError::conflict(format!("deployment {short} is stopping")));
        }
        CommandKind::Pause | CommandKind::PauseAfterHost => None,
        CommandKind::Resume => hold_to_end(&deployment, &actions, hold)?,
        CommandKind::Approve | CommandKind::Reject => {
            hold_to_judge(&deployment, kind, hold, &signature.actor)?
        }
    };
    let command = Command { kind, actor: signature.actor.clone(), reason: signature.reason.clone(), hold };
    store_command(api, id, &command, &signature).await
}

async fn store_command(
    api: &Api,
    id: DeploymentId,
    command: &Command,
    signature: &Signature,
) -> Result<(), ApiError> {
    let store = &api.daemon.store;
    match store.signed_command(id, command, signature).await? {
        Given::Stored => {}
        Given::TooLate => return Err(ApiError::conflict(format!("deployment {} has ended", id.short()))),
        Given::SamePersonAs(other) => {
            let refusal = format!(
                "{} is the same person as {other}, so somebody else must approve it",
                signature.actor
            );
            return Err(ApiError(StatusCode::FORBIDDEN, refusal));
        }
    }
    // No process would hear of it. Abandoning has its commands killed, wherever they are.
    let header = store.header(id).await?;
    if command.kind == CommandKind::Kill && (is_orphan(&header) || header.set_aside.is_some()) {
        drover_runner::abandon(store, &Reports, id, &header, signature).await?;
    }
    Ok(())
}

/// A launcher goes on after its own pause and after its job's canary, but not against somebody who has stepped in.
fn check_launchers_resume(
    deployment: &Deployment,
    actions: &[Action],
    hold: Option<&str>,
    actor: &str,
) -> Result<(), ApiError> {
    let since_the_last_resume =
        actions.rsplit(|action| action.kind == ActionKind::Resume && action.actor != actor).next();
    let mut pauses = since_the_last_resume
        .into_iter()
        .flatten()
        .filter(|it| matches!(it.kind, ActionKind::Pause | ActionKind::PauseAfterHost));
    let may_end_a_pause = hold.is_none_or(|name| name == Hold::OPERATOR);
    let obstacle = match pauses.find(|pause| may_end_a_pause && pause.actor != actor) {
        _ if deployment.set_aside.is_some() => "it is set aside, so only an operator".to_owned(),
        Some(pause) => format!("{} has paused it, so only they or an operator", pause.actor),
        None => return Ok(()),
    };
    Err(ApiError(StatusCode::FORBIDDEN, format!("{obstacle} can resume it")))
}

fn is_orphan(header: &Header) -> bool {
    header.origin == Origin::Run && !header.is_owned && !header.state.is_final()
}

/// A resume is for what its sender could see, and must not end a hold that begins before the runner hears of it.
fn hold_to_end(
    deployment: &Deployment,
    actions: &[Action],
    named: Option<String>,
) -> Result<Option<String>, ApiError> {
    let (holds, short) = (&deployment.holds, deployment.id.short());
    let lasts = |hold: &Hold| {
        ApiError::conflict(format!(
            "no resume ends the hold {} of deployment {short}: {}",
            hold.name, hold.reason
        ))
    };
    match named.map(|name| (holds.iter().find(|hold| hold.name == name), name)) {
        Some((Some(hold), _)) if !hold.ends_by_resume() => Err(lasts(hold)),
        Some((found, name)) if found.is_some() || name == Hold::OPERATOR => Ok(Some(name)),
        Some((_, name)) => {
            let names = Vec::from_iter(holds.iter().map(|hold| hold.name.as_str()));
            let others = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
            Err(ApiError::conflict(format!("deployment {short} has no hold {name}; it has {others}")))
        }
        // With holds in sight the ledger chooses, since it knows of a pause that is still on its way.
        None if deployment.state == DeploymentState::Paused
            && (holds.is_empty() || Hold::first_to_end(holds).is_some()) =>
        {
            Ok(None)
        }
        None => {
            let last =
                actions.iter().rfind(|action| matches!(action.kind, ActionKind::Pause | ActionKind::Resume));
            let may_be_paused = last.is_some_and(|action| action.kind == ActionKind::Pause);
            match holds.first().filter(|_| !may_be_paused && Hold::first_to_end(holds).is_none()) {
                Some(hold) => Err(lasts(hold)),
                None => Ok(Some(Hold::OPERATOR.to_owned())),
            }
        }
    }
}

/// The same holds for an approval.
fn hold_to_judge(
    deployment: &Deployment,
    kind: CommandKind,
    named: Option<String>,
    actor: &str,
) -> Result<Option<String>, ApiError> {
    let meant = deployment.holds.iter().filter(|hold| named.as_ref().is_none_or(|name| *name == hold.name));
    let obstacles = meant.filter_map(|hold| {
        let approval = hold.approval.as_ref()?;
        let obstacle = if kind == CommandKind::Approve {
            approval.obstacle(actor)
        } else {
            (!approval.is_open_to(actor)).then(|| approval.quorum.describe())
        };
        Some(obstacle.map_or(Ok(&hold.name), Err))
    });
    let (open, closed): (Vec<_>, Vec<_>) = obstacles.partition(Result::is_ok);
    match (&open[..], closed.into_iter().find_map(Result::err)) {
        ([Ok(only)], _) => Ok(Some(String::clone(only))),
        ([], Some(obstacle)) => Err(ApiError(StatusCode::FORBIDDEN, obstacle)),
        ([], None) => {
            Err(ApiError::conflict(format!("deployment {} awaits no such approval", deployment.id.short())))
        }
        _ => Ok(None),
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

/// End a deployment that is set aside, or a `drover run` whose process is gone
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
    if store.find_action(ActionKind::Abandon, &id.to_string(), &signature).await?.is_some() {
        return Ok((StatusCode::OK, Json(api.reader.deployment(id).await?)));
    } else if header.set_aside.is_none() && !is_orphan(&header) {
        let because = if header.state.is_final() { "has ended" } else { "is not set aside; stop it instead" };
        return Err(ApiError::conflict(format!("deployment {short} {because}")));
    }
    if !drover_runner::abandon(store, &Reports, id, &header, &signature).await? {
        return Err(ApiError::conflict(format!("deployment {short} has just changed; look at it again")));
    }
    api.daemon.wake_supervisor.notify_one();
    Ok((StatusCode::OK, Json(api.reader.deployment(id).await?)))
}
