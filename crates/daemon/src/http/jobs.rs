//! Listing jobs, launching them, and holding their schedules.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::{Extension, Json};
use drover_api::{
    Caller, Deployment, Job, Jobs, Justification, Launch, Permission, Preview, PreviewedGuard, Project,
    Schedule,
};
use drover_model::{ActionKind, Plan, Terms, Timestamp};
use drover_planner::{LaunchError, Launched, Listing};
use drover_store::{NewDeployment, ScheduleState, Signature};
use futures_util::future::join_all;
use serde::Deserialize;
use tokio::task::spawn_blocking;
use utoipa::IntoParams;

use super::Api;
use super::access::{require, require_operator};
use super::actions::{Acted, deployment, refused};
use super::error::{Answer, ApiError};
use super::justification::{Asked, Signed, sign, terms};

/// For the first fetch of a daemon that has just started.
const PATIENCE_FOR_A_LISTING: Duration = Duration::from_secs(2);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub(super) struct JobPath {
    /// A project's name in the settings.
    project: String,
    /// A job's name in its `drover-jobs.yml`.
    name: String,
}

impl JobPath {
    /// Its whole name, if the caller may launch it. One that the caller may not see does not exist.
    fn launchable(&self, caller: &Caller) -> Result<String, ApiError> {
        let job = format!("{}/{}", self.project, self.name);
        match caller.may(Permission::Read, Some(&job)) {
            true => require(caller, Permission::Launch, Some(&job)).map(|()| job),
            false => Err(LaunchError::NoSuchJob(format!("{job:.130}")).into()),
        }
    }
}

/// List the jobs, with their inputs, their last deployment and their next
///
/// They are those of each project's last fetch.
#[utoipa::path(
    get, path = "/api/v1/jobs", tag = "jobs",
    responses((status = OK, description = "By project, in the order of its file", body = Jobs)),
)]
pub(super) async fn list_jobs(State(api): State<Api>, Extension(caller): Extension<Caller>) -> Answer<Jobs> {
    let known =
        Vec::from_iter(api.daemon.planner.projects().settings().filter(|(name, _)| caller.may_know_of(name)));
    let listings = join_all(known.iter().map(|(name, _)| listing(&api, name))).await;
    let mut states = api.daemon.store.schedules(api.simulates, None).await?;
    let last = api.reader.last_of_jobs().await?.into_iter().filter_map(|it| Some((it.job.clone()?, it)));
    let (mut last, mut all) =
        (HashMap::<_, _>::from_iter(last), Jobs { projects: Vec::new(), jobs: Vec::new() });
    for ((project, settings), Listing { jobs, fetched_at, problem }) in known.into_iter().zip(listings) {
        for job in jobs.iter().flat_map(|(_, jobs)| jobs.iter()) {
            let name = format!("{project}/{}", job.name);
            all.jobs.extend(caller.may(Permission::Read, Some(&name)).then(|| Job {
                about: job.about.clone(),
                playbooks: job.selection.playbooks.iter().map(|path| path.display().to_string()).collect(),
                check: job.selection.check,
                inputs: job.inputs.clone(),
                schedule: job.schedule.as_ref().map(|schedule| described(schedule, states.remove(&name))),
                last: last.remove(&name),
                name,
            }));
        }
        all.projects.push(Project {
            name: project.to_owned(),
            commit: jobs.map(|(commit, _)| commit),
            fetched_at: fetched_at.map(Into::into),
            problem,
            refs: settings.refs.clone(),
        });
    }
    Ok(Json(all))
}

async fn listing(api: &Api, project: &str) -> Listing {
    let mut listing = api.daemon.planner.projects().listing(project);
    _ = tokio::time::timeout(PATIENCE_FOR_A_LISTING, listing.wait_for(Listing::is_known)).await;
    listing.borrow().clone()
}

fn described(schedule: &drover_jobs::Schedule, state: Option<ScheduleState>) -> Schedule {
    let (paused_by, skipped) = state.map(|state| (state.paused_by, state.skipped)).unwrap_or_default();
    let next = schedule.next_after(SystemTime::now().into()).filter(|_| paused_by.is_none());
    Schedule { definition: schedule.definition.clone(), next: next.map(Into::into), paused_by, skipped }
}

/// Launch a job
///
/// The daemon fetches its project first, and never runs an older commit in place of the newest.
#[utoipa::path(
    post, path = "/api/v1/jobs/{project}/{name}/launch", tag = "jobs", params(JobPath), request_body = Option<Launch>,
    responses(
        (status = CREATED, description = "The new deployment", body = Deployment),
        (status = OK, description = "The deployment that this key has started before", body = Deployment),
    ),
)]
pub(super) async fn launch(
    State(api): State<Api>,
    Path(path): Path<JobPath>,
    Asked(caller, asked): Asked<Launch>,
) -> Acted<Deployment> {
    let job = path.launchable(&caller)?;
    let (signature, terms) = signed(caller, &asked)?;
    let key = signature.key.clone().unwrap_or_else(|| uuid::Uuid::new_v4().simple().to_string());
    let task_uuid = format!("launch-of-{job}/{key}");
    if let [earlier] = api.daemon.store.find(&task_uuid).await?[..] {
        return Ok((StatusCode::OK, Json(api.reader.deployment(earlier).await?)));
    }
    let (new, _) = plan(&api, job, asked, terms, None).await?;
    let new = NewDeployment { task_uuid, action: ActionKind::Launch, signature: Some(signature), ..new };
    let accepted = api.daemon.accept(&[new]).await?[0];
    let status = if accepted.is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, Json(api.reader.deployment(accepted.id).await?)))
}

/// Tell what a launch would do
///
/// It is refused as the launch would be. Nothing is stored.
#[utoipa::path(
    post, path = "/api/v1/jobs/{project}/{name}/preview", tag = "jobs", params(JobPath), request_body = Option<Launch>,
    responses((status = OK, description = "Its commits, hosts, batches and guards", body = Preview)),
)]
pub(super) async fn preview(
    State(api): State<Api>,
    Path(path): Path<JobPath>,
    Asked(caller, asked): Asked<Launch>,
) -> Answer<Preview> {
    let job = path.launchable(&caller)?;
    let ((_, terms), last_good) = (signed(caller, &asked)?, api.reader.last_good_of(&job).await?);
    let earlier_commit = last_good.as_ref().and_then(|last| last.labels.get("git.commit").cloned());
    let (new, (commit, new_commits)) = plan(&api, job.clone(), asked, terms, earlier_commit).await?;
    let plan = Arc::clone(new.plan.plan());
    let (guards, warnings) = (guards_of(&api, &plan).await?, super::warnings::of(&api, &plan).await?);
    let (check, labels) = (plan.playbook().is_some_and(|it| it.is_check), plan.terms.labels.clone());
    let plays = spawn_blocking(move || super::requests::plays(&plan, "", false)).await?;
    let compared_with = last_good.map(|last| last.id);
    Ok(Json(Preview { job, check, commit, compared_with, new_commits, labels, plays, guards, warnings }))
}

fn signed(caller: Caller, asked: &Launch) -> Result<(Signature, Terms), ApiError> {
    if !asked.overrides.is_empty() {
        require_operator(&caller, "an override")?;
    }
    let signature = sign(caller, asked.reason.clone(), asked.key.clone())?;
    let terms = Terms { at: asked.at.map(Into::into), ..terms(&signature, asked.overrides.clone())? };
    Ok((signature, terms))
}

type History = (drover_api::Commit, Option<Vec<drover_api::Commit>>);

async fn plan(
    api: &Api,
    job: String,
    asked: Launch,
    terms: Terms,
    earlier_commit: Option<String>,
) -> Result<(NewDeployment, History), ApiError> {
    let project = job.split('/').next().unwrap_or_default();
    let (planner, turns) = (Arc::clone(&api.daemon.planner), api.launch_turns.get(project).map(Arc::clone));
    let turn = turns.ok_or_else(|| LaunchError::NoSuchJob(format!("{job:.130}")))?.acquire_owned().await;
    let plan = move || {
        let _turn = turn;
        let Launched { plan, commit, new_commits, .. } =
            planner.launch(&job, &asked, earlier_commit.as_deref())?;
        Ok((deployment(&planner, planner.own_request(job, plan), &terms)?, (commit, new_commits)))
    };
    spawn_blocking(plan).await?
}

async fn guards_of(api: &Api, plan: &Plan) -> Result<Vec<PreviewedGuard>, ApiError> {
    let guards = api.daemon.planner.guards().for_plan(plan);
    if guards.list.is_empty() || plan.terms.rehearsal.is_some() {
        return Ok(Vec::new());
    }
    let queue = api.daemon.store.queue(SystemTime::now().into()).await?;
    let hosts = guards.names(plan, plan.members().map(|(node, _)| node));
    let previewed = guards.over(&hosts, &plan.terms.overrides).map(|guard| PreviewedGuard {
        name: guard.name.clone(),
        hosts: hosts.iter().filter(|host| guard.has(host)).count() as u32,
        max_down: guard.max_down,
        approvals: guard.quorum.as_ref().map_or(0, |quorum| quorum.needed),
        closed: guard.closure(&queue.situation),
    });
    Ok(previewed.collect())
}

/// Let a job's schedule start nothing until it is resumed
#[utoipa::path(
    post, path = "/api/v1/jobs/{project}/{name}/schedule/pause", tag = "jobs", params(JobPath), request_body = Option<Justification>,
    responses((status = NO_CONTENT, description = "It is paused")),
)]
pub(super) async fn pause_schedule(
    State(api): State<Api>,
    Path(path): Path<JobPath>,
    Signed(signature): Signed,
) -> Result<StatusCode, ApiError> {
    set_paused(&api, path, true, &signature).await
}

/// Go on with a job's schedule, from its next due time
#[utoipa::path(
    post, path = "/api/v1/jobs/{project}/{name}/schedule/resume", tag = "jobs", params(JobPath), request_body = Option<Justification>,
    responses((status = NO_CONTENT, description = "It is not paused")),
)]
pub(super) async fn resume_schedule(
    State(api): State<Api>,
    Path(path): Path<JobPath>,
    Signed(signature): Signed,
) -> Result<StatusCode, ApiError> {
    set_paused(&api, path, false, &signature).await
}

async fn set_paused(
    api: &Api,
    JobPath { project, name }: JobPath,
    is_paused: bool,
    signature: &Signature,
) -> Result<StatusCode, ApiError> {
    let (job, store, now) =
        (format!("{project}/{name}"), &api.daemon.store, Timestamp::from(SystemTime::now()));
    // A daemon that has just started may not have stored the schedule yet.
    if api.daemon.planner.projects().settings().any(|(known, _)| known == project)
        && let Some((_, jobs)) = listing(api, &project).await.jobs
    {
        crate::schedules::define(&api.daemon, (&project, api.simulates), &jobs).await?;
    }
    match store.set_schedule_paused((&job, api.simulates), is_paused, signature, now).await? {
        true => Ok(StatusCode::NO_CONTENT),
        false => Err(ApiError::not_found(format!("there is no job {job} with a schedule"))),
    }
}

impl From<LaunchError> for ApiError {
    fn from(error: LaunchError) -> Self {
        match error {
            LaunchError::NoSuchJob(_) => Self::not_found(error.to_string()),
            LaunchError::Moved(_) => Self::conflict(error.to_string()),
            // A status of 500 or more would leave in doubt whether it has started.
            LaunchError::Unavailable(cause) => Self(StatusCode::FAILED_DEPENDENCY, cause),
            LaunchError::Refused(refusal) => refused(refusal),
        }
    }
}
