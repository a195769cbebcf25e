//! Workers that crash and freeze, behind a broker that loses, repeats and delays their letters.

use std::convert::Infallible;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use drover_exec::{Ahead, Approach, Executor, History, Interruptions, Login, NoBlobs};
use drover_model::{Attempt, Boot, Outcome, Plan, Record, Whereabouts};
use drover_remote::{Address, Dispatcher, Identity, Lane, Letter, Party, Worker};
use fastrand::Rng;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use uuid::Uuid;

use crate::nodes::Nodes;
use crate::playbooks::random_playbook;
use crate::world::{Fault, World};

const LEASE: Duration = Duration::from_secs(2);
const ZONES: [&str; 2] = ["eu", "us"];
/// So one zone is without any at times, and in the other a second takes over.
const WORKERS: [&str; 3] = ["eu", "eu", "us"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WorkerFlaw {
    /// A start that is sent again is taken for its first delivery.
    StartIsSentTwice,
}

pub(crate) fn random_plan(chance: &mut Rng) -> Plan {
    if chance.bool() {
        let inventories = [
            "[all:vars]\ndrover_zone=eu",
            "h1 drover_zone=us\n[web:vars]\ndrover_zone=eu",
            "h1 drover_zone=eu",
        ];
        let inventory = inventories[chance.usize(..inventories.len())];
        return random_playbook(chance, inventory);
    }
    let mut plan = drover_testkit::graphs::random_plan(chance);
    for node in &mut plan.nodes {
        node.target.zone = [Some("eu"), Some("eu"), Some("us"), None][chance.usize(..4)].map(Arc::from);
    }
    plan
}

pub(crate) struct Network {
    world: Arc<World>,
    queues: Mutex<Vec<Queue>>,
}

struct Queue {
    zone: Arc<str>,
    addresses: [Address; 2],
    letters: mpsc::UnboundedSender<Vec<u8>>,
}

impl Network {
    pub(crate) fn with_workers(world: &Arc<World>, flaw: Option<WorkerFlaw>) -> Arc<Self> {
        let network = Arc::new(Self { world: Arc::clone(world), queues: Mutex::default() });
        WORKERS.into_iter().for_each(|zone| _ = tokio::spawn(Arc::clone(&network).keep_a_worker(zone, flaw)));
        network
    }

    /// With the tasks that carry its letters.
    pub(crate) fn dispatcher(
        self: &Arc<Self>,
        local: Arc<Nodes>,
    ) -> (Arc<dyn Executor>, JoinSet<Infallible>) {
        let (identities, files) =
            (ZONES.map(|zone| self.identity(zone)).into(), (Arc::new(NoBlobs) as _, Arc::default()));
        let (dispatcher, mut carriers) =
            (Dispatcher::new(local, identities, files, LEASE, 30 * LEASE), JoinSet::new());
        for zone in dispatcher.zones() {
            carriers.spawn(Arc::clone(self).carry(Arc::clone(zone) as _));
        }
        (Arc::new(dispatcher), carriers)
    }

    fn identity(&self, zone: &str) -> Identity {
        let id = Uuid::from_u128(self.world.state().chance.u128(..));
        Identity {
            zone: zone.into(),
            id,
            name: String::new(),
            simulates: false,
            keys: vec![[zone.as_bytes()[0]; 32]],
        }
    }

    async fn keep_a_worker(self: Arc<Self>, zone: &str, flaw: Option<WorkerFlaw>) -> Infallible {
        loop {
            let executor = Arc::new(WorkersNodes(Nodes(Arc::clone(&self.world), None), flaw));
            let worker = Worker::new(self.identity(zone), String::new(), executor, Default::default());
            let mut life = Box::pin(Arc::clone(&self).carry(Arc::new(worker)));
            while !self.world.strikes(Fault::WorkerCrash, 15) {
                let _it_lives_on = tokio::time::timeout(self.world.span(2000), &mut life).await;
                // What it has sent to its nodes is still on its way meanwhile.
                if self.world.strikes(Fault::WorkerFreeze, 15) {
                    self.world.dawdle(12_000).await;
                }
            }
            drop(life);
            self.world.dawdle(12_000).await;
        }
    }

    async fn carry(self: Arc<Self>, party: Arc<dyn Party>) -> Infallible {
        let (post, (letters, mut inbox)) = (party.post(), mpsc::unbounded_channel());
        let Identity { zone, id, .. } = post.identity();
        let addresses = [Address::One(*id), post.group()];
        self.queues.lock().unwrap().push(Queue { zone: Arc::clone(zone), addresses, letters });
        party.greet();
        let mut clock = Arc::clone(&party).keep_time();
        loop {
            tokio::select! {
                biased;
                Some(letter) = inbox.recv() => Arc::clone(&party).receive(&letter),
                letter = post.next_letter(Lane::Orders) => self.route(zone, &letter),
                never = &mut clock => match never {},
            }
        }
    }

    fn route(&self, zone: &str, Letter { to, bytes }: &Letter) {
        let mut queues = self.queues.lock().unwrap();
        queues.retain(|queue| !queue.letters.is_closed());
        for queue in queues.iter().filter(|queue| *queue.zone == *zone && queue.addresses.contains(to)) {
            let is_late = self.world.strikes(Fault::LetterLate, 60);
            if is_late || self.world.strikes(Fault::LetterRepeated, 30) {
                let (letters, bytes, delay) = (queue.letters.clone(), bytes.clone(), self.world.span(20_000));
                tokio::spawn(async move {
                    tokio::time::sleep(delay).await;
                    _ = letters.send(bytes);
                });
            }
            if !is_late && !self.world.strikes(Fault::LetterLost, 60) {
                _ = queue.letters.send(bytes.clone());
            }
        }
    }
}

struct WorkersNodes(Nodes, Option<WorkerFlaw>);

#[async_trait]
impl Executor for WorkersNodes {
    async fn probe(&self, login: Login<'_>) -> Result<Boot, String> {
        self.0.probe(login).await
    }

    async fn run(
        &self,
        attempt: &Attempt,
        approach: Approach,
        history: Option<&History>,
        interruptions: &Interruptions,
    ) -> Result<Outcome, Ahead> {
        let is_misled = self.1 == Some(WorkerFlaw::StartIsSentTwice) && approach == Approach::Resume;
        // An owner's own resume has a history, which this flaw is not about.
        let approach = if is_misled && history.is_none() { Approach::Start } else { approach };
        self.0.run(attempt, approach, history, interruptions).await
    }

    fn forget(&self, _: &Attempt) {
        unreachable!("a worker is told of records")
    }

    async fn flush(&self) {}

    async fn peek(&self, record: &Record) -> Result<String, String> {
        self.0.peek(record).await
    }

    async fn kill_stray(&self, stray: &Whereabouts) -> bool {
        self.0.kill_stray(stray).await
    }
}
