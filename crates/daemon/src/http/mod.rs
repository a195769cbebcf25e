//! The HTTP API and the dashboard. All answers come from the store, so every daemon gives the same.

mod access;
mod actions;
mod audit;
mod commands;
mod concealment;
pub(crate) mod connections;
mod dashboard;
mod deployments;
mod drift;
mod error;
mod feed;
mod files;
mod fleet;
mod guards;
mod identity;
mod jobs;
mod justification;
mod kept;
pub(crate) mod metrics;
mod nodes;
mod parked;
mod playbooks;
mod repeats;
mod replicas;
mod requests;
mod routes;
mod sign_in;
mod subjects;
mod tasks;
mod tokens;
mod warnings;
mod webhooks;
mod workers;

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;

use drover_exec::Executor;
use drover_model::DeploymentId;
use drover_planner::{Settings, SettingsError};
use drover_query::{Reader, Story, Timeline};
use drover_remote::Zone;
use drover_store::StoreError;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use self::feed::Feeds;
use self::kept::Kept;
use self::metrics::Metrics;
use self::replicas::Replicas;
use self::tokens::Tokens;
use crate::handle::Handle;
use crate::issuers::Issuers;

const LAUNCHES_AT_ONCE: usize = 4;

type Api = Arc<Server>;

pub(crate) struct Server {
    daemon: Arc<Handle>,
    executor: Arc<dyn Executor>,
    zones: Vec<Arc<Zone>>,
    simulates: bool,
    has_broker: bool,
    tokens: Tokens,
    issuers: Issuers,
    refusals: identity::Refusals,
    /// By project, so that launches of a slow one cannot take all threads.
    launch_turns: HashMap<String, Arc<Semaphore>>,
    metrics: Arc<Metrics>,
    reader: Reader,
    feeds: Feeds,
    replicas: Replicas,
    timelines: Kept<Timeline>,
    stories: Kept<Story>,
}

impl Server {
    pub(crate) fn new(
        settings: &Settings,
        daemon: Arc<Handle>,
        executor: Arc<dyn Executor>,
        zones: Vec<Arc<Zone>>,
    ) -> Result<Self, SettingsError> {
        Ok(Self {
            executor,
            zones,
            simulates: settings.simulate,
            has_broker: settings.amqp_url.is_some(),
            tokens: match settings.tokens.is_empty() {
                true => Tokens::local(&settings.state_dir()?)?,
                false => Tokens::configured(&settings.tokens)?,
            },
            issuers: Issuers::new(settings)?,
            refusals: Default::default(),
            launch_turns: settings
                .projects
                .keys()
                .map(|name| (name.clone(), Semaphore::new(LAUNCHES_AT_ONCE).into()))
                .collect(),
            metrics: Arc::new(Metrics::new()),
            reader: Reader::new(&daemon.store),
            feeds: Feeds::default(),
            replicas: Replicas::new(daemon.store.clone(), daemon.planner.guards().clone()),
            timelines: Kept::new(4),
            stories: Kept::new(16),
            daemon,
        })
    }

    /// That of a deployment that is set aside or abandoned may be unreadable, or lack the end.
    async fn trusts_journal(&self, id: DeploymentId) -> Result<bool, StoreError> {
        self.daemon.store.header(id).await.map(|header| header.set_aside.is_none() && !header.abandoned)
    }

    /// Up to date, or as far as its journal can be read.
    async fn story(&self, id: DeploymentId) -> Result<tokio::sync::OwnedMutexGuard<Story>, StoreError> {
        let mut story = self.stories.of(id).await;
        match story.catch_up(&self.daemon.store, id).await {
            Err(error) if self.trusts_journal(id).await? => Err(error),
            _ => Ok(story),
        }
    }

    /// The runners are to tell this what they commit.
    pub(crate) fn metrics(&self) -> Arc<Metrics> {
        Arc::clone(&self.metrics)
    }

    pub(crate) async fn serve(self, listener: TcpListener) -> Infallible {
        connections::serve(listener, routes::router(Arc::new(self))).await
    }
}
