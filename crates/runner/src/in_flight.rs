//! The work that a runner has under way, each piece of which ends in one input for the engine.

use std::collections::HashSet;
use std::sync::Arc;

use drover_engine::{Input, Question, Ticket};
use drover_exec::{Approach, History, Interruptions, Login, SteadyClock};
use drover_model::{Attempt, Ledger, NodeIx};
use tokio::sync::watch;
use tokio::task::{JoinError, JoinSet};
use tracing::Instrument;

use crate::admission::{Candidate, Waiter};
use crate::backlog::Backlog;
use crate::dependencies::Dependencies;
use crate::error::RunError;
use crate::outages::patiently;
use crate::room::WantedRoom;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Operation {
    Admission,
    Probe(NodeIx, Option<String>),
    Inquiry(Ticket),
    Claim,
    Room,
    Attempt(u64),
}

type Done = (Operation, Result<Input, RunError>);

pub(crate) struct InFlight {
    dependencies: Arc<Dependencies>,
    /// What earlier owners have started, if there were any.
    history: Option<Arc<History>>,
    waiter: Waiter,
    wanted_rooms: Option<watch::Sender<WantedRoom>>,
    /// The store may have units of it that wait for room.
    may_be_in_line: bool,
    last_grant: u32,
    tasks: JoinSet<Done>,
    under_way: HashSet<Operation>,
    interruptions: Interruptions,
    backlog: Backlog,
}

impl InFlight {
    pub(crate) fn new(waiter: Waiter, history: Option<Arc<History>>) -> Self {
        let (tasks, under_way, interruptions) = Default::default();
        let may_be_in_line = history.is_some() && !waiter.guards.borrow().list.is_empty();
        let dependencies = Arc::clone(&waiter.dependencies);
        Self {
            dependencies,
            history,
            waiter,
            tasks,
            under_way,
            interruptions,
            backlog: Backlog::default(),
            wanted_rooms: None,
            may_be_in_line,
            last_grant: 0,
        }
    }

    /// Makes this the deployment's request for room. One that was made without the last grant in mind is dropped.
    pub(crate) fn wanted(&mut self, wanted: WantedRoom) {
        if wanted.number <= self.last_grant {
            return;
        }
        if let Some(wanted_rooms) =
            self.wanted_rooms.as_ref().filter(|_| self.under_way.contains(&Operation::Room))
        {
            wanted_rooms.send_if_modified(|known| !std::mem::replace(known, wanted).asks_the_same(known));
        } else if self.may_be_in_line || !wanted.units.is_empty() {
            let (sender, wanted_rooms) = watch::channel(wanted);
            (self.wanted_rooms, self.may_be_in_line) = (Some(sender), true);
            self.launch(Operation::Room, self.waiter.clone().await_room(wanted_rooms));
        }
    }

    /// Takes up whatever the deployment waits for that is not under way: its turn, and inherited attempts.
    pub(crate) fn reconcile(&mut self, ledger: &Ledger, clock: SteadyClock) {
        if ledger.is_killing() {
            self.interruptions.kill.cancel();
        }
        if ledger.stop().is_some() {
            self.interruptions.stop.cancel();
        }
        if ledger.lacks_nodes() && ledger.stop().is_none() && !ledger.awaits_approval() {
            self.launch(Operation::Admission, self.waiter.clone().await_admission(Candidate::of(ledger)));
        }
        let awaited =
            ledger.plan().members().filter(|&(node, _)| ledger.node(node).running_attempt().is_some());
        for attempt in awaited.filter_map(|(node, _)| ledger.attempt(node)) {
            let approach = way_back_in(ledger, attempt.node);
            self.attempt(attempt, approach, clock);
        }
    }

    pub(crate) fn ask(&mut self, ledger: &Ledger, question: Question) {
        match question {
            Question::Probe { node, run_as } => {
                let (executor, plan) = (Arc::clone(&self.dependencies.executor), Arc::clone(ledger.plan()));
                self.launch(Operation::Probe(node, run_as.clone()), async move {
                    let found = executor.probe(Login { plan: &plan, node, run_as: run_as.as_deref() }).await;
                    Ok(Input::Probed { node, found })
                });
            }
            Question::Claim(nodes) => {
                let (store, id) = (Arc::clone(&self.dependencies.store), ledger.id());
                self.launch(Operation::Claim, async move {
                    Ok(Input::Claimed(patiently(|| store.claim(id, &nodes)).await?))
                });
            }
            Question::Evaluate { ticket, inquiry } => {
                self.launch(Operation::Inquiry(ticket.clone()), async {
                    Ok(Input::Answered { ticket, answer: inquiry.0.await })
                });
            }
        }
    }

    pub(crate) fn attempt(&mut self, attempt: Attempt, approach: Approach, clock: SteadyClock) {
        let (executor, Interruptions { stop, kill }) =
            (Arc::clone(&self.dependencies.executor), &self.interruptions);
        let interruptions = Interruptions { stop: stop.clone(), kill: kill.child_token() };
        let (node, number, history) = (attempt.node, attempt.id.number, self.history.clone());
        let backlog = self.backlog.clone();
        self.launch(Operation::Attempt(number), async move {
            let run = executor.run(&attempt, approach, history.as_deref(), &interruptions);
            let outcome = backlog.pace(clock.govern(run)).await?;
            backlog.add(outcome.weight());
            Ok(Input::AttemptEnded { node, number, outcome })
        });
    }

    /// Waits for an input, for ever if nothing is under way.
    pub(crate) async fn next(&mut self) -> Result<Input, RunError> {
        match self.tasks.join_next().await {
            Some(done) => self.collect(done),
            None => std::future::pending().await,
        }
    }

    pub(crate) fn try_next(&mut self) -> Result<Option<Input>, RunError> {
        self.tasks.try_join_next().map(|done| self.collect(done)).transpose()
    }

    fn launch(
        &mut self,
        operation: Operation,
        work: impl Future<Output = Result<Input, RunError>> + Send + 'static,
    ) {
        if self.under_way.insert(operation.clone()) {
            self.tasks.spawn(async move { (operation, work.await) }.in_current_span());
        }
    }

    fn collect(&mut self, done: Result<Done, JoinError>) -> Result<Input, RunError> {
        let (operation, input) = done?;
        self.under_way.remove(&operation);
        match input {
            Ok(Input::Room { ref units, .. }) if units.is_empty() => self.may_be_in_line = false,
            Ok(Input::Room { number, .. }) => self.last_grant = number,
            Ok(Input::AttemptEnded { ref outcome, .. }) => self.backlog.remove(outcome.weight()),
            _ => {}
        }
        input
    }
}

/// A stop cancels only a task's first attempt: one that has really begun keeps the retries that it has left.
fn way_back_in(ledger: &Ledger, node: NodeIx) -> Approach {
    let is_first = ledger.node(node).running_task().is_some_and(|run| run.attempts == 0);
    if is_first && ledger.stop().is_some() { Approach::ResumeOrCancel } else { Approach::Resume }
}
