//! The work that a runner has under way, each piece of which ends in one input for the engine.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use drover_engine::{Engine, Input};
use drover_exec::Entry;
use drover_model::{Attempt, DeploymentId, Ledger, NodeIx};
use drover_store::{Admission, StoreError};
use tokio::task::{JoinError, JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{RunError, Surroundings, patiently};

const FIRST_ADMISSION_POLL: Duration = Duration::from_millis(20);
const SLOWEST_ADMISSION_POLL: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Subject {
    Admission,
    Probe(NodeIx),
    Attempt(u64),
}

type Landing = (Subject, Result<Input, StoreError>);

pub(crate) struct Flights {
    surroundings: Arc<Surroundings>,
    tasks: JoinSet<Landing>,
    subjects: HashSet<Subject>,
    kill: CancellationToken,
}

impl Flights {
    pub(crate) fn new(surroundings: Arc<Surroundings>) -> Self {
        Self { surroundings, tasks: JoinSet::new(), subjects: HashSet::new(), kill: CancellationToken::new() }
    }

    /// Takes up whatever the engine waits for that is not under way: its turn, probes, and inherited attempts.
    pub(crate) fn reconcile(&mut self, engine: &Engine) {
        let ledger = engine.ledger();
        if ledger.is_killing() {
            self.kill.cancel();
        }
        if !ledger.is_admitted() && ledger.stop().is_none() {
            self.launch(
                Subject::Admission,
                await_admission(Arc::clone(&self.surroundings), ledger.id(), ledger.has_begun()),
            );
        }
        for node in engine.unprobed() {
            let (executor, plan) = (Arc::clone(&self.surroundings.executor), Arc::clone(ledger.plan()));
            self.launch(Subject::Probe(node), async move {
                Ok(Input::Probed { node, found: executor.probe(&plan, node).await })
            });
        }
        let awaited = ledger.plan().members().filter(|&(node, _)| ledger.node(node).in_flight().is_some());
        for attempt in awaited.filter_map(|(node, _)| ledger.attempt(node)) {
            let entry = way_back_in(ledger, attempt.node);
            self.attempt(attempt, entry);
        }
    }

    pub(crate) fn attempt(&mut self, attempt: Attempt, entry: Entry) {
        let (executor, kill) = (Arc::clone(&self.surroundings.executor), self.kill.child_token());
        let (node, number) = (attempt.node, attempt.id.number);
        self.launch(Subject::Attempt(number), async move {
            Ok(Input::AttemptEnded { node, number, outcome: executor.run(&attempt, entry, &kill).await })
        });
    }

    /// Waits for an input, for ever if nothing is under way.
    pub(crate) async fn next(&mut self) -> Result<Input, RunError> {
        match self.tasks.join_next().await {
            Some(landing) => self.land(landing),
            None => std::future::pending().await,
        }
    }

    pub(crate) fn try_next(&mut self) -> Result<Option<Input>, RunError> {
        self.tasks.try_join_next().map(|landing| self.land(landing)).transpose()
    }

    fn launch(
        &mut self,
        subject: Subject,
        work: impl Future<Output = Result<Input, StoreError>> + Send + 'static,
    ) {
        if self.subjects.insert(subject) {
            self.tasks.spawn(async move { (subject, work.await) }.in_current_span());
        }
    }

    fn land(&mut self, landing: Result<Landing, JoinError>) -> Result<Input, RunError> {
        let (subject, input) = landing?;
        self.subjects.remove(&subject);
        Ok(input?)
    }
}

/// A stop cancels only a task's first attempt: one that has really begun keeps the retries that it has left.
fn way_back_in(ledger: &Ledger, node: NodeIx) -> Entry {
    let is_first = ledger.node(node).running_task().is_some_and(|run| run.attempts == 0);
    if is_first && ledger.stop().is_some() { Entry::ResumeOrCancel } else { Entry::Resume }
}

async fn await_admission(
    surroundings: Arc<Surroundings>,
    id: DeploymentId,
    has_begun: bool,
) -> Result<Input, StoreError> {
    let (mut pause, mut announced) = (FIRST_ADMISSION_POLL, None);
    loop {
        match patiently(|| surroundings.store.admission(id)).await? {
            Admission::Admitted => return Ok(Input::Admit),
            Admission::Declined(reason) => return Ok(Input::Decline(reason)),
            Admission::Blocked(_) if !has_begun => return Ok(Input::Begin),
            Admission::Blocked(blocker) if announced.as_ref() != Some(&blocker) => {
                tracing::info!("{blocker}");
                surroundings.observer.blocked(&blocker);
                announced = Some(blocker);
            }
            Admission::Blocked(_) | Admission::Later => {}
        }
        tokio::time::sleep(pause).await;
        pause = SLOWEST_ADMISSION_POLL.min(pause * 2);
    }
}
