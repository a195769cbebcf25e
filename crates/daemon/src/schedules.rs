//! Starts jobs when they are due. Every daemon tries, and the store lets one of them settle each due time.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use drover_api::Launch;
use drover_jobs::{Jobs, Schedule};
use drover_model::{ActionKind, Origin, SCHEDULE_LABEL, Terms, Timestamp};
use drover_planner::{LaunchError, Planner, Refusal};
use drover_store::{DueTime, NewDeployment, Started, StoreError};
use futures_util::future::join_all;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::handle::Handle;

/// A timer does not follow a clock that is set, or a machine that sleeps.
const LONGEST_SLEEP: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_secs(5);
/// For each project, since planning takes memory.
const PLANNED_AT_ONCE: usize = 2;

struct Scheduled<'a> {
    handle: &'a Handle,
    simulated: bool,
    turns: &'a Semaphore,
    job: String,
    schedule: &'a Schedule,
}

/// What keeps a due time from being settled for now.
#[derive(Debug, thiserror::Error)]
enum Delay {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("{0}")]
    Launch(String),
}

fn now() -> Timestamp {
    SystemTime::now().into()
}

pub(crate) async fn keep_to_schedules(handle: &Handle, project: &str, simulated: bool) -> Infallible {
    let (mut listing, turns) = (handle.planner.projects().listing(project), Semaphore::new(PLANNED_AT_ONCE));
    loop {
        let jobs = listing.borrow_and_update().jobs.clone().map(|(_, jobs)| jobs);
        let defined = jobs.as_deref().map(|jobs| definitions(project, jobs));
        let follow = async {
            let Some(jobs) = &jobs else { return };
            while let Err(error) = define(handle, (project, simulated), jobs).await {
                tracing::debug!(%error, "schedules wait for the database");
                sleep(RETRY_PAUSE).await;
            }
            let all = jobs.iter().filter_map(|job| {
                let (schedule, job) = (job.schedule.as_ref()?, format!("{project}/{}", job.name));
                Some(Scheduled { handle, simulated, turns: &turns, job, schedule }.follow())
            });
            let _: Vec<Infallible> = join_all(all).await;
        };
        let mut seen = jobs.clone();
        let has_changed = listing.wait_for(|listing| match &listing.jobs {
            Some((_, now)) if seen.as_ref().is_none_or(|seen| !Arc::ptr_eq(seen, now)) => {
                Some(definitions(project, seen.insert(Arc::clone(now)))) != defined
            }
            _ => false,
        });
        tokio::select! {
            () = async { drop(has_changed.await) } => {}
            never = async { follow.await; std::future::pending::<Infallible>().await } => match never {},
        }
    }
}

/// By job, each with how late it may begin.
fn definitions(project: &str, jobs: &Jobs) -> HashMap<String, (String, Duration)> {
    let scheduled = jobs.iter().filter_map(|job| Some((&job.name, job.schedule.as_ref()?)));
    scheduled.map(|(name, it)| (format!("{project}/{name}"), (it.definition.clone(), it.lateness))).collect()
}

/// Tells the store of a project's schedules.
pub(crate) async fn define(
    handle: &Handle,
    (project, simulated): (&str, bool),
    jobs: &Jobs,
) -> Result<(), StoreError> {
    let times = definitions(project, jobs).into_iter().map(|(job, (definition, _))| (job, definition));
    handle.store.define_schedules((project, simulated), &times.collect(), now()).await
}

impl Scheduled<'_> {
    /// It asks the database only when a time has come.
    async fn follow(self) -> Infallible {
        let mut delay = None;
        loop {
            let looked_at = now();
            let settled = self.settle(looked_at, delay.as_ref()).await;
            if let Some(cause) = settled.as_ref().err().filter(|_| delay.is_none()) {
                tracing::warn!(job = self.job, %cause, "a job that is due waits");
            }
            delay = settled.err();
            let next = self.schedule.next_after(looked_at).unwrap_or(Timestamp(i64::MAX));
            let wake_at = if delay.is_some() { next.min(now() + RETRY_PAUSE) } else { next };
            while now() < wake_at {
                sleep(wake_at.since(now()).min(LONGEST_SLEEP)).await;
            }
        }
    }

    /// Of several due times that have passed, only the latest runs.
    async fn settle(&self, moment: Timestamp, delay: Option<&Delay>) -> Result<(), Delay> {
        let (store, schedule) = (&self.handle.store, self.schedule);
        let state = store.schedules(self.simulated, Some(&self.job)).await?.remove(&self.job);
        let Some(settled) = state.filter(|it| it.paused_by.is_none()).map(|it| it.settled_until) else {
            return Ok(());
        };
        let Some(due) = schedule.latest(settled, moment) else { return Ok(()) };
        let because = delay.map(|delay| format!(": {delay}")).unwrap_or_default();
        if let Some((first, last)) =
            schedule.next_after(settled).zip(schedule.latest(settled, Timestamp(due.0 - 1)))
        {
            let later = if first == last { String::new() } else { format!(", like all up to {last},") };
            self.skip(
                last,
                format!("the run of {first}{later} had not begun when the next was due{because}"),
            )
            .await?;
        }
        let _turn = self.turns.acquire().await;
        if now() > due + schedule.lateness {
            return self
                .skip(
                    due,
                    format!(
                        "the run of {due} could not begin within {} s{because}",
                        schedule.lateness.as_secs()
                    ),
                )
                .await;
        }
        let started = match store.predecessor(self.due_time(due)).await? {
            Some(earlier) => Started::Behind(earlier),
            None => match self.plan(due).await {
                Ok(Some(new)) => store.start_due_time(&self.handle.owner, self.due_time(due), &new).await?,
                Ok(None) => Started::NotDue,
                Err(LaunchError::Unavailable(cause)) => return Err(Delay::Launch(cause)),
                Err(refusal) => {
                    return self.skip(due, format!("the run of {due} is refused: {refusal}")).await;
                }
            },
        };
        match started {
            Started::Now => {
                self.handle.wake_supervisor.notify_one();
                self.handle.tallies.launches.inc();
                tracing::info!(job = self.job, %due, "a job is due, and has been started");
                Ok(())
            }
            Started::NotDue => Ok(()),
            Started::Behind(earlier) => {
                self.skip(
                    due,
                    format!("at {due} the run before, deployment {}, had not ended", earlier.short()),
                )
                .await
            }
        }
    }

    fn due_time(&self, at: Timestamp) -> DueTime<'_> {
        DueTime { job: &self.job, simulated: self.simulated, definition: &self.schedule.definition, at }
    }

    async fn skip(&self, due: Timestamp, cause: String) -> Result<(), Delay> {
        if self.handle.store.skip_due_time(self.due_time(due), &cause).await? {
            self.handle.tallies.skips.inc();
            tracing::warn!(job = self.job, cause, "a job that was due is skipped");
        }
        Ok(())
    }

    /// None if the newest commit has another schedule, or none.
    async fn plan(&self, due: Timestamp) -> Result<Option<NewDeployment>, LaunchError> {
        let (planner, job, schedule) =
            (Arc::clone(&self.handle.planner), self.job.clone(), self.schedule.clone());
        let planned = tokio::task::spawn_blocking(move || plan(&planner, job, &schedule, due)).await;
        planned.unwrap_or_else(|panic| Err(Refusal::new(panic).into()))
    }
}

fn plan(
    planner: &Planner,
    job: String,
    schedule: &Schedule,
    due: Timestamp,
) -> Result<Option<NewDeployment>, LaunchError> {
    let launched = match planner.launch(&job, &Launch::default(), None) {
        Ok(launched) if launched.schedule.as_ref() == Some(&schedule.definition) => launched,
        Ok(_) | Err(LaunchError::NoSuchJob(_)) => return Ok(None),
        Err(error) => return Err(error),
    };
    let signature = DueTime::signature(Some(schedule.definition.clone()));
    let terms = Terms {
        submitter: Some(signature.actor.clone()),
        labels: [(SCHEDULE_LABEL.to_owned(), due.to_string())].into(),
        begin_by: Some(due + schedule.lateness),
        ..Terms::default()
    };
    let request = planner.own_request(job, launched.plan.on_terms(&terms));
    let new = planner.deployment(request, Origin::Http).map_err(Refusal::new)?;
    match &new.refusal {
        Some(refusal) => Err(Refusal::new(refusal).into()),
        None => Ok(Some(NewDeployment { action: ActionKind::Launch, signature: Some(signature), ..new })),
    }
}
