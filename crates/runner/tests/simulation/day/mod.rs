//! A day of operation, with the idle hours left out. People do at random all that they can, and in the evening only
//! what drover offers them, until every deployment has ended. Then the [`audit`] judges what the hosts saw.

mod audit;
mod books;
mod diary;
mod orders;
mod people;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use drover_model::{Event, HoldKind, Timestamp};
use drover_store::JournalEntry;
use fastrand::Rng;
use tokio::task::JoinSet;

use self::diary::{Diary, MINUTE, Time};
use crate::conductor::Daemons;
use crate::fleet::{Flaw, Fleet};
use crate::verdict;
use crate::world::{Climate, Fault, World};

/// Nothing that works is silent for this long.
const SILENCE: Time = 2 * MINUTE;
/// The store's mirror knows no strays, so the hosts stay within reach.
const FAULTS: [Fault; 5] =
    [Fault::Crash, Fault::Freeze, Fault::DatabaseDown, Fault::AnswerLost, Fault::CommitDelayed];

pub(crate) const RARITIES: [&str; 10] = [
    "check",
    "crash",
    "late approval",
    "owed handler",
    "readmission",
    "redeployment",
    "repair",
    "retry",
    "rollback",
    "skipped due time",
];

struct Day {
    chance: Rng,
    fleet: Arc<Mutex<Fleet>>,
    diary: Diary,
    /// One for each order.
    worlds: Vec<Arc<World>>,
    daemons: JoinSet<()>,
    /// By order, the length of its journal and the time at which it was first seen to give no reason for waiting.
    unexplained: BTreeMap<usize, (usize, Time)>,
}

/// Gives the journals, and the names of the rare things that happened, by which a test tells that days are not dull.
pub(crate) fn simulate(seed: u64, flaw: Option<Flaw>) -> (Vec<Vec<JournalEntry>>, BTreeSet<&'static str>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(async {
        let mut chance = Rng::with_seed(seed);
        let rules = people::first_rules(&mut chance);
        let mut day = Day {
            chance,
            fleet: Arc::new(Mutex::new(Fleet::new(books::guards(&rules), flaw))),
            diary: Diary { rules: vec![(0, rules)], ..Diary::default() },
            worlds: Vec::new(),
            daemons: JoinSet::new(),
            unexplained: BTreeMap::new(),
        };
        day.work().await;
        day.wind_up().await;
        let rarities = day.judge();
        (day.worlds.iter().map(|world| std::mem::take(&mut world.state().tables.journal)).collect(), rarities)
    })
}

impl Day {
    fn fleet(&self) -> MutexGuard<'_, Fleet> {
        self.fleet.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn now(&self) -> Time {
        self.fleet().now().0 / 1000
    }

    async fn work(&mut self) {
        let habits = people::habits(&mut self.chance);
        for _ in 0..self.chance.usize(10..40) {
            let habit = habits[self.chance.usize(..habits.len())];
            habit(self);
            // Short gaps make races, and long ones let work get done.
            let most = [100, 5_000, 40_000, 120_000][self.chance.usize(..4)];
            let gap = Duration::from_millis(self.chance.u64(1..most));
            self.pass(gap).await;
        }
    }

    async fn wind_up(&mut self) {
        let commits = |day: &Self| day.worlds.iter().map(|it| it.state().tables.journal.len()).sum::<usize>();
        let (mut stirred_at, deadline) = (self.now(), self.now() + 300 * MINUTE);
        while !self.daemons.is_empty() {
            let (before, has_helped) = (commits(self), self.take_what_is_offered());
            self.pass(Duration::from_secs(30)).await;
            if has_helped || commits(self) > before {
                stirred_at = self.now();
            }
            assert!(self.now() < stirred_at + SILENCE, "deployments wait, and no offered action lifts that");
            assert!(self.now() < deadline, "deployments do not end, though all that is offered is done");
        }
    }

    async fn pass(&mut self, span: Duration) {
        let (news, end) = (Arc::clone(&self.fleet().news), tokio::time::sleep(span));
        tokio::pin!(end);
        loop {
            self.take_up_rollbacks();
            tokio::select! {
                biased;
                Some(done) = self.daemons.join_next() => {
                    done.unwrap_or_else(|ended| std::panic::resume_unwind(ended.into_panic()));
                }
                () = news.notified() => {}
                () = &mut end => break,
            }
        }
        self.expect_reasons();
        let (now, queue) = (self.now(), self.fleet().queue(Timestamp(0)));
        self.diary.views.push((now, queue.situation.down.into_keys().collect()));
    }

    /// Starts the daemons of the deployment that has arrived next.
    fn start(&mut self) {
        let id = self.fleet().deployments[self.worlds.len()].id();
        let climate = Climate {
            faults: &FAULTS,
            rarity: 5,
            fails_once_in: [200, 200, 12, 4][self.chance.usize(..4)],
            has_controller: false,
        };
        let world = Arc::new(World::among(id, climate, self.chance.fork(), Arc::clone(&self.fleet)));
        world.state().is_stormy = self.chance.u8(..3) == 0;
        let mut daemons = Daemons::new(&world, &mut self.chance);
        self.worlds.push(world);
        self.daemons.spawn(async move {
            daemons.until_settled().await;
            daemons.wake_the_frozen().await;
        });
    }

    fn open_orders(&self) -> Vec<usize> {
        let fleet = self.fleet();
        (0..self.worlds.len()).filter(|&order| !fleet.deployments[order].ledger.has_ended()).collect()
    }

    fn expect_reasons(&mut self) {
        let (now, earlier) = (self.now(), std::mem::take(&mut self.unexplained));
        for order in self.open_orders() {
            if !self.fleet().deployments[order].says_why_it_waits() {
                let commits = self.worlds[order].state().tables.journal.len();
                let since = earlier.get(&order).filter(|it| it.0 == commits).map_or(now, |it| it.1);
                assert!(now < since + SILENCE, "order {order} waits for no named reason");
                self.unexplained.insert(order, (commits, since));
            }
        }
    }

    fn evidence(&self) -> Vec<audit::Step> {
        let mut steps = Vec::new();
        for (order, world) in self.worlds.iter().enumerate() {
            steps.extend(world.state().machines.commands.values().map(|it| audit::Step::read(order, it)));
        }
        steps.sort_by_key(|step| step.at);
        steps
    }

    fn judge(&self) -> BTreeSet<&'static str> {
        self.worlds.iter().for_each(|world| verdict::judge(world));
        let (steps, fleet) = (self.evidence(), self.fleet());
        assert!(!fleet.has_room_out(), "room was never given back");
        audit::judge(&self.diary, &steps, &fleet.hosts);
        drop(fleet);
        self.rarities(&steps)
    }

    fn rarities(&self, steps: &[audit::Step]) -> BTreeSet<&'static str> {
        let mut seen = BTreeSet::new();
        for step in steps {
            seen.extend(match (self.diary.orders[step.order].cause, self.diary.orders[step.order].mode) {
                (diary::Cause::Retry { .. }, _) => Some("retry"),
                (diary::Cause::Redeploy, _) => Some("redeployment"),
                (diary::Cause::Rollback { .. }, _) => Some("rollback"),
                (_, diary::Mode::Check) => Some("check"),
                _ => None,
            });
        }
        let has_run = |order| steps.iter().any(|step| step.order == order);
        let mut scheduled = self.diary.orders.iter().enumerate().filter(|(_, it)| it.begin_by.is_some());
        seen.extend(scheduled.any(|(order, _)| !has_run(order)).then_some("skipped due time"));
        for state in self.worlds.iter().map(|world| world.state()) {
            seen.extend(state.faults.contains(&Fault::Crash).then_some("crash"));
            seen.extend(state.tables.events().filter_map(|event| match event {
                Event::Prioritized { .. } => Some("repair"),
                Event::Readmitted => Some("readmission"),
                Event::HandlersOwed { .. } => Some("owed handler"),
                Event::Held { kind: HoldKind::Approval, .. } => Some("late approval"),
                _ => None,
            }));
        }
        seen
    }
}

/// The story of a day that went wrong.
impl Drop for Day {
    fn drop(&mut self) {
        if !std::thread::panicking() || self.fleet().flaw.is_some() {
            return;
        }
        let Diary { orders, remarks, rules, releases, .. } = &self.diary;
        let mut lines =
            Vec::from_iter(orders.iter().enumerate().map(|(ix, it)| (it.at, format!("{ix}: {it:?}"))));
        lines.extend(remarks.iter().map(|it| (it.at, format!("{it:?}"))));
        lines.extend(rules.iter().map(|(at, rules)| (*at, format!("{rules:?}"))));
        lines.extend(releases.iter().map(|(at, host)| (*at, format!("release {host}"))));
        lines.extend(self.evidence().iter().map(|step| (step.at, format!("    {step}"))));
        for (order, world) in self.worlds.iter().enumerate() {
            for entry in &world.state().tables.journal {
                let told = entry.events.iter().filter(|event| is_worth_telling(event));
                lines.extend(told.map(|event| (entry.at.0 / 1000, format!("        {order}: {event:?}"))));
            }
        }
        lines.sort_by_key(|&(at, _)| at);
        lines.iter().for_each(|(at, line)| println!("{at:>8} {line}"));
        for order in self.open_orders() {
            let own = &self.fleet().deployments[order];
            println!("{order} is open: {:?} {:?}", Vec::from_iter(own.holds()), own.waiting_for);
        }
        self.fleet().hosts.iter().for_each(|(uid, host)| println!("{uid}: {host:?}"));
    }
}

fn is_worth_telling(event: &Event) -> bool {
    use drover_model::Event::*;
    !matches!(
        event,
        Began
            | Playbook(_)
            | Commanded(_)
            | NodeReached { .. }
            | NodeCharged { .. }
            | TaskStarted { .. }
            | TaskEnded { .. }
            | AttemptStarted { .. }
            | AttemptEnded { .. }
    )
}
