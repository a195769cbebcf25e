//! Taking a deployment up from its journal, and making sure that the journal is the whole truth.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use drover_exec::{Ahead, History, Login};
use drover_model::playbook::{Evaluator, Unready};
use drover_model::{Attempt, DeploymentId, Event, Ledger, NodeIx, Plan, Timestamp};
use drover_store::JournalEntry;
use futures_util::{StreamExt, TryStreamExt, stream};

use crate::dependencies::{Dependencies, Signals, StartupStage};
use crate::error::RunError;
use crate::outages::{LONGEST_PAUSE, patiently};
use crate::replica::{Replica, Starts, off_the_workers};
use crate::turn::spent_attempts;

/// An owner has its nodes forget an attempt within seconds, so only the last of a journal can be left over.
const LEFTOVER_AGE: Duration = Duration::from_secs(30);
const SHORTAGE_PAUSE: Duration = Duration::from_secs(2);
const MOST_LEFTOVERS: usize = 16_384;
const NODES_SURVEYED_AT_ONCE: usize = 64;
/// A node that the survey does not get to is still asked before anything starts on it.
const SURVEY_DEADLINE: Duration = Duration::from_secs(5);

/// The attempts that have ended last in a replay, and when.
#[derive(Default)]
struct Leftovers(VecDeque<(Timestamp, Attempt)>);

/// Whether the journal shows that the deployment has had its nodes. Until then nothing is evaluated.
pub(crate) async fn was_admitted(dependencies: &Dependencies, id: DeploymentId) -> Result<bool, RunError> {
    let mut position = 0;
    loop {
        let entries = patiently(|| dependencies.store.entries_after(id, position)).await?;
        let Some(last) = entries.last() else { return Ok(false) };
        position = last.position;
        let mut events = entries.iter().flat_map(|entry| &entry.events);
        if events.any(|event| matches!(event, Event::Admitted | Event::Playbook(_))) {
            return Ok(true);
        }
    }
}

/// It waits out a shortage, unless a command arrives meanwhile, which may be a kill.
pub(crate) async fn prepare(
    dependencies: &Dependencies,
    signals: &Signals,
    id: DeploymentId,
    plan: &Arc<Plan>,
) -> Result<Option<Box<dyn Evaluator>>, RunError> {
    let (given, mut has_told) = (*signals.commands.borrow(), false);
    loop {
        match dependencies.evaluators.prepare(id, plan).await {
            Err(Unready { cause, may_pass: true }) if *signals.commands.borrow() == given => {
                if !std::mem::replace(&mut has_told, true) {
                    tracing::warn!(cause, "the deployment waits for room on this machine");
                    signals.report(StartupStage::Safe);
                }
                tokio::time::sleep(SHORTAGE_PAUSE).await;
            }
            prepared => return prepared.map_err(|unready| RunError::Unprepared(unready.cause)),
        }
    }
}

/// The state before any event, with all that it needs to decide.
pub(crate) fn blank(
    dependencies: &Dependencies,
    id: DeploymentId,
    plan: Arc<Plan>,
    evaluator: Option<&dyn Evaluator>,
) -> Replica {
    let mut replica = off_the_workers(|| Replica::new(id, plan));
    if let Some(evaluator) = evaluator {
        replica.engine = replica.engine.with_evaluator(evaluator.duplicate());
    }
    replica.engine = replica.engine.with_drain_limit(dependencies.drain_limit);
    replica
}

/// Brings the replica up to date, and has the nodes forget what the commits after `acted_on` may have left there.
pub(crate) async fn replay(
    dependencies: &Dependencies,
    replica: &mut Replica,
    acted_on: u64,
) -> Result<(), RunError> {
    let mut leftovers = Leftovers::default();
    loop {
        let see = |ledger: &Ledger, entry: &JournalEntry, event: &Event| {
            if entry.position > acted_on {
                leftovers.note(ledger, entry.at, event);
            }
        };
        match replica.catch_up(&*dependencies.store, see).await {
            Ok(()) => break,
            Err(RunError::Store(error)) if error.is_transient() => tokio::time::sleep(LONGEST_PAUSE).await,
            Err(error) => return Err(error),
        }
    }
    leftovers.0.into_iter().for_each(|(_, attempt)| dependencies.executor.forget(&attempt));
    dependencies.observer.loaded(replica.engine.ledger());
    Ok(())
}

impl Leftovers {
    fn note(&mut self, ledger: &Ledger, at: Timestamp, event: &Event) {
        self.0.extend(spent_attempts(ledger, event).map(|attempt| (at, attempt)));
        while self.0.len() > MOST_LEFTOVERS
            || self.0.front().is_some_and(|(ended_at, _)| at.since(*ended_at) > LEFTOVER_AGE)
        {
            self.0.pop_front();
        }
    }
}

pub(crate) fn history(replica: &Replica, read_at: Timestamp) -> History {
    let Starts { times, unstamped } = replica.starts.clone();
    History { deployment: replica.engine.ledger().id(), start_times: times, unstamped, read_at }
}

/// Asks the nodes that the deployment has reached whether they know more than its journal, the busy ones first.
pub(crate) async fn survey(
    dependencies: &Dependencies,
    ledger: &Ledger,
    history: &History,
) -> Result<(), Ahead> {
    let plan = &**ledger.plan();
    let is_in_use =
        |&node: &NodeIx| ledger.node(node).boot.is_some() || ledger.node(node).running_attempt().is_some();
    let mut nodes = Vec::from_iter((0..plan.nodes.len()).map(NodeIx::new).filter(is_in_use));
    nodes.retain(|&node| !ledger.node(node).state.is_final());
    nodes.sort_by_key(|&node| ledger.node(node).running_attempt().is_none());
    let ask = |node| async move {
        let latest = ledger.attempt(node);
        let login = match &latest {
            Some(attempt) => Login { plan, node: attempt.on, run_as: attempt.run_as.as_deref() },
            None => Login { plan, node, run_as: plan.node(node).target.run_as.as_deref() },
        };
        let running = latest.as_ref().filter(|_| ledger.node(node).running_attempt().is_some());
        match dependencies.executor.is_ahead(login, history, running).await {
            true => Err(Ahead { uid: plan.node(login.node).uid.clone() }),
            false => Ok(()),
        }
    };
    let all = stream::iter(nodes).map(Ok).try_for_each_concurrent(NODES_SURVEYED_AT_ONCE, ask);
    tokio::time::timeout(SURVEY_DEADLINE, all).await.unwrap_or(Ok(()))
}
