//! The workers of one zone that an owner hears, and which of them serves a node.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;
use uuid::Uuid;

use super::peer::Peer;
use super::served::Served;
use crate::messages::{Contents, Order};
use crate::post::{Address, Party, Post};
use crate::refusals::{Refusals, Refused};
use crate::seal::{Header, Identity};
use crate::session::{BEAT, Session};

pub struct Zone {
    post: Post,
    patience: Duration,
    sessions_begun: AtomicU64,
    peers: Mutex<BTreeMap<Uuid, Arc<Peer>>>,
    live: RwLock<Vec<Arc<Peer>>>,
    joined: Notify,
    refusals: Refusals,
    served: Arc<Served>,
}

#[derive(Clone, Debug)]
pub struct SeenWorker {
    pub zone: Arc<str>,
    pub name: String,
    pub release: String,
    pub connections: usize,
    pub silence: Duration,
    /// Why it gets no work.
    pub refusal: Option<String>,
}

impl SeenWorker {
    pub fn serves(&self) -> bool {
        self.refusal.is_none()
    }
}

/// What decides which worker serves a node.
#[derive(Clone, Copy)]
pub(super) struct WorkerCriteria<'a> {
    pub(super) node: &'a str,
    /// Set if only a worker on this machine will do.
    pub(super) machine_id: Option<&'a str>,
}

impl Zone {
    pub(super) fn new(identity: Identity, patience: Duration, served: Arc<Served>) -> Self {
        let (sessions_begun, peers, live, joined, refusals) = Default::default();
        Self {
            post: Post::new(identity, Address::Owners),
            patience,
            sessions_begun,
            peers,
            live,
            joined,
            refusals,
            served,
        }
    }

    pub fn workers(&self) -> Vec<SeenWorker> {
        let seen = |header: &Header, connections, silence, refusal| SeenWorker {
            zone: Arc::clone(&self.post.identity().zone),
            name: header.name.clone(),
            release: header.release.clone(),
            connections,
            silence,
            refusal,
        };
        let live = self.live_peers().into_iter().map(|peer| {
            let connections = peer.about.lock().as_ref().map_or(0, |about| about.connections);
            seen(&peer.header, connections, peer.session.silence(), None)
        });
        let refused = self.refusals.recent().into_iter();
        let refused = refused.map(|Refused { header, why, heard_at }| {
            seen(&header, 0, heard_at.elapsed(), Some(why.to_string()))
        });
        let mut workers = Vec::from_iter(live.chain(refused));
        workers.sort_by(|one, other| one.name.cmp(&other.name));
        workers
    }

    pub(super) fn live_peers(&self) -> Vec<Arc<Peer>> {
        self.live.read().clone()
    }

    pub(super) fn worker_for(&self, criteria: WorkerCriteria<'_>) -> Option<Arc<Peer>> {
        choose(&self.live.read(), criteria)
    }

    pub(super) async fn await_worker_for(&self, criteria: WorkerCriteria<'_>) -> Arc<Peer> {
        loop {
            let joined = self.joined.notified();
            match self.worker_for(criteria) {
                Some(peer) => return peer,
                None => joined.await,
            }
        }
    }

    fn hear_present(&self, header: Header, ended: u64) {
        let mut peers = self.peers.lock();
        if let Some(known) = peers.get(&header.from) {
            if known.session.number > ended && !known.session.is_over() {
                return;
            }
            known.session.ended.cancel();
        }
        let number = self.sessions_begun.fetch_add(1, Ordering::Relaxed) + 1;
        let session = Session::new(header.from, number, self.patience, &self.post.outbox);
        session.send(&Order::Open(self.patience));
        session.send(&Order::Ping);
        peers.insert(header.from, Arc::new(Peer::new(session, header)));
    }

    fn peer(&self, id: Uuid, session: u64) -> Option<Arc<Peer>> {
        self.peers.lock().get(&id).filter(|peer| peer.session.number == session).cloned()
    }

    fn take_stock(&self) {
        let (mut peers, zone) = (self.peers.lock(), &self.post.identity().zone);
        peers.retain(|_, peer| !peer.session.is_over());
        let live = Vec::from_iter(peers.values().filter(|peer| peer.is_live()).cloned());
        self.served.note(zone, !live.is_empty());
        let known = std::mem::replace(&mut *self.live.write(), live.clone());
        let lacks = |list: &[Arc<Peer>], peer: &Arc<Peer>| !list.iter().any(|other| Arc::ptr_eq(other, peer));
        for gone in known.iter().filter(|peer| lacks(&live, peer)) {
            tracing::warn!(zone = &**zone, name = gone.header.name, "a worker is gone");
        }
        for new in live.iter().filter(|peer| lacks(&known, peer)) {
            tracing::info!(zone = &**zone, name = new.header.name, "a worker has joined");
            self.joined.notify_waiters();
        }
    }
}

/// By rendezvous hashing, so a worker that joins or leaves moves only its own share.
fn choose(live: &[Arc<Peer>], criteria: WorkerCriteria<'_>) -> Option<Arc<Peer>> {
    let score = |peer: &&Arc<Peer>| {
        let mut hasher = DefaultHasher::new();
        (peer.session.peer, criteria.node).hash(&mut hasher);
        hasher.finish()
    };
    let fits = |peer: &&Arc<Peer>| {
        !peer.session.ended.is_cancelled() && criteria.machine_id.is_none_or(|id| peer.is_on(id))
    };
    live.iter().filter(fits).max_by_key(score).cloned()
}

#[async_trait]
impl Party for Zone {
    fn post(&self) -> &Post {
        &self.post
    }

    fn receive(self: Arc<Self>, letter: &[u8]) {
        let Some((header, opened)) = self.post.open(letter) else { return };
        match opened {
            Err(why) => self.refusals.note(&self.post.identity().zone, "a worker", header, why),
            Ok((Contents::Roll, _)) => {}
            Ok((Contents::Present { ended }, _)) => self.hear_present(header, ended),
            Ok((Contents::Messages { session, number }, messages)) => {
                let Some(peer) = self.peer(header.from, session) else { return };
                let was_live = peer.is_live();
                peer.session.accept(number, &messages).into_iter().for_each(|reply| peer.hear(reply));
                if peer.is_live() != was_live {
                    self.take_stock();
                }
            }
            Ok((Contents::Piece { session, fetch, failure }, piece)) => {
                if let Some(peer) = self.peer(header.from, session) {
                    peer.session.deliver(fetch, failure, piece);
                }
            }
        }
    }

    fn greet(&self) {
        self.post.announce(Address::Workers, Contents::Roll);
    }

    async fn keep_time(self: Arc<Self>) -> Infallible {
        loop {
            tokio::time::sleep(BEAT).await;
            self.take_stock();
            self.peers.lock().values().for_each(|peer| peer.session.send(&Order::Ping));
            self.greet();
        }
    }

    fn leave(&self) {
        self.peers.lock().values().for_each(|peer| peer.session.send(&Order::Leave));
    }
}
