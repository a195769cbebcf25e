//! An owner's executor: it runs what has no zone by itself, and has workers run the rest.

mod attempts;
mod peer;
mod served;
mod zone;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drover_access::{Credentials, Values};
use drover_model::{Attempt, Boot, Outcome, Record, ServedZones, Target, Whereabouts};
use drover_transport::{Ahead, Approach, Blobs, Checkup, Executor, History, Interruptions, Login};
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::sync::watch;
use tokio::time::timeout;

use self::peer::{Peer, Unanswered};
use self::served::Served;
use self::zone::WorkerCriteria;
pub use self::zone::{SeenWorker, Zone};
use crate::excerpt::Excerpt;
use crate::messages::{Order, Payload, Request, WireLogin};
use crate::seal::Identity;

/// Four beats, so that a busy machine does not lose its sessions.
const LEAST_PATIENCE: Duration = Duration::from_secs(2);
const FLUSH_LIMIT: Duration = Duration::from_secs(4);

pub struct Dispatcher {
    local: Arc<dyn Executor>,
    zones: BTreeMap<Arc<str>, Arc<Zone>>,
    served: Arc<Served>,
    blobs: Arc<dyn Blobs>,
    credentials: Arc<Credentials>,
    simulates: bool,
    /// How long a stop waits for a worker that could collect an attempt without a deadline.
    reconnect_limit: Duration,
}

impl Dispatcher {
    /// `identities` has this process's own for each zone. A worker that is silent for a `lease` counts as gone.
    pub fn new(
        local: Arc<dyn Executor>,
        identities: Vec<Identity>,
        (blobs, credentials): (Arc<dyn Blobs>, Arc<Credentials>),
        lease: Duration,
        reconnect_limit: Duration,
    ) -> Self {
        let (served, simulates) =
            (Arc::new(Served::new(identities.len())), identities.iter().any(|own| own.simulates));
        let zone = |own: Identity| {
            (Arc::clone(&own.zone), Arc::new(Zone::new(own, lease.max(LEAST_PATIENCE), Arc::clone(&served))))
        };
        let zones = identities.into_iter().map(zone).collect();
        Self { local, zones, served, blobs, credentials, simulates, reconnect_limit }
    }

    /// Each needs somebody to carry its letters, and to keep its time.
    pub fn zones(&self) -> impl Iterator<Item = &Arc<Zone>> {
        self.zones.values()
    }

    fn worker_for(&self, zone: &str, criteria: WorkerCriteria<'_>) -> Option<Arc<Peer>> {
        self.zones.get(zone)?.worker_for(criteria)
    }

    /// A zone that the settings lack never has one.
    async fn await_worker_for(&self, zone: &str, criteria: WorkerCriteria<'_>) -> Arc<Peer> {
        match self.zones.get(zone) {
            Some(zone) => zone.await_worker_for(criteria).await,
            None => std::future::pending().await,
        }
    }

    async fn credentials_for(&self, target: &Target) -> Result<Option<Arc<Values>>, String> {
        match target.access.is_some() && !self.simulates {
            true => Ok(Some(self.credentials.rights_for(target).await?.values)),
            false => Ok(None),
        }
    }

    /// Asks until some worker has answered.
    async fn probe_in(&self, zone: &str, login: Login<'_>) -> Result<Boot, String> {
        let node = login.plan.node(login.node);
        loop {
            let peer =
                self.await_worker_for(zone, WorkerCriteria { node: &node.uid, machine_id: None }).await;
            let credentials = self.credentials_for(&node.target).await?;
            match peer.call(Request::Probe(login.into()), credentials, None).await {
                Ok(found) => return found,
                Err(Unanswered::Failed(cause)) => return Err(cause),
                Err(Unanswered::Lost) => {}
            }
        }
    }

    /// Asks once, about a target on which something may have run in `boot`.
    async fn ask<T: DeserializeOwned>(
        &self,
        target: &Target,
        boot: Option<&Boot>,
        request: Request,
    ) -> Result<T, String> {
        let (zone, address) = (target.zone.as_deref().unwrap_or_default(), target.address());
        let peer =
            self.worker_for(zone, WorkerCriteria { node: &address, machine_id: machine_of(target, boot) });
        self.ask_of(&*peer.ok_or_else(|| format!("zone {zone} has no worker"))?, target, request).await
    }

    async fn ask_of<T: DeserializeOwned>(
        &self,
        peer: &Peer,
        target: &Target,
        request: Request,
    ) -> Result<T, String> {
        peer.call(request, self.credentials_for(target).await?, None).await.map_err(|unanswered| {
            match unanswered {
                Unanswered::Lost => format!("the worker {} has stopped answering", peer.header.name),
                Unanswered::Failed(cause) => cause,
            }
        })
    }
}

/// What has run on a worker's own machine can be found only there.
fn machine_of<'a>(target: &Target, boot: Option<&'a Boot>) -> Option<&'a str> {
    boot.filter(|_| target.is_local()).map(|boot| boot.machine_id.as_str())
}

fn zone_of(attempt: &Attempt) -> Option<&str> {
    attempt.plan.node(attempt.on).target.zone.as_deref()
}

impl From<Login<'_>> for WireLogin {
    fn from(Login { plan, node, run_as }: Login<'_>) -> Self {
        Self { uid: plan.node(node).uid.clone(), target: plan.node(node).target.as_user(run_as) }
    }
}

#[async_trait]
impl Executor for Dispatcher {
    async fn probe(&self, login: Login<'_>) -> Result<Boot, String> {
        match &login.plan.node(login.node).target.zone {
            None => self.local.probe(login).await,
            Some(zone) => Box::pin(self.probe_in(zone, login)).await,
        }
    }

    async fn is_ahead(&self, login: Login<'_>, history: &History, running: Option<&Attempt>) -> bool {
        let node = login.plan.node(login.node);
        let Some(zone) = &node.target.zone else { return self.local.is_ahead(login, history, running).await };
        let peer = self.worker_for(zone, WorkerCriteria { node: &node.uid, machine_id: None });
        let Some(peer) = peer.filter(|_| !self.simulates) else { return false };
        peer.share(history);
        let running =
            running.map(|attempt| Excerpt::new(attempt, Payload::Inline(RawValue::NULL.to_owned())).into());
        let request = Request::IsAhead { login: login.into(), deployment: history.deployment, running };
        self.ask_of(&peer, &node.target, request).await.unwrap_or(false)
    }

    async fn run(
        &self,
        attempt: &Attempt,
        approach: Approach,
        history: Option<&History>,
        interruptions: &Interruptions,
    ) -> Result<Outcome, Ahead> {
        match zone_of(attempt) {
            None => self.local.run(attempt, approach, history, interruptions).await,
            Some(zone) => Box::pin(self.run_in(zone, attempt, approach, history, interruptions)).await,
        }
    }

    /// Without a worker, it is left to the node's daily sweep.
    fn forget(&self, attempt: &Attempt) {
        let Some(zone) = zone_of(attempt) else { return self.local.forget(attempt) };
        let node = attempt.plan.node(attempt.on);
        let criteria =
            WorkerCriteria { node: &node.uid, machine_id: machine_of(&node.target, attempt.boot.as_deref()) };
        if let Some(peer) = (!self.simulates).then(|| self.worker_for(zone, criteria)).flatten() {
            for (route, name) in drover_exec::records(&Excerpt::as_seen_by_a_worker(attempt)) {
                peer.session.send(&Order::Forget(Box::new(route), name));
            }
        }
    }

    async fn flush(&self) {
        let peers = Vec::from_iter(self.zones().flat_map(|zone| zone.live_peers()));
        let flushed = join_all(peers.iter().map(|peer| peer.call::<()>(Request::Flush, None, None)));
        let _left_to_finish_alone = tokio::join!(biased; self.local.flush(), timeout(FLUSH_LIMIT, flushed));
    }

    async fn peek(&self, record: &Record) -> Result<String, String> {
        if record.target.zone.is_none() {
            return self.local.peek(record).await;
        }
        let printed: Result<String, String> =
            self.ask(&record.target, record.boot.as_deref(), Request::Peek(record.clone())).await?;
        let mut printed = printed?;
        self.credentials_for(&record.target)
            .await?
            .inspect(|values| values.mask().hide_in_unfinished(&mut printed));
        Ok(printed)
    }

    async fn kill_stray(&self, stray: &Whereabouts) -> bool {
        let Some((target, zone)) = stray.target().and_then(|target| Some((target, target.zone.as_ref()?)))
        else {
            return self.local.kill_stray(stray).await;
        };
        let boot = if let Whereabouts::Record(record) = stray { record.boot.as_deref() } else { None };
        let request = || Request::KillStray(stray.clone());
        if boot.is_some() || !target.is_local() {
            return self.ask(target, boot, request()).await.unwrap_or(false);
        }
        // It may be on the machine of any of them.
        let peers = self.zones.get(zone).map(|zone| zone.live_peers()).unwrap_or_default();
        let answers = join_all(peers.iter().map(|peer| self.ask_of(peer, target, request()))).await;
        !answers.is_empty() && answers.iter().all(|is_dead| *is_dead == Ok(true))
    }

    async fn examine(&self, target: &Target) -> Result<Checkup, String> {
        match target.zone {
            None => self.local.examine(target).await,
            Some(_) => self.ask(target, None, Request::Examine(target.clone())).await?,
        }
    }

    fn served_zones(&self) -> watch::Receiver<ServedZones> {
        self.served.news.subscribe()
    }

    fn connections(&self) -> usize {
        self.local.connections()
    }
}
