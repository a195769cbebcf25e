//! Keeps one runner going for each deployment that this daemon owns.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use drover_runner::{Finish, Signals, Surroundings};
use drover_store::{Adoption, Held, Lease, StoreError};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::handle::Handle;
use crate::health::Link;

/// How soon a deployment without an owner, or a command given through another daemon, is noticed.
const POLL: Duration = Duration::from_millis(250);
/// An outage of the database lets every lease run out. This gives their owners time to renew them.
const GRACE_AFTER_AN_OUTAGE: Duration = Duration::from_secs(3);
/// A database that takes longer over these small statements counts as down.
const SILENCE_LIMIT: Duration = Duration::from_secs(5);
const PAUSE_AFTER_A_FAULT: Duration = Duration::from_secs(5);
/// Time for a report that is on its way to be confirmed and marked.
const HAND_OVER_DEADLINE: Duration = Duration::from_secs(1);

pub(crate) struct Supervisor {
    handle: Arc<Handle>,
    surroundings: Arc<Surroundings>,
    fit: Adoption,
    runners: HashMap<Lease, Running>,
    hand_over: CancellationToken,
}

struct Running {
    task: AbortOnDropHandle<()>,
    commands: watch::Sender<u32>,
}

impl Supervisor {
    pub(crate) fn new(handle: Arc<Handle>, surroundings: Surroundings, fit: Adoption) -> Self {
        let surroundings = Arc::new(surroundings);
        Self { handle, surroundings, fit, runners: HashMap::new(), hand_over: CancellationToken::new() }
    }

    pub(crate) async fn run(&mut self) -> std::convert::Infallible {
        let mut next_adoption = Instant::now();
        loop {
            let adopts = Instant::now() >= next_adoption;
            if adopts {
                next_adoption = Instant::now() + POLL;
            }
            let reconciled = tokio::time::timeout(SILENCE_LIMIT, self.reconcile(adopts)).await;
            match reconciled.unwrap_or(Err(StoreError::Silent(SILENCE_LIMIT))) {
                Ok(()) => self.handle.health.up(Link::Database),
                Err(error) => {
                    self.handle.health.down(Link::Database, error);
                    next_adoption = Instant::now() + GRACE_AFTER_AN_OUTAGE;
                }
            }
            _ = tokio::time::timeout(POLL, self.handle.wake_supervisor.notified()).await;
        }
    }

    /// Lets the runners leave. Their tasks run on, for the next owner to collect.
    pub(crate) async fn hand_over(self) {
        self.hand_over.cancel();
        let all_left = futures_util::future::join_all(self.runners.into_values().map(|running| running.task));
        _ = tokio::time::timeout(HAND_OVER_DEADLINE, all_left).await;
    }

    /// The database says what this daemon owns, so an answer that was lost on the way changes nothing.
    async fn reconcile(&mut self, adopts: bool) -> Result<(), StoreError> {
        let Handle { store, owner, .. } = &*self.handle;
        self.runners.retain(|_, running| !running.task.is_finished());
        if adopts {
            store.adopt(owner, self.fit).await?;
        }
        let held = store.held(owner).await?;
        let mut earlier = std::mem::take(&mut self.runners);
        for Held { lease, commands } in held {
            let running = earlier.remove(&lease).unwrap_or_else(|| self.start(lease));
            running.commands.send_if_modified(|known| std::mem::replace(known, commands) != commands);
            self.runners.insert(lease, running);
        }
        Ok(())
    }

    fn start(&self, lease: Lease) -> Running {
        let (commands, known) = watch::channel(0);
        let signals = Signals { commands: known, hand_over: self.hand_over.clone() };
        let (handle, surroundings) = (Arc::clone(&self.handle), Arc::clone(&self.surroundings));
        let task = tokio::spawn(async move {
            let deployment = lease.deployment.short();
            // In a task of its own, so that a panic too is logged and paused for.
            let runner =
                AbortOnDropHandle::new(tokio::spawn(drover_runner::run(surroundings, lease, signals)));
            match runner.await.unwrap_or_else(|panic| Err(panic.into())) {
                Ok(Finish::Settled) => handle.wake_stop_answers.notify_one(),
                Ok(Finish::HandedOver) => tracing::info!(deployment, "handed over"),
                Ok(Finish::Deposed) => tracing::warn!(deployment, "another daemon has taken over"),
                Err(error) => {
                    tracing::error!(deployment, %error, "the runner failed, and will resume from the journal");
                    tokio::time::sleep(PAUSE_AFTER_A_FAULT).await;
                }
            }
        });
        Running { task: AbortOnDropHandle::new(task), commands }
    }
}
