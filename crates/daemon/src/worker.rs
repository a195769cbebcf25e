//! A worker's life: it serves its zone until it is told to go, and leaves its tasks running.

use std::future::pending;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use drover_access::Credentials;
use drover_exec::{Executor, Shells, Simulator};
use drover_model::{Target, check_zone_name};
use drover_planner::{Settings, SettingsError, identity_in};
use drover_remote::{FetchedFiles, Worker};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;

use crate::amqp::Carriers;
use crate::health::{Health, readiness};
use crate::http::{connections, metrics};
use crate::{ServeError, systemd};

pub struct WorkerOptions {
    pub zone: String,
    pub key_file: PathBuf,
    pub name: Option<String>,
    pub listen: Option<SocketAddr>,
}

/// Of the settings it takes only the broker's, `[nodes]`, and whether to simulate.
pub async fn work(
    settings: Settings,
    options: WorkerOptions,
    shutdown: impl Future<Output = ()>,
) -> Result<(), ServeError> {
    let WorkerOptions { zone, key_file, name, listen } = options;
    check_zone_name(&zone).map_err(|problem| SettingsError::invalid("--zone", problem))?;
    if settings.amqp_url.is_none() {
        return Err(SettingsError::invalid("amqp_url", "a worker needs it").into());
    } else if !settings.fail.is_empty() || !settings.offline.is_empty() {
        return Err(SettingsError::invalid("simulate", "a worker knows no `fail` or `offline`").into());
    }
    let name = name.unwrap_or_else(drover_runner::this_process);
    let identity = identity_in(&zone, ("--key-file", &key_file), name, settings.simulate)?;
    let (files, credentials) = (Arc::<FetchedFiles>::default(), Arc::<Credentials>::default());
    let executor: Arc<dyn Executor> = match settings.rehearsal()? {
        Some(rehearsal) => Arc::new(Simulator::new(rehearsal)),
        None => {
            Arc::new(Shells::new(settings.nodes.clone(), Arc::clone(&files) as _, Arc::clone(&credentials)))
        }
    };
    // Where no shell starts, no local node has run anything either.
    let machine_id = executor.examine(&Target::LOCAL).await.unwrap_or_default().boot.machine_id;
    let worker = Arc::new(Worker::new(identity, machine_id, Arc::clone(&executor), (files, credentials)));
    let health = Health::new(&[]);
    let carriers = Carriers::start_with(&settings, std::slice::from_ref(&worker), &health)?;
    tracing::info!(zone, simulate = settings.simulate, "working");
    let answer_probes = async {
        let Some(address) = listen else { return pending().await };
        let listener =
            TcpListener::bind(address).await.map_err(|cause| ServeError::Listen { address, cause })?;
        tracing::info!(address = %listener.local_addr().unwrap_or(address), "listening");
        Ok::<_, ServeError>(connections::serve(listener, router(worker, health.clone())).await)
    };
    tokio::select! {
        Err(error) = answer_probes => return Err(error),
        never = systemd::keep_informed(&health) => match never {},
        () = shutdown => {}
    }
    tracing::info!("leaving; running tasks go on");
    systemd::announce_stop();
    carriers.close().await;
    executor.flush().await;
    Ok(())
}

fn router(worker: Arc<Worker>, health: Health) -> Router {
    let (counted, connected) = (Arc::clone(&worker), health.clone());
    let ready =
        async move || readiness(&Vec::from_iter(health.faults().into_iter().chain(worker.obstacle())));
    let read_metrics = async move || {
        let mut registry = Registry::with_prefix("drover_worker");
        for (name, help, value) in [
            ("node_connections", "Open connections to nodes", counted.connections()),
            ("owners", "Daemons and runs that it serves", counted.owners()),
            ("broker_up", "Whether it reaches the broker", connected.faults().is_empty().into()),
        ] {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
        registry.register(
            "attempts",
            "Attempts that it was sent, resumed ones too",
            ConstCounter::new(counted.attempts()),
        );
        metrics::page(&registry)
    };
    Router::new()
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(read_metrics))
}
