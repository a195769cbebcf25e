//! All that a runner needs from outside. The simulator replaces each of these.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use drover_exec::Executor;
use drover_guard::Guards;
use drover_model::playbook::{Evaluator, Unready};
use drover_model::{DeploymentId, Ledger, Plan, Reporter, Timestamp};
use drover_store::{Commit, LastReport, StoreError};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

use crate::GuardFeed;
use crate::storage::Storage;

pub struct Dependencies {
    pub store: Arc<dyn Storage>,
    pub executor: Arc<dyn Executor>,
    pub evaluators: Arc<dyn Evaluators>,
    pub reporter: Arc<dyn Reporter>,
    pub sink: Arc<dyn Sink>,
    pub observer: Arc<dyn Observer>,
    pub clock: Arc<dyn Clock>,
    /// How long a stop awaits running tasks before it kills them.
    pub drain_limit: Option<Duration>,
    pub limits: TurnLimits,
}

#[async_trait]
pub trait Evaluators: Send + Sync {
    /// What evaluates the expressions of a playbook. It may cost a copy of the project, and a process.
    async fn prepare(
        &self,
        id: DeploymentId,
        plan: &Arc<Plan>,
    ) -> Result<Option<Box<dyn Evaluator>>, Unready>;

    /// Removes from this machine what has been prepared for deployments that no longer need it.
    async fn tidy(&self) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        Ok(())
    }
}

#[async_trait]
pub trait GuardSource: Send + Sync {
    /// The guards as they are now. While they stay the same, so does the pointer.
    async fn guards(&self) -> Result<Arc<Guards>, StoreError>;
}

/// These bound one commit, and with it the time that a stop waits for its turn.
#[derive(Clone, Copy, Debug)]
pub struct TurnLimits {
    pub inputs: usize,
    pub events: usize,
    pub bytes: usize,
    pub time: Duration,
    /// The most that a rejected commit has to replay, in a deployment that is not very large.
    pub events_per_checkpoint: usize,
}

impl Default for TurnLimits {
    fn default() -> Self {
        Self {
            inputs: 2048,
            events: 16_384,
            bytes: 3 << 20,
            time: Duration::from_millis(100),
            events_per_checkpoint: 65_536,
        }
    }
}

/// How the owner's process reaches a runner.
#[derive(Clone)]
pub struct Signals {
    /// How many commands the deployment is known to have. This only makes them prompt: a commit finds any other.
    pub commands: watch::Receiver<u32>,
    /// Tells a deployment that waits for its turn to ask again.
    pub may_proceed: Arc<Notify>,
    pub guards: watch::Receiver<Arc<Guards>>,
    /// Brings `guards` up to date when it is asked to.
    pub guard_feed: Option<Arc<GuardFeed>>,
    /// Asks the runner to leave at the next moment that costs no repeated report.
    pub hand_over: CancellationToken,
    /// How the runner tells its supervisor how far it has got.
    pub stage: watch::Sender<StartupStage>,
}

impl Signals {
    pub(crate) fn report(&self, stage: StartupStage) {
        self.stage.send_if_modified(|known| std::mem::replace(known, stage.max(*known)) < stage);
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum StartupStage {
    #[default]
    Loading,
    /// It has read the journal, and taken up what was under way.
    Loaded,
    /// It has stored a commit, or has nothing under way.
    Safe,
}

/// The wall clock, for schedules and windows. Durations go by each deployment's steady one.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        SystemTime::now().into()
    }
}

/// Where reports go.
#[async_trait]
pub trait Sink: Send + Sync {
    /// Succeeds once the report is safely handed on. After a failure it may or may not have been.
    async fn send(&self, report: &[u8]) -> Result<(), SendError>;

    /// Sends a report that ends its request. A sink that can tell leaves out one that it has handed on before.
    async fn send_last(&self, report: &[u8], _name: LastReport) -> Result<(), SendError> {
        self.send(report).await
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SendError(pub String);

/// Watches a deployment from inside its runner, so it must be quick.
pub trait Observer: Send + Sync {
    /// The runner has read the journal, at its start or after a commit that failed.
    fn loaded(&self, _ledger: &Ledger) {}

    /// This commit is stored, which took this long. The ledger is the state after it.
    fn committed(&self, _ledger: &Ledger, _commit: &Commit, _took: Duration) {}

    /// The deployment has begun to wait for something outside itself, or for another reason than before.
    fn blocked(&self, _reason: &str) {}
}

/// A sink for reports that nobody wants, and an observer that does not look.
pub struct Nowhere;

#[async_trait]
impl Sink for Nowhere {
    async fn send(&self, _report: &[u8]) -> Result<(), SendError> {
        Ok(())
    }
}

impl Observer for Nowhere {}

impl<A: Observer + ?Sized, B: Observer> Observer for (Arc<A>, Arc<B>) {
    fn loaded(&self, ledger: &Ledger) {
        self.0.loaded(ledger);
        self.1.loaded(ledger);
    }

    fn committed(&self, ledger: &Ledger, commit: &Commit, took: Duration) {
        self.0.committed(ledger, commit, took);
        self.1.committed(ledger, commit, took);
    }

    fn blocked(&self, reason: &str) {
        self.0.blocked(reason);
        self.1.blocked(reason);
    }
}
