//! The daemon's life: start, serve, hand over.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use drover_nailgun::Reports;
use drover_runner::{
    INPUTS_PER_TURN, Nowhere, Sink, Surroundings, SystemClock, keep_lease, new_owner, patiently,
    put_down_strays,
};
use drover_store::{Adoption, Store, StoreError};
use futures_util::future::{BoxFuture, select_all};
use futures_util::{FutureExt, TryFutureExt};
use sd_notify::NotifyState;
use tokio::net::TcpListener;
use tokio::sync::Notify;

use crate::amqp::{self, Broker, Publisher};
use crate::handle::Handle;
use crate::health::{Health, Link};
use crate::supervisor::Supervisor;
use crate::{Planner, Settings, SettingsError, http, stops};

/// If the database cannot be told within this time, the lease runs out by itself.
const RETIRE_DEADLINE: Duration = Duration::from_secs(2);
const LONGEST_EXPIRY_PAUSE: Duration = Duration::from_secs(600);

#[derive(Debug, thiserror::Error)]
pub enum ServeError {
    #[error(transparent)]
    Settings(#[from] SettingsError),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: std::io::Error },
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// Serves until `shutdown`, then hands its deployments back with their tasks still running.
pub async fn serve(settings: Settings, shutdown: impl Future<Output = ()>) -> Result<(), ServeError> {
    let broker = Broker::from_settings(&settings)?.map(Arc::new);
    let links: &[Link] =
        if broker.is_some() { &[Link::Database, Link::Requests, Link::Reports] } else { &[Link::Database] };
    let executor = settings.executor()?;
    let handle = Arc::new(Handle {
        planner: Arc::new(Planner::new(&settings)?),
        store: settings.store().await?,
        owner: new_owner("serve", settings.lease()),
        health: Health::new(links),
        wake_supervisor: Notify::new(),
        wake_stop_answers: Notify::new(),
    });
    let server = http::Server::new(&settings, Arc::clone(&handle), Arc::clone(&executor))?;
    let address = settings.listen;
    let listener = TcpListener::bind(address).await.map_err(|cause| ServeError::Listen { address, cause })?;
    tracing::info!(address = %listener.local_addr().unwrap_or(address), simulate = settings.simulate, "listening");

    let publisher = broker.clone().map(Publisher::new).map(Arc::new);
    let surroundings = Surroundings {
        store: Arc::new(handle.store.clone()),
        executor: Arc::clone(&executor),
        reporter: Arc::new(Reports),
        sink: publisher.clone().map_or(Arc::new(Nowhere), |publisher| publisher as Arc<dyn Sink>),
        observer: server.metrics(),
        clock: Arc::new(SystemClock),
        drain_limit: settings.drain_limit(),
        inputs_per_turn: INPUTS_PER_TURN,
    };
    let fit = Adoption { simulated: settings.simulate, has_broker: broker.is_some() };
    let mut supervisor = Supervisor::new(Arc::clone(&handle), surroundings, fit);

    let work = async {
        await_database(&handle).await?;
        let mut duties: Vec<BoxFuture<'_, Infallible>> = vec![
            keep_lease(&handle.store, &handle.owner).boxed(),
            supervisor.run().boxed(),
            expire(&handle.store, settings.retention()).boxed(),
        ];
        if !settings.simulate {
            duties.push(put_down_strays(&handle.store, &*executor).boxed());
        }
        if let (Some(broker), Some(publisher)) = (&broker, &publisher) {
            duties.push(amqp::take_requests(broker, &handle).boxed());
            duties.push(publisher.stay_connected(&handle.health).boxed());
            duties.push(stops::answer_stops(&handle, &**publisher).boxed());
        }
        Ok::<_, StoreError>(select_all(duties).await.0)
    };
    tokio::select! {
        Err(error) = work => return Err(error.into()),
        Err(cause) = server.serve(listener) => return Err(ServeError::Listen { address, cause }),
        never = notify_systemd(&handle.health) => match never {},
        () = shutdown => {}
    }

    tracing::info!("handing over; running tasks go on");
    _ = sd_notify::notify(&[NotifyState::Stopping]);
    supervisor.hand_over().await;
    _ = tokio::time::timeout(RETIRE_DEADLINE, handle.store.retire(&handle.owner)).await;
    Ok(())
}

async fn await_database(handle: &Handle) -> Result<(), StoreError> {
    patiently(|| async {
        let prepared = handle.store.migrate().and_then(|()| handle.store.renew(&handle.owner));
        prepared.await.inspect_err(|error| handle.health.down(Link::Database, error))
    })
    .await
}

async fn expire(store: &Store, retention: Duration) -> Infallible {
    loop {
        match store.expire(retention).await {
            Ok(0) => {}
            Ok(deployments) => tracing::info!(deployments, "old deployments removed"),
            Err(error) => tracing::debug!(%error, "old deployments wait for the next round"),
        }
        tokio::time::sleep(retention.min(LONGEST_EXPIRY_PAUSE)).await;
    }
}

/// Outside systemd there is no socket to notify, and this does nothing.
async fn notify_systemd(health: &Health) -> Infallible {
    health.ready().await;
    tracing::info!("ready");
    _ = sd_notify::notify(&[NotifyState::Ready]);
    let Some(patience) = sd_notify::watchdog_enabled() else {
        return std::future::pending().await;
    };
    loop {
        _ = sd_notify::notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(patience / 2).await;
    }
}
