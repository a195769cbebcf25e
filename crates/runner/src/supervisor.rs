//! Keeps a runner going for each deployment that this process owns.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use drover_guard::Guards;
use drover_model::DeploymentId;
use drover_store::{Adoption, Held, Lease, Owner, Store, StoreError};
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::GuardFeed;
use crate::abandon::abandon_killed_runs;
use crate::charge::Charge;
use crate::dependencies::{Dependencies, Evaluators, GuardSource, Signals};
use crate::lease::keep_lease;
use crate::outages::patiently;
use crate::probation::Trials;
use crate::runner::Finish;
use crate::strays::kill_strays;

/// How soon a deployment without an owner, or a command given through another process, is noticed.
const POLL: Duration = Duration::from_millis(250);
/// How soon the project of a deployment that has ended is removed.
const TIDYING_POLL: Duration = Duration::from_secs(2);
/// An outage of the database lets every lease run out. This gives their owners time to renew them.
const GRACE_AFTER_AN_OUTAGE: Duration = Duration::from_secs(3);
/// A database that takes longer over these small statements counts as down.
const SILENCE_LIMIT: Duration = Duration::from_secs(5);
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
    dependencies: Arc<Dependencies>,
    wake: Arc<Notify>,
    guards: watch::Receiver<Arc<Guards>>,
    guard_feed: Option<Arc<GuardFeed>>,
    runners: JoinSet<(Lease, Finish)>,
    handle: HashMap<Lease, RunnerHandle>,
    trials: Arc<Trials>,
    hand_over: CancellationToken,
    chores: JoinSet<Infallible>,
}

/// The other end of a runner's [`Signals`]. Dropping it dismisses the runner.
struct RunnerHandle {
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
        dependencies: Dependencies,
        wake: Arc<Notify>,
        guard_source: Option<Arc<dyn GuardSource>>,
    ) -> Result<Self, StoreError> {
        patiently(|| store.renew(&owner)).await?;
        let mut chores = JoinSet::new();
        let (leased, lessee) = (store.clone(), owner.clone());
        chores.spawn(async move { keep_lease(&leased, &lessee).await });
        chores.spawn(keep_tidy(Arc::clone(&dependencies.evaluators)));
        let (news, guards) = watch::channel(Arc::default());
        let guard_feed = guard_source.map(|source| Arc::new(GuardFeed::new(source, news)));
        if let Some(feed) = &guard_feed {
            patiently(|| feed.refresh()).await?;
            chores.spawn(Arc::clone(feed).poll());
            let (store, executor) = (store.clone(), Arc::clone(&dependencies.executor));
            let reporter = Arc::clone(&dependencies.reporter);
            chores.spawn(async move {
                tokio::join!(kill_strays(&store, &*executor), abandon_killed_runs(&store, &*reporter)).0
            });
        }
        let (runners, handle, hand_over) = Default::default();
        Ok(Self {
            store,
            owner,
            dependencies: Arc::new(dependencies),
            wake,
            guards,
            guard_feed,
            runners,
            handle,
            trials: Arc::default(),
            hand_over,
            chores,
        })
    }

    /// Goes on until `hear` breaks off. The runners outlive this future.
    pub async fn supervise<T>(&mut self, duty: Duty, mut hear: impl FnMut(Bulletin) -> ControlFlow<T>) -> T {
        if let Duty::One(lease) = duty {
            self.start_runner(lease, 0, 0);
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
                self.handle.remove(&lease);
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
        let tidy = tokio::time::timeout(RETIRE_DEADLINE, self.dependencies.evaluators.tidy());
        _ = tokio::join!(self.dependencies.executor.flush(), retire, tidy);
    }

    /// The database says what this process owns, so an answer that was lost on the way changes nothing.
    async fn reconcile(&mut self, duty: Duty, adopts: bool) -> Result<(), StoreError> {
        if let (Duty::All(fit), true) = (duty, adopts) {
            self.store.adopt(&self.owner, fit).await?;
        }
        let held = self.store.held(&self.owner).await?;
        let mut earlier = std::mem::take(&mut self.handle);
        for Held { lease, commands, may_proceed, deaths } in held {
            match earlier.remove(&lease) {
                Some(handle) => _ = self.handle.insert(lease, handle),
                None if matches!(duty, Duty::All(_)) => self.start_runner(lease, commands, deaths),
                None => continue,
            }
            let handle = &self.handle[&lease];
            handle.commands.send_if_modified(|known| std::mem::replace(known, commands) != commands);
            if may_proceed {
                handle.may_proceed.notify_one();
            }
        }
        Ok(())
    }

    fn start_runner(&mut self, lease: Lease, commands: u32, deaths: u32) {
        let ((commands, known), may_proceed) = (watch::channel(commands), Arc::new(Notify::new()));
        let signals = Signals {
            commands: known,
            may_proceed: Arc::clone(&may_proceed),
            guards: self.guards.clone(),
            guard_feed: self.guard_feed.clone(),
            hand_over: self.hand_over.clone(),
            stage: watch::Sender::default(),
        };
        let (store, dependencies, dismissal) =
            (self.store.clone(), Arc::clone(&self.dependencies), CancellationToken::new());
        self.handle.insert(
            lease,
            RunnerHandle { commands, may_proceed, _dismissal: dismissal.clone().drop_guard() },
        );
        let (owner, trials) = (self.owner.clone(), Arc::clone(&self.trials));
        self.runners.spawn(async move {
            // The lease is gone too when the runner has just settled the deployment, and is about to say so.
            let dismissed = async {
                dismissal.cancelled().await;
                tokio::time::sleep(DEPARTURE_DEADLINE).await;
            };
            let charge = Charge { store, owner, dependencies, lease, signals };
            tokio::select! {
                finish = charge.take_up(&trials, deaths) => (lease, finish),
                () = dismissed => (lease, Finish::Deposed),
            }
        });
    }
}

async fn keep_tidy(evaluators: Arc<dyn Evaluators>) -> Infallible {
    let mut is_failing = false;
    loop {
        tokio::time::sleep(TIDYING_POLL).await;
        let tidied = evaluators.tidy().await;
        if let (false, Err(error)) = (std::mem::replace(&mut is_failing, tidied.is_err()), tidied) {
            tracing::warn!(%error, "the projects of ended deployments wait to be removed");
        }
    }
}
