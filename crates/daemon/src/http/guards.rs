//! Who is down and who waits, and closing a guard by hand.

use std::collections::HashSet;
use std::time::SystemTime;

use axum::Json;
use axum::extract::{Path, State};
use drover_api::{Deployment, DownHost, Guard, Justification, Waiter};
use drover_guard::Applicant;
use drover_model::{Hold, HoldKind};
use drover_store::{Queue, Signature};
use serde::Deserialize;
use utoipa::IntoParams;

use super::Api;
use super::error::{Answer, ApiError};
use super::justification::Signed;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct GuardPath {
    /// A guard's name in the settings.
    name: String,
}

/// List the guards, with who is down and who waits
#[utoipa::path(
    get, path = "/api/v1/guards", tag = "fleet",
    responses((status = OK, description = "By name", body = Vec<Guard>)),
)]
pub(super) async fn list_guards(State(api): State<Api>) -> Answer<Vec<Guard>> {
    survey(&api).await.map(Json)
}

/// Let no unit of a guard begin until it is thawed
#[utoipa::path(
    post, path = "/api/v1/guards/{name}/freeze", tag = "actions", params(GuardPath), request_body = Option<Justification>,
    responses((status = OK, description = "It is frozen", body = Guard)),
)]
pub(super) async fn freeze(
    State(api): State<Api>,
    Path(GuardPath { name }): Path<GuardPath>,
    Signed(signature): Signed,
) -> Answer<Guard> {
    set_frozen(&api, &name, true, &signature).await
}

/// End a guard's freeze
#[utoipa::path(
    post, path = "/api/v1/guards/{name}/thaw", tag = "actions", params(GuardPath), request_body = Option<Justification>,
    responses((status = OK, description = "It is not frozen", body = Guard)),
)]
pub(super) async fn thaw(
    State(api): State<Api>,
    Path(GuardPath { name }): Path<GuardPath>,
    Signed(signature): Signed,
) -> Answer<Guard> {
    set_frozen(&api, &name, false, &signature).await
}

async fn set_frozen(api: &Api, name: &str, is_frozen: bool, signature: &Signature) -> Answer<Guard> {
    let find = async || {
        survey(api)
            .await?
            .into_iter()
            .find(|guard| guard.name == name)
            .ok_or_else(|| ApiError::not_found(format!("there is no guard {name}")))
    };
    find().await?;
    api.daemon.store.set_frozen(name, is_frozen, signature).await?;
    api.daemon.wake_supervisor.notify_one();
    find().await.map(Json)
}

pub(super) async fn survey(api: &Api) -> Result<Vec<Guard>, ApiError> {
    let guards = api.daemon.planner.guards().current();
    if guards.list.is_empty() {
        return Ok(Vec::new());
    }
    let in_line = api.reader.wanted_nodes().await?;
    let (queue, held) =
        (api.daemon.store.queue(SystemTime::now().into()).await?, api.reader.held_deployments().await?);
    let with_strays = HashSet::<_>::from_iter(api.reader.held_hosts(None).await?);
    let mut described = Vec::new();
    for guard in &guards.list {
        let down = queue.situation.down.iter().filter(|(uid, _)| guard.hosts.contains_key(*uid)).filter_map(
            |(uid, down)| {
                Some(DownHost {
                    uid: uid.clone(),
                    since: down.since.into(),
                    deployment: down.busy_in.or(down.broken_in)?,
                    broken: down.awaits_repair(),
                    held: with_strays.contains(uid),
                })
            },
        );
        let mut waiting = Vec::new();
        for deployment in &held {
            let wanted = in_line.get(&deployment.id).map_or(&[][..], Vec::as_slice);
            waiting.extend(waiters(guard, &queue, deployment, wanted));
            waiting.extend(waiter_for_nodes(guard, deployment, wanted));
        }
        waiting.sort_by_key(|waiter| waiter.since);
        described.push(Guard {
            name: guard.name.clone(),
            pattern: guard.pattern.clone(),
            size: guard.hosts.len() as u32,
            max_down: guard.max_down,
            one_at_a_time: guard.one_at_a_time.clone(),
            windows: guard.windows.iter().map(ToString::to_string).collect(),
            approvals: guard.quorum.as_ref().map_or(0, |quorum| quorum.needed),
            approvers: guard.quorum.iter().flat_map(|quorum| quorum.approvers.clone()).collect(),
            closed: guard.closure(&queue.situation),
            down: down.collect(),
            waiting,
            actions: api.reader.guard_actions(&guard.name).await?,
        });
    }
    Ok(described)
}

/// For a deployment that waits until another is done with its nodes, if one of them is the guard's.
fn waiter_for_nodes(
    guard: &drover_guard::Guard,
    deployment: &Deployment,
    wanted: &[String],
) -> Option<Waiter> {
    let hosts = Vec::from_iter(wanted.iter().filter(|host| guard.has(host)).cloned());
    (deployment.waiting_for.is_some() && !hosts.is_empty()).then(|| Waiter {
        deployment: deployment.id,
        name: deployment.name.clone(),
        submitter: deployment.submitter.clone(),
        hold: Hold::new("turn", HoldKind::Room, deployment.reason.clone().unwrap_or_default()),
        hosts,
        since: deployment.accepted_at,
    })
}

/// One for each of the deployment's holds that the guard is behind. One that has given up its nodes until a repair has
/// no units in line, and waits for all that it has `wanted`.
fn waiters(
    guard: &drover_guard::Guard,
    queue: &Queue,
    deployment: &Deployment,
    wanted: &[String],
) -> Vec<Waiter> {
    let is_its = |applicant: &&Applicant| applicant.deployment == deployment.id;
    let stalled = queue.stalled.iter().find(|(applicant, _)| is_its(&applicant));
    let applicant =
        queue.situation.applicants.iter().find(is_its).or(stalled.map(|(applicant, _)| applicant));
    let units = Vec::from_iter(
        applicant
            .iter()
            .flat_map(|it| &it.units)
            .filter(|unit| unit.hosts.iter().any(|host| guard.hosts.contains_key(host))),
    );
    let holds = deployment
        .holds
        .iter()
        .filter(|hold| guard.is_cause_of(hold))
        .chain(stalled.filter(|_| !units.is_empty()).map(|(_, hold)| hold));
    let waiter = |hold: &Hold| Waiter {
        deployment: deployment.id,
        name: deployment.name.clone(),
        submitter: deployment.submitter.clone(),
        hold: hold.clone(),
        hosts: units
            .iter()
            .flat_map(|unit| &unit.hosts)
            .chain(wanted.iter().filter(|_| units.is_empty()))
            .filter(|host| guard.hosts.contains_key(*host))
            .cloned()
            .collect(),
        since: units.iter().map(|unit| unit.since.into()).min().unwrap_or(deployment.accepted_at),
    };
    holds.map(waiter).collect()
}
