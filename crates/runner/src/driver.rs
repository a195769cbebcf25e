//! Decide, commit, act.

use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff};
use drover_engine::Input;
use drover_exec::{Approach, History, SteadyClock};
use drover_guard::Guards;
use drover_model::playbook::Evaluator;
use drover_model::{Command, CommandKind, Ledger, Plan, Program, Rehearsal, ServedZones};
use drover_store::{Committed, FORMAT, Header, Lease, StoreError};
use tokio::sync::watch;

use crate::admission::Waiter;
use crate::commit_writer::{CommitWriter, Storing};
use crate::dependencies::{Dependencies, Signals, StartupStage};
use crate::error::RunError;
use crate::in_flight::InFlight;
use crate::outages::{BACKOFF, patiently};
use crate::recovery;
use crate::replica::{Replica, off_the_workers};
use crate::room::WantedRoom;
use crate::snapshot_keeper::SnapshotKeeper;
use crate::turn::{Acts, Turn};

/// A checkpoint copies every node, so for each this many of them it is made less often.
const NODES_PER_CHECKPOINT: usize = 16_384;

pub(crate) enum Departure {
    Ended,
    HandedOver,
    Deposed,
}

/// A turn whose commit is on its way to the store.
struct Pending {
    /// Kept in case the commit is not stored.
    inputs: Vec<Input>,
    /// None for a turn without events.
    position: Option<u64>,
    /// How many commands the commit takes into account.
    commands: u32,
    acts: Acts,
    storing: Storing,
}

pub(crate) struct Driver {
    dependencies: Arc<Dependencies>,
    lease: Lease,
    signals: Signals,
    /// Wakes the sender, and tells it whether the deployment has ended. None if nobody receives reports.
    outbox: Option<watch::Sender<bool>>,
    replica: Replica,
    /// As it was accepted.
    plan: Arc<Plan>,
    /// One that knows no event. Its duplicates share its helper, and the plugins that are running there. A
    /// playbook gets it only with its nodes, so that waiting costs no process and no copy of its project.
    evaluator: Option<Box<dyn Evaluator>>,
    /// The source of the guards, which for a simulation never has any.
    guard_news: watch::Receiver<Arc<Guards>>,
    served_zones: watch::Receiver<ServedZones>,
    /// A state that is certainly stored, so that a rejected commit costs no replay of the whole journal.
    checkpoint: Option<Replica>,
    snapshot_keeper: SnapshotKeeper,
    /// The last commit that is known to be stored.
    stored: u64,
    /// An older drover could still adopt the deployment.
    raises_reader: bool,
    /// What earlier owners have started, until the nodes have been asked whether they agree.
    unsurveyed: Option<Arc<History>>,
    /// It is never behind the journal, though the last owner's clock may have been ahead of this machine's.
    clock: SteadyClock,
    commit_writer: CommitWriter,
    in_flight: InFlight,
    /// For the next turn.
    inputs: Vec<Input>,
    just_loaded: bool,
    /// The position and the commands of the last commit that the database has called outdated.
    last_outdated: Option<(u64, u32)>,
    /// The pauses between commits, while they fail.
    outage: Option<ExponentialBackoff>,
}

impl Driver {
    pub(crate) async fn new(
        dependencies: Arc<Dependencies>,
        lease: Lease,
        header: &Header,
        signals: Signals,
        outbox: Option<watch::Sender<bool>>,
    ) -> Result<Self, RunError> {
        let plan = patiently(|| dependencies.store.plan(lease.deployment)).await?;
        let passes_guards =
            header.simulated || !matches!(plan.terms.rehearsal, None | Some(Rehearsal::Check));
        let guard_news =
            if passes_guards { watch::channel(Arc::default()).1 } else { signals.guards.clone() };
        let evaluator = match plan.playbook().is_some()
            && recovery::was_admitted(&dependencies, lease.deployment).await?
        {
            true => recovery::prepare(&dependencies, &signals, lease.deployment, &plan).await?,
            false => None,
        };
        let mut replica =
            recovery::blank(&dependencies, lease.deployment, Arc::clone(&plan), evaluator.as_deref());
        recovery::replay(&dependencies, &mut replica, 0).await?;
        if replica.position > 0 {
            tracing::info!(commits = replica.position, "resumed from the journal");
        }
        let taken_up_at = dependencies.clock.now().max(replica.at);
        let is_inherited = lease.epoch > Lease::FIRST_EPOCH || replica.position > 0;
        let history = is_inherited.then(|| Arc::new(recovery::history(&replica, taken_up_at)));
        let ledger = replica.engine.ledger();
        if is_inherited && plan.terms.rehearsal.is_none() && !guard_news.borrow().list.is_empty() {
            let with_room = ledger
                .plan()
                .members()
                .filter(|&(node, _)| ledger.node(node).has_room() && !ledger.node(node).state.is_final());
            let guards = Arc::clone(&guard_news.borrow());
            let with_room =
                guards.names(ledger.plan(), with_room.map(|(node, _)| node)).into_iter().collect();
            patiently(|| dependencies.store.keep_room_of(lease, &with_room)).await?;
        }
        let waiter = Waiter {
            dependencies: Arc::clone(&dependencies),
            lease,
            may_proceed: Arc::clone(&signals.may_proceed),
            guards: guard_news.clone(),
            guard_feed: signals.guard_feed.clone().filter(|_| !passes_guards),
        };
        Ok(Self {
            commit_writer: CommitWriter::new(&dependencies, lease, replica.engine.ledger()),
            snapshot_keeper: SnapshotKeeper::new(&dependencies.store, lease),
            in_flight: InFlight::new(waiter, history.clone()),
            guard_news,
            served_zones: dependencies.executor.served_zones(),
            dependencies,
            lease,
            signals,
            outbox,
            replica,
            plan,
            evaluator,
            checkpoint: None,
            stored: header.position,
            raises_reader: header.least_reader < FORMAT,
            unsurveyed: history,
            clock: SteadyClock::set_to(taken_up_at),
            inputs: Vec::new(),
            just_loaded: true,
            last_outdated: None,
            outage: None,
        })
    }

    pub(crate) async fn run(mut self) -> Result<Departure, RunError> {
        let mut ahead = None;
        while ahead.is_some() || !self.ledger().has_ended() {
            if self.just_loaded && !self.may_go_on().await? {
                return Ok(Departure::Deposed);
            }
            if ahead.is_none() {
                self.renew_checkpoint();
                self.gather().await?;
                if self.lacks_evaluator() && self.inputs.iter().any(is_admission) {
                    self.take_evaluator().await?;
                    continue;
                }
            }
            let Pending { inputs, position, commands, acts, storing } = match ahead.take() {
                Some(pending) => pending,
                None if self.signals.hand_over.is_cancelled() => return Ok(Departure::HandedOver),
                None => self.decide().await?,
            };
            if !acts.reconcile {
                ahead = self.decide_ahead().await?;
            }
            match storing.await? {
                Ok(Committed::Stored) => {
                    self.act(position, acts);
                    continue;
                }
                Ok(Committed::Deposed) => return Ok(Departure::Deposed),
                Ok(Committed::Outdated) => self.note_outdated(position.unwrap_or_default(), commands)?,
                // Trying the same commit after an outage would start tasks whose time has already run out.
                Err(RunError::Store(error)) if error.is_transient() => self.sit_out(error).await,
                Err(error) => return Err(error),
            }
            let later = ahead.take().into_iter().flat_map(|turn| turn.inputs);
            self.inputs.splice(..0, inputs.into_iter().chain(later));
            self.reload().await?;
        }
        self.wake_sender(true);
        Ok(Departure::Ended)
    }

    /// A deposed owner reads its successor's starts in the journal. Were it to deliver one, and the node to lose
    /// power, the successor would believe that the attempt had never run.
    async fn may_go_on(&mut self) -> Result<bool, RunError> {
        let header = patiently(|| self.dependencies.store.header(self.lease.deployment)).await?;
        if header.epoch != self.lease.epoch {
            return Ok(false);
        } else if header.position < self.stored {
            return Err(RunError::CommitsAreLost);
        } else if self.replica.position < self.stored {
            return Err(self.replica.missing_commit());
        }
        self.stored = self.replica.position;
        if let Some(history) = self.unsurveyed.take() {
            let survey = recovery::survey(&self.dependencies, self.ledger(), &history);
            self.signals.hand_over.run_until_cancelled(survey).await.transpose()?;
        }
        Ok(true)
    }

    fn ledger(&self) -> &Ledger {
        self.replica.engine.ledger()
    }

    fn lacks_evaluator(&self) -> bool {
        self.evaluator.is_none() && self.plan.playbook().is_some()
    }

    async fn take_evaluator(&mut self) -> Result<(), RunError> {
        self.evaluator =
            recovery::prepare(&self.dependencies, &self.signals, self.lease.deployment, &self.plan).await?;
        self.checkpoint = None;
        self.reload().await
    }

    /// Follows a wall clock that has jumped ahead only while no timer can be running, or past the last moment to begin.
    fn catch_up_with_the_wall_clock(&mut self) {
        let (wall, own) = (self.dependencies.clock.now(), self.clock.now());
        let is_overdue =
            self.ledger().last_moment_to_begin().is_some_and(|moment| own < moment && moment <= wall);
        if wall > own && (is_overdue || !self.ledger().is_admitted()) {
            self.clock = SteadyClock::set_to(wall);
        }
    }

    fn checkpoint_is_due(&self) -> bool {
        let covered = self.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.events);
        let size = 1 + self.ledger().plan().nodes.len() / NODES_PER_CHECKPOINT;
        self.replica.events - covered >= size * self.dependencies.limits.events_per_checkpoint
    }

    /// The replica must not be ahead of the journal.
    fn renew_checkpoint(&mut self) {
        if self.checkpoint_is_due() {
            // The older one is stored, so that a replay from it still finds the attempts that are yet to be forgotten.
            self.checkpoint.take().into_iter().for_each(|older| self.snapshot_keeper.offer(older));
            self.checkpoint = Some(self.replica.duplicate());
        }
    }

    /// Waits until there is something to decide, and takes all that is waiting. So batches grow with the load, and
    /// no timer delays a quiet deployment.
    async fn gather(&mut self) -> Result<(), RunError> {
        let seen = self.ledger().commands_applied();
        if !self.just_loaded {
            let pause = self.replica.engine.wake_at().map(|at| at.since(self.clock.now()));
            tokio::select! {
                biased;
                () = self.signals.hand_over.cancelled() => return Ok(()),
                () = std::future::ready(()), if pause == Some(Duration::ZERO) || !self.inputs.is_empty() => {}
                Ok(_) = self.signals.commands.wait_for(|&given| given > seen) => {}
                Ok(()) = self.guard_news.changed() => {}
                Ok(()) = self.served_zones.changed() => {}
                input = self.in_flight.next() => self.inputs.push(input?),
                () = tokio::time::sleep(pause.unwrap_or_default()), if pause.is_some() => {}
            }
            // The first result wakes this task ahead of those that arrived with it.
            tokio::task::yield_now().await;
        }
        let given = *self.signals.commands.borrow();
        if self.just_loaded || given > seen {
            let commands =
                patiently(|| self.dependencies.store.commands_after(self.lease.deployment, seen)).await?;
            if given > seen && commands.first().is_none_or(|(first, _)| *first != seen + 1) {
                return Err(StoreError::damaged(format!("command {} is missing", seen + 1)).into());
            }
            let may_begin_work = |(_, command): &(u32, Command)| {
                matches!(command.kind, CommandKind::Resume | CommandKind::Approve)
            };
            if let Some(feed) =
                self.signals.guard_feed.as_ref().filter(|_| commands.iter().any(may_begin_work))
            {
                patiently(|| feed.refresh()).await?;
            }
            self.inputs.splice(
                ..0,
                commands.into_iter().map(|(number, command)| Input::Command { number, command }),
            );
        }
        self.take_waiting_inputs().map(drop)
    }

    /// True if they make a whole turn.
    fn take_waiting_inputs(&mut self) -> Result<bool, RunError> {
        let limits = &self.dependencies.limits;
        let mut bytes: usize = self.inputs.iter().map(Input::weight).sum();
        while self.inputs.len() < limits.inputs && bytes < limits.bytes {
            let Some(input) = self.in_flight.try_next()? else { return Ok(false) };
            bytes += input.weight();
            self.inputs.push(input);
        }
        Ok(true)
    }

    /// Decides while the last turn is being stored, if a whole turn's inputs wait. Fewer gain more by waiting for
    /// others to join them.
    async fn decide_ahead(&mut self) -> Result<Option<Pending>, RunError> {
        // The commit gets under way first.
        tokio::task::yield_now().await;
        let is_whole = self.take_waiting_inputs()?;
        let knows_all_commands = *self.signals.commands.borrow() <= self.ledger().commands_applied();
        let must_pause =
            self.checkpoint_is_due() || self.lacks_evaluator() || self.signals.hand_over.is_cancelled();
        if is_whole && knows_all_commands && !must_pause { self.decide().await.map(Some) } else { Ok(None) }
    }

    async fn decide(&mut self) -> Result<Pending, RunError> {
        self.catch_up_with_the_wall_clock();
        let Dependencies { reporter, limits, .. } = &*self.dependencies;
        let now = self.clock.now().max(self.replica.at);
        let has_templates = matches!(self.ledger().plan().program, Program::Playbook(_));
        let (inputs, reporter) =
            (std::mem::take(&mut self.inputs), self.outbox.as_ref().map(|_| &**reporter));
        let guards = Arc::clone(&self.guard_news.borrow_and_update());
        if !self.replica.engine.goes_by(&guards) {
            off_the_workers(|| self.replica.engine.set_guards(&guards));
        }
        self.replica.engine.set_served_zones(self.served_zones.borrow_and_update().clone());
        let mut take = || Turn::take(&mut self.replica, now, &inputs, reporter, limits);
        // A graph's turn is over sooner than another thread could take this one's place.
        let Turn { mut commit, mut acts } = if has_templates { off_the_workers(take) } else { take() }?;
        let ledger = self.replica.engine.ledger();
        acts.wanted = (!ledger.has_ended()).then(|| WantedRoom::of(&self.replica.engine, &guards));
        acts.reconcile |= self.just_loaded;
        (commit.raises_reader, commit.guards) = (self.raises_reader, guards);
        let position = (!commit.events.is_empty()).then_some(commit.position);
        let storing = self.commit_writer.store(commit, ledger).await;
        Ok(Pending { inputs, position, commands: ledger.commands_applied(), acts, storing })
    }

    fn act(&mut self, position: Option<u64>, acts: Acts) {
        self.just_loaded = false;
        let is_at_rest = self.ledger().busy_nodes() == 0 && !self.ledger().may_advance();
        self.signals.report(if position.is_some() || is_at_rest {
            StartupStage::Safe
        } else {
            StartupStage::Loaded
        });
        if let Some(position) = position {
            (self.stored, self.raises_reader, self.outage) = (position, false, None);
        }
        // First, since the next attempt may close the connection that this needs.
        acts.forget.iter().for_each(|attempt| self.dependencies.executor.forget(attempt));
        acts.start
            .into_iter()
            .for_each(|attempt| self.in_flight.attempt(attempt, Approach::Start, self.clock));
        acts.ask.into_iter().for_each(|question| self.in_flight.ask(self.replica.engine.ledger(), question));
        acts.wanted.into_iter().for_each(|wanted| self.in_flight.wanted(wanted));
        if acts.report {
            self.wake_sender(false);
        }
        if acts.reconcile && !self.ledger().has_ended() {
            self.in_flight.reconcile(self.replica.engine.ledger(), self.clock);
        }
    }

    /// What outdates a commit is read before the next is made, so the same one can be outdated twice only if that
    /// cannot be read.
    fn note_outdated(&mut self, position: u64, commands: u32) -> Result<(), StoreError> {
        match self.last_outdated.replace((position, commands)) == Some((position, commands)) {
            true => {
                Err(StoreError::damaged("the deployment counts more commits or commands than are stored"))
            }
            false => Ok(()),
        }
    }

    async fn sit_out(&mut self, error: StoreError) {
        let pauses = self.outage.get_or_insert_with(|| {
            tracing::warn!(%error, "a commit failed, so nothing starts until one is stored");
            BACKOFF.build()
        });
        tokio::time::sleep(pauses.next().unwrap_or_default()).await;
    }

    /// The engine has applied events that may not be stored, so it is replaced by one that knows only what is.
    async fn reload(&mut self) -> Result<(), RunError> {
        self.replica = match &self.checkpoint {
            Some(checkpoint) => checkpoint.duplicate(),
            None => recovery::blank(
                &self.dependencies,
                self.lease.deployment,
                Arc::clone(&self.plan),
                self.evaluator.as_deref(),
            ),
        };
        recovery::replay(&self.dependencies, &mut self.replica, self.stored).await?;
        self.commit_writer = CommitWriter::new(&self.dependencies, self.lease, self.ledger());
        self.just_loaded = true;
        self.wake_sender(false);
        Ok(())
    }

    fn wake_sender(&self, has_ended: bool) {
        if let Some(outbox) = &self.outbox {
            outbox.send_replace(has_ended);
        }
    }
}

fn is_admission(input: &Input) -> bool {
    matches!(input, Input::Admit | Input::AdmitToRepair(_))
}
