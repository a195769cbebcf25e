//! What all the simulated parts share: their state, the dice and the clock.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use drover_guard::Guards;
use drover_model::{Command, CommandKind, DeploymentId, Plan, Timestamp};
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
    LetterLost,
    LetterRepeated,
    /// Later ones overtake it.
    LetterLate,
    WorkerCrash,
    WorkerFreeze,
}

impl Fault {
    pub(crate) const WITH_WORKERS: [Self; 15] = [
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
        Self::LetterLost,
        Self::LetterRepeated,
        Self::LetterLate,
        Self::WorkerCrash,
        Self::WorkerFreeze,
    ];
    pub(crate) const ALL: &[Self] = Self::WITH_WORKERS.split_at(Self::LetterLost as usize).0;
}

/// How hard a deployment's life is.
#[derive(Clone, Copy)]
pub(crate) struct Climate {
    /// Those that can fire in a storm, and how many times more rarely than usual they do.
    pub(crate) faults: &'static [Fault],
    pub(crate) rarity: u32,
    /// One command in so many fails.
    pub(crate) fails_once_in: u8,
    /// Somebody receives its reports.
    pub(crate) has_controller: bool,
}

impl Climate {
    pub(crate) const HARSH: Self =
        Self { faults: &Fault::WITH_WORKERS, rarity: 1, fails_once_in: 8, has_controller: true };
}

pub(crate) struct World {
    pub(crate) climate: Climate,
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
        let mut fleet = Fleet::new(Guards::default(), None);
        Self::among(fleet.accept(plan), Climate::HARSH, chance, Arc::new(Mutex::new(fleet)))
    }

    /// That of a deployment which the fleet has accepted.
    pub(crate) fn among(id: DeploymentId, climate: Climate, chance: Rng, fleet: Arc<Mutex<Fleet>>) -> Self {
        let (plan, began) = {
            let fleet = fleet.lock().unwrap();
            (Arc::clone(&fleet.deployment(id).plan), fleet.began)
        };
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
        Self { id, fleet, plan, climate, owner_is_out: Notify::new(), began, state: Mutex::new(state) }
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// Stores an operator's command, unless the deployment has ended.
    pub(crate) fn give(&self, command: Command) {
        let tables = &mut self.state().tables;
        if !tables.has_ended() {
            if matches!(command.kind, CommandKind::Stop | CommandKind::Kill | CommandKind::Reject) {
                tables.stopped_in.get_or_insert(tables.epoch);
            }
            tables.commands.push((tables.journal.len(), command));
            self.fleet().news.notify_waiters();
        }
    }

    /// Whether a deployment outside the simulation holds its nodes.
    pub(crate) fn set_blocked(&self, is_blocked: bool) {
        self.state().tables.is_blocked = is_blocked;
        self.fleet().news.notify_waiters();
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
        let strikes = state.is_stormy
            && self.climate.faults.contains(&fault)
            && state.chance.u32(..once_in * self.climate.rarity) == 0;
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
