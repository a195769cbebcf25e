//! Decide, commit, act.

use std::sync::Arc;
use std::time::Duration;

use drover_engine::Input;
use drover_exec::Entry;
use drover_model::{Attempt, Event, Ledger, Plan};
use drover_store::{Commit, Committed, Lease};
use tokio::sync::watch;
use tokio::time::Instant;

use crate::flights::Flights;
use crate::{Finish, Replica, RunError, Signals, Surroundings, logging, patiently};

/// Bounds one commit, and with it the time that a stop waits for its turn.
const MAX_INPUTS_PER_TURN: usize = 2048;
const PAUSE_AFTER_A_FAILURE: Duration = Duration::from_millis(200);

/// What may be done once a commit is stored, and not before.
enum Act {
    Start(Attempt),
    Forget(Attempt),
    Reconcile,
}

pub(crate) struct Driver {
    surroundings: Arc<Surroundings>,
    lease: Lease,
    signals: Signals,
    /// Wakes the sender, and tells it whether the deployment has ended. None if nobody receives reports.
    has_ended: Option<watch::Sender<bool>>,
    replica: Replica,
    flights: Flights,
    /// Kept until a commit that has seen them is stored.
    inputs: Vec<Input>,
    just_loaded: bool,
}

impl Driver {
    pub(crate) async fn new(
        surroundings: Arc<Surroundings>,
        lease: Lease,
        signals: Signals,
        has_ended: Option<watch::Sender<bool>>,
    ) -> Result<Self, RunError> {
        let plan = patiently(|| surroundings.store.plan(lease.deployment)).await?;
        let replica = load(&surroundings, lease, plan).await?;
        let flights = Flights::new(Arc::clone(&surroundings));
        Ok(Self {
            surroundings,
            lease,
            signals,
            has_ended,
            replica,
            flights,
            inputs: Vec::new(),
            just_loaded: true,
        })
    }

    /// Returns why it left early, or nothing if the deployment has ended.
    pub(crate) async fn run(mut self) -> Result<Option<Finish>, RunError> {
        while !self.ledger().has_ended() {
            if self.just_loaded && self.is_deposed().await? {
                return Ok(Some(Finish::Deposed));
            }
            self.gather().await?;
            if self.signals.hand_over.is_cancelled() {
                return Ok(Some(Finish::HandedOver));
            }
            let (commit, acts) = self.decide()?;
            match self.commit(&commit).await? {
                Committed::Stored => self.act(acts),
                Committed::Outdated => self.reload().await?,
                Committed::Deposed => return Ok(Some(Finish::Deposed)),
            }
        }
        self.wake_sender();
        Ok(None)
    }

    /// A deposed owner reads its successor's starts in the journal. Were it to deliver one, and the node to lose
    /// power, the successor would believe that the attempt had never run.
    async fn is_deposed(&self) -> Result<bool, RunError> {
        let header = patiently(|| self.surroundings.store.header(self.lease.deployment)).await?;
        Ok(header.epoch != self.lease.epoch)
    }

    fn ledger(&self) -> &Ledger {
        self.replica.engine.ledger()
    }

    /// Waits until there is something to decide, and takes all that is waiting. So batches grow with the load, and
    /// no timer delays a quiet deployment.
    async fn gather(&mut self) -> Result<(), RunError> {
        let seen = self.ledger().commands_applied();
        if !self.just_loaded {
            let pause = self.replica.engine.wake_at().map(|at| at.since(self.surroundings.clock.now()));
            tokio::select! {
                biased;
                () = self.signals.hand_over.cancelled() => return Ok(()),
                () = std::future::ready(()), if pause == Some(Duration::ZERO) => {}
                Ok(_) = self.signals.commands.wait_for(|&given| given > seen) => {}
                input = self.flights.next() => self.inputs.push(input?),
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            }
            // The first result wakes this task ahead of those that arrived with it.
            tokio::task::yield_now().await;
        }
        if self.just_loaded || *self.signals.commands.borrow() > seen {
            let commands =
                patiently(|| self.surroundings.store.commands_after(self.lease.deployment, seen)).await?;
            self.inputs.splice(
                ..0,
                commands.into_iter().map(|(number, command)| Input::Command { number, command }),
            );
        }
        while self.inputs.len() < MAX_INPUTS_PER_TURN
            && let Some(input) = self.flights.try_next()?
        {
            self.inputs.push(input);
        }
        Ok(())
    }

    fn decide(&mut self) -> Result<(Commit, Vec<Act>), RunError> {
        // The last owner's clock may have been ahead of this one.
        let now = self.surroundings.clock.now().max(self.replica.at);
        let mut commit = Commit::new(self.replica.position + 1, now);
        let mut acts = Vec::new();
        let mut reconciles = self.just_loaded;
        let reporter = self.has_ended.as_ref().map(|_| &*self.surroundings.reporter);
        self.replica.engine.decide(now, &self.inputs, &mut |ledger, event| {
            match event {
                Event::AttemptStarted { node, .. } => acts.extend(ledger.attempt(node).map(Act::Start)),
                Event::AttemptEnded { node, .. } => acts.extend(ledger.attempt(node).map(Act::Forget)),
                Event::Began | Event::Admitted | Event::Commanded(_) | Event::DrainExpired => {
                    reconciles = true
                }
                _ => {}
            }
            if let Some(reporter) = reporter {
                reporter.observe(ledger, now, &event, &mut commit.parts);
            }
            commit.push(ledger, event);
        })?;
        acts.extend((reconciles && !self.ledger().has_ended()).then_some(Act::Reconcile));
        Ok((commit, acts))
    }

    async fn commit(&mut self, commit: &Commit) -> Result<Committed, RunError> {
        if commit.events.is_empty() {
            return Ok(Committed::Stored);
        }
        let began = Instant::now();
        let committed = match self.surroundings.store.commit(self.lease, commit, self.ledger()).await {
            // Trying the same commit after an outage would start tasks whose time has already run out.
            Err(error) if error.is_transient() => {
                tracing::warn!(%error, "a commit failed, so nothing starts until the journal has been read again");
                tokio::time::sleep(PAUSE_AFTER_A_FAILURE).await;
                Committed::Outdated
            }
            answer => answer?,
        };
        if committed == Committed::Stored {
            (self.replica.position, self.replica.at) = (commit.position, commit.at);
            self.surroundings.observer.committed(&self.replica.engine, commit, began.elapsed());
            commit.events.iter().for_each(|event| logging::log(self.ledger(), event));
            if !commit.parts.is_empty() {
                self.wake_sender();
            }
        }
        Ok(committed)
    }

    fn act(&mut self, acts: Vec<Act>) {
        self.inputs.clear();
        self.just_loaded = false;
        for act in acts {
            match act {
                Act::Start(attempt) => self.flights.attempt(attempt, Entry::Start),
                Act::Forget(attempt) => self.surroundings.executor.forget(&attempt),
                Act::Reconcile => self.flights.reconcile(&self.replica.engine),
            }
        }
    }

    /// The engine has applied events that may not be stored, so it is replaced by one that knows only what is.
    async fn reload(&mut self) -> Result<(), RunError> {
        self.replica = load(&self.surroundings, self.lease, Arc::clone(self.ledger().plan())).await?;
        self.just_loaded = true;
        self.wake_sender();
        Ok(())
    }

    fn wake_sender(&self) {
        if let Some(has_ended) = &self.has_ended {
            has_ended.send_replace(self.ledger().has_ended());
        }
    }
}

async fn load(surroundings: &Surroundings, lease: Lease, plan: Arc<Plan>) -> Result<Replica, RunError> {
    let evaluator = drover_playbook::evaluator(&plan)?;
    let mut replica = Replica::new(lease.deployment, plan);
    if let Some(evaluator) = evaluator {
        replica.engine = replica.engine.with_evaluator(evaluator);
    }
    replica.engine = replica.engine.with_drain_limit(surroundings.drain_limit);
    loop {
        match replica.catch_up(&*surroundings.store).await {
            Ok(()) => break,
            Err(RunError::Store(error)) if error.is_transient() => {
                tokio::time::sleep(PAUSE_AFTER_A_FAILURE).await
            }
            Err(error) => return Err(error),
        }
    }
    if replica.position > 0 {
        tracing::info!(commits = replica.position, "resumed from the journal");
    }
    surroundings.observer.loaded(&replica.engine);
    Ok(replica)
}
