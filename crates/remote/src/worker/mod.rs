//! A worker: it keeps a session with each owner, and hands their calls to its executor.

mod calls;
mod files;
mod turns;

use std::collections::{BTreeMap, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use drover_access::Credentials;
use drover_model::DeploymentId;
use drover_transport::{Executor, History};
use parking_lot::Mutex;
use uuid::Uuid;

use self::calls::CallHandle;
pub use self::files::FetchedFiles;
use self::turns::Turns;
use crate::messages::{About, Contents, Order, Reply};
use crate::post::{Address, Party, Post};
use crate::refusals::Refusals;
use crate::seal::{Header, Identity, Refusal};
use crate::session::{BEAT, Session};

pub struct Worker {
    post: Post,
    machine_id: String,
    executor: Arc<dyn Executor>,
    files: Arc<FetchedFiles>,
    credentials: Arc<Credentials>,
    owners: Mutex<BTreeMap<Uuid, Arc<Owner>>>,
    /// Each owner's last session that has ended. It is never forgotten, so no old letter is ever acted on.
    ended: Mutex<HashMap<Uuid, u64>>,
    refusals: Refusals,
    turns: Turns,
    attempts: AtomicU64,
}

/// One owner, for the length of a session.
struct Owner {
    session: Arc<Session>,
    name: String,
    calls: Mutex<HashMap<u64, CallHandle>>,
    histories: Mutex<HashMap<DeploymentId, Arc<History>>>,
}

impl Worker {
    /// The executor gets its blobs from `files`, and its rights from `credentials`.
    pub fn new(
        identity: Identity,
        machine_id: String,
        executor: Arc<dyn Executor>,
        (files, credentials): (Arc<FetchedFiles>, Arc<Credentials>),
    ) -> Self {
        let (post, (owners, ended, refusals, turns, attempts)) =
            (Post::new(identity, Address::Workers), Default::default());
        Self { post, machine_id, executor, files, credentials, owners, ended, refusals, turns, attempts }
    }

    pub fn connections(&self) -> usize {
        self.executor.connections()
    }

    pub fn owners(&self) -> usize {
        self.owners.lock().len()
    }

    /// How many attempts it has been sent, resumed ones included.
    pub fn attempts(&self) -> u64 {
        self.attempts.load(Ordering::Relaxed)
    }

    /// Why it can serve nobody, although somebody asks. An owner in the other mode is no fault of the worker's.
    pub fn obstacle(&self) -> Option<String> {
        let refused = self
            .refusals
            .recent()
            .into_iter()
            .find(|it| matches!(it.why, Refusal::Key | Refusal::Release(_)));
        refused.filter(|_| self.owners() == 0).map(|it| format!("{} is refused: {}", it.header.name, it.why))
    }

    fn answer_roll(&self, owner: Uuid) {
        self.take_stock();
        let ended = self.ended.lock().get(&owner).copied().unwrap_or(0);
        self.post.announce(Address::One(owner), Contents::Present { ended });
    }

    /// The owner, if this is its present session or a new one.
    fn owner(&self, header: Header, number: u64) -> Option<Arc<Owner>> {
        let mut owners = self.owners.lock();
        match owners.get(&header.from) {
            Some(known) if known.session.number >= number => {
                return Some(known).filter(|known| known.session.number == number).cloned();
            }
            Some(known) => known.session.ended.cancel(),
            None if self.ended.lock().get(&header.from).is_some_and(|&ended| ended >= number) => return None,
            None => tracing::info!(name = header.name, "it serves an owner"),
        }
        // Its first order says how long a silence may be.
        let session = Session::new(header.from, number, Duration::MAX, &self.post.outbox);
        let owner = Arc::new(Owner {
            session,
            name: header.name,
            calls: Mutex::default(),
            histories: Mutex::default(),
        });
        owners.insert(header.from, Arc::clone(&owner));
        Some(owner)
    }

    fn obey(self: &Arc<Self>, owner: &Arc<Owner>, order: Order) {
        let session = &owner.session;
        match order {
            Order::Open(patience) => session.set_patience(patience),
            Order::Ping => session.send(&Reply::Pong(About {
                connections: self.connections(),
                machine_id: self.machine_id.clone(),
            })),
            Order::History(history) => {
                _ = owner.histories.lock().insert(history.deployment, Arc::new(history))
            }
            Order::Call { id, request, credentials } => self.take_call(owner, id, *request, credentials),
            Order::Kill(id) => _ = owner.calls.lock().get(&id).inspect(|call| call.kill.cancel()),
            Order::Drop(id) => _ = owner.calls.lock().remove(&id).inspect(|call| call.dropped.cancel()),
            Order::Forget(route, name) => self.executor.forget_record(*route, name),
            Order::Fetch(fetch) => session.serve(fetch),
            Order::Leave => session.ended.cancel(),
        }
    }

    fn take_stock(&self) {
        self.owners.lock().retain(|&id, owner| {
            let is_over = owner.session.is_over();
            if is_over {
                tracing::info!(name = owner.name, "an owner is gone; its running tasks go on");
                self.ended.lock().insert(id, owner.session.number);
            }
            !is_over
        });
    }
}

#[async_trait]
impl Party for Worker {
    fn post(&self) -> &Post {
        &self.post
    }

    fn receive(self: Arc<Self>, letter: &[u8]) {
        let Some((header, opened)) = self.post.open(letter) else { return };
        match opened {
            // The owner cannot open the answer either, and so says why on its side too.
            Err(why) => {
                self.answer_roll(header.from);
                self.refusals.note(&self.post.identity().zone, "an owner", header, why);
            }
            Ok((Contents::Roll, _)) => self.answer_roll(header.from),
            Ok((Contents::Present { .. }, _)) => {}
            Ok((Contents::Messages { session, number }, messages)) => {
                let Some(owner) = self.owner(header, session) else { return };
                owner
                    .session
                    .accept(number, &messages)
                    .into_iter()
                    .for_each(|order| self.obey(&owner, order));
            }
            Ok((Contents::Piece { session, fetch, failure }, piece)) => {
                if let Some(owner) =
                    self.owners.lock().get(&header.from).filter(|it| it.session.number == session)
                {
                    owner.session.deliver(fetch, failure, piece);
                }
            }
        }
    }

    fn greet(&self) {
        self.post.announce(Address::Owners, Contents::Present { ended: 0 });
    }

    async fn keep_time(self: Arc<Self>) -> Infallible {
        loop {
            tokio::time::sleep(BEAT).await;
            self.take_stock();
            self.files.tidy().await;
        }
    }

    fn leave(&self) {
        self.owners.lock().values().for_each(|owner| owner.session.send(&Reply::Leave));
    }
}
