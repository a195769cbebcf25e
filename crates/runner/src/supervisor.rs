//! Keeps a runner going for each deployment that this process owns, and sets aside those that cannot be run.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use drover_guard::Guards;
use drover_model::DeploymentId;
use drover_store::{Adoption, Held, Hindrance, Lease, Owner, Store, StoreError};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;

use crate::GuardFeed;
use crate::error::RunError;
use crate::lease::keep_lease;
use crate::patience::patiently;
use crate::runner::{Finish, run};
use crate::strays::put_down_strays;
use crate::surroundings::{GuardSource, Signals, Surroundings};

/// How soon a deployment without an owner, or a command given through another process, is noticed.
const POLL: Duration = Duration::from_millis(250);
/// An outage of the database lets every lease run out. This gives their owners time to renew them.
const GRACE_AFTER_AN_OUTAGE: Duration = Duration::from_secs(3);
/// A database that takes longer over these small statements counts as down.
const SILENCE_LIMIT: Duration = Duration::from_secs(5);
/// A runner that fails this often with no commit between is set aside.
const MOST_FAILURES: u32 = 3;
const PAUSE_AFTER_A_FAILURE: Duration = Duration::from_secs(2);
/// Time for a runner to leave by itself, with its last report confirmed and marked.
const DEPARTURE_DEADLINE: Duration = Duration::from_secs(1);
/// If the database cannot be told within this time, the lease runs out by itself.
const RETIRE_DEADLINE: Duration = Duration::from_secs(2);

/// Which deployments get a runner.
#[derive(Clone, Copy, Debug)]
pub enum Duty {
    /// All that the process owns, and those without an owner that it is fit for.
    All(Adoption),
    One(Lease),
}

#[derive(Debug)]
pub enum Bulletin {
    /// How a look at the database went.
    Database(Result<(), StoreError>),
    Finished(DeploymentId, Finish),
}

pub struct Supervisor {
    store: Store,
    owner: Owner,
    surroundings: Arc<Surroundings>,
    wake: Arc<Notify>,
    guards: watch::Receiver<Arc<Guards>>,
    guard_feed: Option<Arc<GuardFeed>>,
    runners: JoinSet<(Lease, Finish)>,
    reins: HashMap<Lease, Reins>,
    hand_over: CancellationToken,
    chores: JoinSet<Infallible>,
}

/// The other end of a runner's [`Signals`]. Dropping it dismisses the runner.
struct Reins {
    commands: watch::Sender<u32>,
    may_proceed: Arc<Notify>,
    _dismissal: DropGuard,
}

impl Supervisor {
    /// Takes a lease for `owner`, and keeps it. `wake` saves waiting for the next poll. A process that simulates has no
    /// `guard_source`, and does not look after strays either.
    pub async fn start(
        store: Store,
        owner: Owner,
        surroundings: Surroundings,
        wake: Arc<Notify>,
        guard_source: Option<Arc<dyn GuardSource>>,
    ) -> Result<Self, StoreError> {
        patiently(|| store.renew(&owner)).await?;
        let mut chores = JoinSet::new();
        let (leased, lessee) = (store.clone(), owner.clone());
        chores.spawn(async move { keep_lease(&leased, &lessee).await });
        let (news, guards) = watch::channel(Arc::default());
        let guard_feed = guard_source.map(|source| Arc::new(GuardFeed::new(source, news)));
        if let Some(feed) = &guard_feed {
            patiently(|| feed.refresh()).await?;
            chores.spawn(Arc::clone(feed).poll());
            let (store, executor) = (store.clone(), Arc::clone(&surroundings.executor));
            chores.spawn(async move { put_down_strays(&store, &*executor).await });
        }
        let (runners, reins, hand_over) = Default::default();
        Ok(Self {
            store,
            owner,
            surroundings: Arc::new(surroundings),
            wake,
            guards,
            guard_feed,
            runners,
            reins,
            hand_over,
            chores,
        })
    }

    /// Goes on until `hear` breaks off. The runners outlive this future.
    pub async fn supervise<T>(&mut self, duty: Duty, mut hear: impl FnMut(Bulletin) -> ControlFlow<T>) -> T {
        if let Duty::One(lease) = duty {
            self.start_runner(lease);
        }
        let mut next_adoption = Instant::now();
        loop {
            let adopts = Instant::now() >= next_adoption;
            let reconciled = tokio::time::timeout(SILENCE_LIMIT, self.reconcile(duty, adopts)).await;
            let reconciled = reconciled.unwrap_or(Err(StoreError::Silent(SILENCE_LIMIT)));
            match reconciled {
                Ok(()) if adopts => next_adoption = Instant::now() + POLL,
                Ok(()) => {}
                Err(_) => next_adoption = Instant::now() + GRACE_AFTER_AN_OUTAGE,
            }
            if let ControlFlow::Break(end) = hear(Bulletin::Database(reconciled)) {
                return end;
            }
            let first = tokio::select! {
                Some(finished) = self.runners.join_next() => Some(finished),
                _ = tokio::time::timeout(POLL, self.wake.notified()) => None,
            };
            for (lease, finish) in
                first.into_iter().chain(std::iter::from_fn(|| self.runners.try_join_next())).flatten()
            {
                self.reins.remove(&lease);
                if let ControlFlow::Break(end) = hear(Bulletin::Finished(lease.deployment, finish)) {
                    return end;
                }
            }
        }
    }

    /// Lets the runners leave, and gives the lease up. Their tasks run on, for the next owner to collect.
    pub async fn retire(mut self) {
        self.hand_over.cancel();
        _ = tokio::time::timeout(DEPARTURE_DEADLINE, self.runners.join_all()).await;
        self.chores.shutdown().await;
        let retire = tokio::time::timeout(RETIRE_DEADLINE, self.store.retire(&self.owner));
        _ = tokio::join!(self.surroundings.executor.flush(), retire);
    }

    /// The database says what this process owns, so an answer that was lost on the way changes nothing.
    async fn reconcile(&mut self, duty: Duty, adopts: bool) -> Result<(), StoreError> {
        if let (Duty::All(fit), true) = (duty, adopts) {
            self.store.adopt(&self.owner, fit).await?;
        }
        let held = self.store.held(&self.owner).await?;
        let mut earlier = std::mem::take(&mut self.reins);
        for Held { lease, commands, may_proceed } in held {
            match earlier.remove(&lease) {
                Some(reins) => _ = self.reins.insert(lease, reins),
                None if matches!(duty, Duty::All(_)) => self.start_runner(lease),
                None => continue,
            }
            let reins = &self.reins[&lease];
            reins.commands.send_if_modified(|known| std::mem::replace(known, commands) != commands);
            if may_proceed {
                reins.may_proceed.notify_one();
            }
        }
        Ok(())
    }

    fn start_runner(&mut self, lease: Lease) {
        let ((commands, known), may_proceed) = (watch::channel(0), Arc::new(Notify::new()));
        let signals = Signals {
            commands: known,
            may_proceed: Arc::clone(&may_proceed),
            guards: self.guards.clone(),
            guard_feed: self.guard_feed.clone(),
            hand_over: self.hand_over.clone(),
        };
        let (store, surroundings, dismissal) =
            (self.store.clone(), Arc::clone(&self.surroundings), CancellationToken::new());
        self.reins.insert(lease, Reins { commands, may_proceed, _dismissal: dismissal.clone().drop_guard() });
        let owner = self.owner.clone();
        self.runners.spawn(async move {
            // The lease is gone too when the runner has just settled the deployment, and is about to say so.
            let dismissed = async {
                dismissal.cancelled().await;
                tokio::time::sleep(DEPARTURE_DEADLINE).await;
            };
            tokio::select! {
                finish = persevere(store, owner, surroundings, lease, signals) => (lease, finish),
                () = dismissed => (lease, Finish::Deposed),
            }
        });
    }
}

/// While they cannot be read, the last reading holds.
/// Runs the deployment anew after each failure, until that is plainly of no use.
async fn persevere(
    store: Store,
    owner: Owner,
    surroundings: Arc<Surroundings>,
    lease: Lease,
    signals: Signals,
) -> Finish {
    let deployment = lease.deployment.short();
    let (mut failures, mut failed_at) = (0, None);
    loop {
        // In a task of its own, so that a panic counts as a failure.
        let runner =
            AbortOnDropHandle::new(tokio::spawn(run(Arc::clone(&surroundings), lease, signals.clone())));
        let error = match runner.await.unwrap_or_else(|panic| Err(RunError::Panic(panic))) {
            Ok(finish) => return finish,
            Err(error) => error,
        };
        let position = patiently(|| store.header(lease.deployment)).await.ok().map(|header| header.position);
        failures = if std::mem::replace(&mut failed_at, position) == position { failures + 1 } else { 1 };
        let (cause, hindrance) = (error.to_string(), error.hindrance(&owner));
        tracing::error!(deployment, cause, "the runner failed");
        if matches!(hindrance, Hindrance::JournalIsBehind) || failures >= MOST_FAILURES {
            match patiently(|| store.set_aside(lease, &cause, hindrance)).await {
                Ok(true) => return Finish::SetAside(cause),
                Ok(false) => return Finish::Deposed,
                Err(error) => tracing::error!(deployment, %error, "the deployment cannot be set aside"),
            }
        }
        tokio::time::sleep(PAUSE_AFTER_A_FAILURE).await;
    }
}
