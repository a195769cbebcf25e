//! What all the simulated parts share: their state, the dice and the clock.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use drover_model::{DeploymentId, Plan, Timestamp};
use drover_runner::Clock;
use fastrand::Rng;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::database::Tables;
use crate::fleet::Fleet;
use crate::nodes::Machines;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    Crash,
    /// A daemon stalls, is replaced, and wakes up believing that it still owns the deployment.
    Freeze,
    DatabaseDown,
    /// The database did as it was asked, but the answer was lost.
    AnswerLost,
    /// A commit reaches the database after its daemon has given up on it.
    CommitDelayed,
    BrokerDown,
    ConfirmLost,
    LinkCut,
    /// A link stays cut until its attempt is given up.
    NodeLost,
    PowerCut,
}

impl Fault {
    pub(crate) const ALL: [Self; 10] = [
        Self::Crash,
        Self::Freeze,
        Self::DatabaseDown,
        Self::AnswerLost,
        Self::CommitDelayed,
        Self::BrokerDown,
        Self::ConfirmLost,
        Self::LinkCut,
        Self::NodeLost,
        Self::PowerCut,
    ];
}

pub(crate) struct World {
    pub(crate) id: DeploymentId,
    pub(crate) plan: Arc<Plan>,
    fleet: Arc<Mutex<Fleet>>,
    /// The present owner has crashed or frozen, and is to be replaced.
    pub(crate) owner_is_out: Notify,
    began: Instant,
    state: Mutex<State>,
}

pub(crate) struct State {
    pub(crate) chance: Rng,
    pub(crate) is_stormy: bool,
    /// How many more sides of commits pass before the one at which the daemon crashes.
    pub(crate) boundaries_until_crash: Option<usize>,
    pub(crate) owner_has_crashed: bool,
    pub(crate) faults: BTreeSet<Fault>,
    pub(crate) tables: Tables,
    pub(crate) machines: Machines,
    /// Every report that reached the controller, repeats included.
    pub(crate) reports: Vec<Vec<u8>>,
}

impl World {
    pub(crate) fn new(plan: Plan, chance: Rng) -> Self {
        Self::among(DeploymentId(Default::default()), plan, chance, Arc::default())
    }

    pub(crate) fn among(id: DeploymentId, plan: Plan, chance: Rng, fleet: Arc<Mutex<Fleet>>) -> Self {
        let state = State {
            chance,
            is_stormy: false,
            boundaries_until_crash: None,
            owner_has_crashed: false,
            faults: BTreeSet::new(),
            tables: Tables::default(),
            machines: Machines::default(),
            reports: Vec::new(),
        };
        Self {
            id,
            fleet,
            plan: Arc::new(plan),
            owner_is_out: Notify::new(),
            began: Instant::now(),
            state: Mutex::new(state),
        }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The witness may have panicked with the lock in hand.
    pub(crate) fn fleet(&self) -> MutexGuard<'_, Fleet> {
        self.fleet.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub(crate) fn is_guarded(&self) -> bool {
        !self.fleet().guards.list.is_empty()
    }

    /// Whether the fault fires now, as it does once in so many times during a storm.
    pub(crate) fn strikes(&self, fault: Fault, once_in: u32) -> bool {
        let mut state = self.state();
        let strikes = state.is_stormy && state.chance.u32(..once_in) == 0;
        state.faults.extend(strikes.then_some(fault));
        strikes
    }

    pub(crate) fn span(&self, most_millis: u64) -> Duration {
        Duration::from_millis(self.state().chance.u64(1..=most_millis))
    }

    pub(crate) async fn dawdle(&self, most_millis: u64) {
        tokio::time::sleep(self.span(most_millis)).await;
    }

    /// The time that a message takes, which now and then is long enough for the daemon to be replaced.
    pub(crate) async fn travel(&self) {
        if self.strikes(Fault::Freeze, 150) {
            self.owner_is_out.notify_one();
            self.dawdle(20_000).await;
        }
        self.dawdle(30).await;
    }
}

impl Clock for World {
    fn now(&self) -> Timestamp {
        Timestamp(0) + self.began.elapsed()
    }
}
