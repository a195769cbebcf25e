//! The HTTP API and the dashboard. All answers come from the store, so every daemon gives the same.

mod access;
mod actions;
mod dashboard;
mod deployments;
mod error;
mod feed;
mod kept;
mod metrics;
mod nodes;
mod parked;
mod replicas;
mod routes;
mod subjects;
mod tasks;
mod tokens;

use std::sync::Arc;

use axum::serve::ListenerExt;
use drover_exec::Executor;
use drover_store::query::{Reader, Timeline};
use tokio::net::TcpListener;

use self::feed::Feeds;
use self::kept::Kept;
use self::metrics::Metrics;
use self::replicas::Replicas;
use self::tokens::Tokens;
pub use self::tokens::{TokenError, TokenSettings, local_token_file, read_token};
use crate::handle::Handle;
use crate::{Settings, SettingsError};

type Api = Arc<Server>;

pub(crate) struct Server {
    daemon: Arc<Handle>,
    executor: Arc<dyn Executor>,
    simulates: bool,
    has_broker: bool,
    tokens: Tokens,
    metrics: Arc<Metrics>,
    reader: Reader,
    feeds: Feeds,
    replicas: Replicas,
    timelines: Kept<Timeline>,
}

impl Server {
    pub(crate) fn new(
        settings: &Settings,
        daemon: Arc<Handle>,
        executor: Arc<dyn Executor>,
    ) -> Result<Self, SettingsError> {
        Ok(Self {
            executor,
            simulates: settings.simulate,
            has_broker: settings.amqp_url.is_some(),
            tokens: match settings.tokens.is_empty() {
                true => Tokens::local(&settings.state_dir()?)?,
                false => Tokens::configured(&settings.tokens)?,
            },
            metrics: Arc::new(Metrics::new()),
            reader: Reader::new(&daemon.store),
            feeds: Feeds::default(),
            replicas: Replicas::new(daemon.store.clone()),
            timelines: Kept::new(),
            daemon,
        })
    }

    /// The runners are to tell this what they commit.
    pub(crate) fn metrics(&self) -> Arc<Metrics> {
        Arc::clone(&self.metrics)
    }

    pub(crate) async fn serve(self, listener: TcpListener) -> std::io::Result<()> {
        // A small event must not wait for the acknowledgement of the one before.
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        axum::serve(listener, routes::router(Arc::new(self))).await
    }
}
