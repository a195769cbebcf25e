//! Plays everything around the runners: the daemons' comings and goings, the operator, and the weather.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use drover_exec::Executor;
use drover_guard::Guards;
use drover_model::{Command, CommandKind, NodeIx};
use drover_nailgun::Reports;
use drover_runner::{Dependencies, Finish, Nowhere, RunError, Signals, TurnLimits};
use drover_store::{JournalEntry, Lease};
use drover_testkit::graphs::random_plan;
use fastrand::Rng;
use tokio::sync::{Notify, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio_util::sync::CancellationToken;

use crate::broker::Broker;
use crate::database::Database;
use crate::nodes::Nodes;
use crate::playbooks::{Interpreters, random_playbook};
use crate::verdict;
use crate::world::{Fault, World};
use crate::zones::{self, Network, WorkerFlaw};

/// Every task of the largest plan can time out, one after another, within this.
const TIME_TO_END: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scenario {
    Calm,
    /// Calm, but for one crash. Boundaries 0 and 1 are before and after the first commit.
    CrashAt(usize),
    /// Every kind of fault and command for a while, and then none.
    Storm,
    /// The same, with most nodes in zones.
    StormWithWorkers(Option<WorkerFlaw>),
}

pub(crate) struct History {
    pub(crate) journal: Vec<JournalEntry>,
    pub(crate) faults: BTreeSet<Fault>,
}

pub(crate) fn simulate(seed: u64, scenario: Scenario) -> History {
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(conduct(seed, scenario))
    };
    std::panic::catch_unwind(run).unwrap_or_else(|cause| {
        println!("{scenario:?} failed; run it again with SEED={seed}");
        std::panic::resume_unwind(cause)
    })
}

async fn conduct(seed: u64, scenario: Scenario) -> History {
    let mut chance = Rng::with_seed(seed);
    let plan = match scenario {
        Scenario::StormWithWorkers(_) => zones::random_plan(&mut chance),
        _ if chance.bool() => random_plan(&mut chance),
        _ => random_playbook(&mut chance, ""),
    };
    let world = Arc::new(World::new(plan, chance.fork()));
    let weather = async {
        match scenario {
            Scenario::Calm => {}
            Scenario::CrashAt(boundary) => world.state().boundaries_until_crash = Some(boundary),
            Scenario::Storm | Scenario::StormWithWorkers(_) => storm(&world).await,
        }
        tokio::time::sleep(TIME_TO_END).await;
    };
    let mut daemons = Daemons::new(&world, &mut chance);
    if let Scenario::StormWithWorkers(flaw) = scenario {
        daemons.network = Some(Network::with_workers(&world, flaw));
    }
    tokio::select! {
        biased;
        () = weather => panic!("the deployment did not end after the faults had healed"),
        () = daemons.until_settled() => {}
    }
    daemons.wake_the_frozen().await;
    verdict::judge(&world);
    let state = world.state();
    History { journal: state.tables.journal.clone(), faults: state.faults.clone() }
}

pub(crate) async fn storm(world: &World) {
    let give = |kind| world.give(Command::new(kind, "on-call", None));
    let roll = |sides: usize| world.state().chance.usize(..sides);
    world.set_blocked(roll(5) == 0);
    world.state().is_stormy = true;
    for _ in 0..roll(80) {
        match roll(120) {
            0 | 1 => give(CommandKind::Stop),
            2 => give(CommandKind::Kill),
            3..7 => give(CommandKind::Pause),
            7..25 => give(CommandKind::Resume),
            50 if world.is_guarded() => give(CommandKind::StopAfterHost),
            51..55 if world.is_guarded() => give(CommandKind::PauseAfterHost),
            25..50 => world.set_blocked(false),
            _ if world.strikes(Fault::PowerCut, 12) => {
                let node = NodeIx::new(roll(world.plan.nodes.len()));
                world.state().machines.cut_power(&world.plan.node(node).uid);
            }
            _ => {}
        }
        world.dawdle(1500).await;
    }
    give(CommandKind::Resume);
    world.set_blocked(false);
    world.state().is_stormy = false;
}

pub(crate) struct Daemons {
    world: Arc<World>,
    drain_limit: Option<Duration>,
    limits: TurnLimits,
    running: JoinSet<Result<Finish, RunError>>,
    network: Option<Arc<Network>>,
}

impl Daemons {
    pub(crate) fn new(world: &Arc<World>, chance: &mut Rng) -> Self {
        let drain_limit = chance.bool().then(|| Duration::from_secs(chance.u64(1..10)));
        let usual = TurnLimits::default();
        let limits = TurnLimits {
            inputs: [1, 2, usual.inputs][chance.usize(..3)],
            events: [1, 3, usual.events][chance.usize(..3)],
            events_per_checkpoint: [1, 10, usual.events_per_checkpoint][chance.usize(..3)],
            ..usual
        };
        Self { world: Arc::clone(world), drain_limit, limits, running: JoinSet::new(), network: None }
    }

    /// They do their worst.
    pub(crate) async fn wake_the_frozen(&mut self) {
        self.world.state().is_stormy = false;
        while let Ok(Some(finish)) =
            tokio::time::timeout(Duration::from_secs(60), self.running.join_next()).await
        {
            expect_no_failure(finish);
        }
    }

    pub(crate) async fn until_settled(&mut self) {
        let mut owner = self.take_over();
        while !self.world.state().tables.settled {
            tokio::select! {
                biased;
                () = self.world.owner_is_out.notified() => {
                    if std::mem::take(&mut self.world.state().owner_has_crashed) {
                        owner.abort();
                    }
                    self.world.dawdle(3000).await;
                    owner = self.take_over();
                }
                Some(finish) = self.running.join_next() => expect_no_failure(finish),
            }
        }
    }

    fn take_over(&mut self) -> AbortHandle {
        let world = || Arc::clone(&self.world);
        self.world.state().tables.epoch += 1;
        let lease = Lease { deployment: self.world.id, epoch: self.world.state().tables.epoch };
        let (guard_news, guards) = watch::channel(Arc::clone(&self.world.fleet().guards));
        let nodes = Arc::new(Nodes(world(), Some(lease.epoch)));
        let (executor, carriers): (Arc<dyn Executor>, _) = match &self.network {
            Some(network) => network.dispatcher(nodes),
            None => (nodes, JoinSet::new()),
        };
        let dependencies = Dependencies {
            store: Arc::new(Database { world: world(), epoch: lease.epoch }),
            executor,
            reporter: Arc::new(Reports),
            sink: Arc::new(Broker(world())),
            observer: Arc::new(Nowhere),
            clock: world(),
            drain_limit: self.drain_limit,
            limits: self.limits,
            evaluators: Arc::new(Interpreters),
        };
        let (world, (commands, known)) = (world(), watch::channel(0));
        let may_proceed = Arc::new(Notify::new());
        let signals = Signals {
            stage: Default::default(),
            commands: known,
            may_proceed: Arc::clone(&may_proceed),
            guards,
            guard_feed: None,
            hand_over: CancellationToken::new(),
        };
        self.running.spawn(async move {
            let _die_with_the_daemon = carriers;
            tokio::select! {
                biased;
                finish = drover_runner::run(Arc::new(dependencies), lease, signals) => finish,
                never = poll(&world, commands, guard_news, &may_proceed) => match never {},
            }
        })
    }
}

/// Between two polls, only a rejected commit tells a runner of a command.
async fn poll(
    world: &World,
    commands: watch::Sender<u32>,
    guards: watch::Sender<Arc<Guards>>,
    may_proceed: &Notify,
) -> Infallible {
    let news = Arc::clone(&world.fleet().news);
    loop {
        world.dawdle(3000).await;
        let present = Arc::clone(&world.fleet().guards);
        guards.send_if_modified(|known| !Arc::ptr_eq(&std::mem::replace(known, present), known));
        commands.send_replace(world.state().tables.commands.len() as u32);
        if !world.state().tables.is_blocked && world.fleet().may_proceed(world.id) {
            may_proceed.notify_one();
        }
        news.notified().await;
    }
}

fn expect_no_failure(finish: Result<Result<Finish, RunError>, tokio::task::JoinError>) {
    match finish {
        Ok(finish) => _ = finish.unwrap(),
        Err(ended) if ended.is_panic() => std::panic::resume_unwind(ended.into_panic()),
        Err(_) => {}
    }
}
