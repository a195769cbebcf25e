//! Decide, commit, act.

use std::sync::Arc;
use std::time::Duration;

use drover_engine::Input;
use drover_exec::Entry;
use drover_model::{Attempt, Event, Ledger, Plan};
use drover_store::{Commit, Committed, Lease};
use tokio::sync::watch;

use crate::flights::Flights;
use crate::scribe::{PAUSE_AFTER_A_FAILURE, Scribe};
use crate::{Finish, Replica, RunError, Signals, Surroundings, patiently};

/// What the engine has made of some inputs.
struct Turn {
    /// Kept in case the commit is not stored.
    inputs: Vec<Input>,
    commit: Commit,
    acts: Acts,
}

/// What may be done once a commit is stored, and not before.
#[derive(Default)]
struct Acts {
    start: Vec<Attempt>,
    forget: Vec<Attempt>,
    report: bool,
    /// Take up all that the engine waits for. It must not be ahead of the journal then.
    reconcile: bool,
}

pub(crate) struct Driver {
    surroundings: Arc<Surroundings>,
    lease: Lease,
    signals: Signals,
    /// Wakes the sender, and tells it whether the deployment has ended. None if nobody receives reports.
    has_ended: Option<watch::Sender<bool>>,
    replica: Replica,
    scribe: Arc<Scribe>,
    flights: Flights,
    /// For the next turn.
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
            scribe: Scribe::new(&surroundings, lease, replica.engine.ledger()),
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
        let mut ahead = None;
        while ahead.is_some() || !self.ledger().has_ended() {
            if self.just_loaded && self.is_deposed().await? {
                return Ok(Some(Finish::Deposed));
            }
            if ahead.is_none() {
                self.gather().await?;
            }
            if self.signals.hand_over.is_cancelled() {
                return Ok(Some(Finish::HandedOver));
            }
            let Turn { inputs, commit, acts } = ahead.take().map_or_else(|| self.decide(), Ok)?;
            let storing = self.scribe.store(commit);
            if !acts.reconcile {
                ahead = self.decide_ahead().await?;
            }
            match storing.await?? {
                Committed::Stored => self.act(acts),
                Committed::Outdated => {
                    let later = ahead.take().into_iter().flat_map(|turn| turn.inputs);
                    self.inputs.splice(..0, inputs.into_iter().chain(later));
                    self.reload().await?;
                }
                Committed::Deposed => return Ok(Some(Finish::Deposed)),
            }
        }
        self.wake_sender(true);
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
                () = std::future::ready(()), if pause == Some(Duration::ZERO) || !self.inputs.is_empty() => {}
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
        self.take_waiting_inputs()
    }

    fn take_waiting_inputs(&mut self) -> Result<(), RunError> {
        while self.inputs.len() < self.surroundings.inputs_per_turn
            && let Some(input) = self.flights.try_next()?
        {
            self.inputs.push(input);
        }
        Ok(())
    }

    /// Decides while the last turn is being stored, if a whole turn's inputs wait. Fewer gain more by waiting for
    /// others to join them.
    async fn decide_ahead(&mut self) -> Result<Option<Turn>, RunError> {
        // The commit gets under way first.
        tokio::task::yield_now().await;
        self.take_waiting_inputs()?;
        let knows_all_commands = *self.signals.commands.borrow() <= self.ledger().commands_applied();
        let is_due = knows_all_commands && self.inputs.len() >= self.surroundings.inputs_per_turn;
        is_due.then(|| self.decide()).transpose()
    }

    fn decide(&mut self) -> Result<Turn, RunError> {
        // The last owner's clock may have been ahead of this one.
        let now = self.surroundings.clock.now().max(self.replica.at);
        let mut commit = Commit::new(self.replica.position + 1, now);
        let mut acts = Acts { reconcile: self.just_loaded, ..Acts::default() };
        let inputs = std::mem::take(&mut self.inputs);
        let reporter = self.has_ended.as_ref().map(|_| &*self.surroundings.reporter);
        self.replica.engine.decide(now, &inputs, &mut |ledger, event| {
            match event {
                Event::AttemptStarted { node, .. } => acts.start.extend(ledger.attempt(node)),
                Event::AttemptEnded { node, .. } => acts.forget.extend(ledger.attempt(node)),
                Event::Began | Event::Admitted | Event::Commanded(_) | Event::DrainExpired => {
                    acts.reconcile = true
                }
                _ => {}
            }
            if let Some(reporter) = reporter {
                reporter.observe(ledger, now, &event, &mut commit.parts);
            }
            commit.push(ledger, event);
        })?;
        acts.report = !commit.parts.is_empty();
        if !commit.events.is_empty() {
            (self.replica.position, self.replica.at) = (commit.position, commit.at);
        }
        Ok(Turn { inputs, commit, acts })
    }

    fn act(&mut self, acts: Acts) {
        self.just_loaded = false;
        acts.start.into_iter().for_each(|attempt| self.flights.attempt(attempt, Entry::Start));
        acts.forget.iter().for_each(|attempt| self.surroundings.executor.forget(attempt));
        if acts.report {
            self.wake_sender(false);
        }
        if acts.reconcile && !self.ledger().has_ended() {
            self.flights.reconcile(&self.replica.engine);
        }
    }

    /// The engine has applied events that may not be stored, so it is replaced by one that knows only what is.
    async fn reload(&mut self) -> Result<(), RunError> {
        self.replica = load(&self.surroundings, self.lease, Arc::clone(self.ledger().plan())).await?;
        self.scribe = Scribe::new(&self.surroundings, self.lease, self.ledger());
        self.just_loaded = true;
        self.wake_sender(false);
        Ok(())
    }

    fn wake_sender(&self, has_ended: bool) {
        if let Some(sender) = &self.has_ended {
            sender.send_replace(has_ended);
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
    surroundings.observer.loaded(replica.engine.ledger());
    Ok(replica)
}
