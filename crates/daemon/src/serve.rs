//! The daemon's life: start, serve, hand over.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use drover_access::Account;
use drover_planner::{CallbackReaders, Planner, Settings, SettingsError};
use drover_runner::{Bulletin, Duty, Finish, GuardSource, Supervisor, new_owner, patiently};
use drover_store::{Adoption, Expiry, Store, StoreError};
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, select_all};
use tokio::net::TcpListener;
use tokio::sync::Notify;

use crate::amqp::{self, Broker, Carriers, Publisher};
use crate::handle::Handle;
use crate::health::{Health, Link};
use crate::{http, projects, schedules, stops, systemd};

const LONGEST_EXPIRY_PAUSE: Duration = Duration::from_secs(600);
const LAST_CALLBACKS: Duration = Duration::from_secs(5);
const WRITE_CHECK_PAUSE: Duration = Duration::from_millis(500);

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
    let links = Link::OF_THE_BROKER.into_iter().filter(|_| broker.is_some()).chain([Link::Database]);
    let links = links.chain(settings.secrets_key_file.as_ref().map(|_| Link::Key));
    let planner = checked_planner(&settings)?;
    let store = settings.store().await?;
    let handle = Arc::new(Handle {
        planner: Arc::new(planner.with_store(store.clone())),
        notifier: drover_notify::Notifier::new(settings.webhooks()?, &store),
        store,
        owner: new_owner("serve", settings.lease()),
        health: Health::new(&Vec::from_iter(links)),
        tallies: Default::default(),
        is_migrated: false.into(),
        wake_supervisor: Arc::default(),
        wake_stop_answers: Notify::new(),
    });
    let (mut dependencies, zones) =
        settings.dependencies(&handle.store, handle.planner.playbook_runtime())?;
    let carriers = Carriers::start_with(&settings, &zones, &handle.health)?;
    let server =
        http::Server::new(&settings, Arc::clone(&handle), Arc::clone(&dependencies.executor), zones)?;
    let callbacks = callback_readers(&handle);
    dependencies.observer = Arc::new((server.metrics(), Arc::clone(&callbacks)));
    let publisher = broker.clone().map(Publisher::new).map(Arc::new);
    if let Some(publisher) = &publisher {
        dependencies.sink = Arc::clone(publisher) as _;
    }
    let address = settings.listen;
    let listener = TcpListener::bind(address).await.map_err(|cause| ServeError::Listen { address, cause })?;
    tracing::info!(address = %listener.local_addr().unwrap_or(address), simulate = settings.simulate, "listening");

    let mut supervisor = None;
    let work = async {
        let Handle { store, owner, wake_supervisor, .. } = &*handle;
        prepare_database(&handle).await?;
        let guards = follow_guards(&handle, &settings).await?;
        let started = Supervisor::start(
            store.clone(),
            owner.clone(),
            dependencies,
            Arc::clone(wake_supervisor),
            (!settings.simulate).then_some(guards),
        );
        let supervisor = tokio::select! {
            started = started => supervisor.insert(started?),
            never = watch_writes(&handle) => match never {},
        };
        let fit = Adoption { simulated: settings.simulate, has_broker: broker.is_some() };
        let mut duties: Vec<BoxFuture<'_, Infallible>> = vec![
            supervisor.supervise(Duty::All(fit), |bulletin| hear(&handle, bulletin)).boxed(),
            watch_writes(&handle).boxed(),
        ];
        duties.extend(chores(&handle, &settings));
        if let (Some(broker), Some(publisher)) = (&broker, &publisher) {
            duties.push(amqp::take_requests(broker, &handle).boxed());
            duties.push(publisher.stay_connected(&handle).boxed());
            duties.push(stops::answer_stops(&handle, &**publisher).boxed());
        }
        Ok::<_, ServeError>(select_all(duties).await.0)
    };
    tokio::select! {
        Err(error) = work => return Err(error),
        never = server.serve(listener) => match never {},
        never = systemd::keep_informed(&handle.health) => match never {},
        () = shutdown => {}
    }

    tracing::info!("handing over; running tasks go on");
    systemd::announce_stop();
    if let Some(supervisor) = supervisor {
        supervisor.retire().await;
    }
    carriers.close().await;
    _ = tokio::time::timeout(LAST_CALLBACKS, callbacks.finished()).await;
    Ok(handle.store.close().await?)
}

fn checked_planner(settings: &Settings) -> Result<Planner, SettingsError> {
    settings.rehearsal()?;
    let planner = Planner::new(settings)?;
    planner.check_inventory()?;
    if !planner.inventory_reader().is_dynamic() {
        planner.guards().check()?;
    }
    for (key, name) in settings.accounts() {
        Account::find(Some(name)).map_err(|error| SettingsError::invalid(key, error))?;
    }
    Ok(planner)
}

/// A script that fails just now leaves its stored reading.
async fn follow_guards(handle: &Handle, settings: &Settings) -> Result<Arc<dyn GuardSource>, ServeError> {
    if handle.planner.inventory_reader().is_dynamic() {
        patiently(|| projects::read_the_inventory(handle)).await?;
    }
    let recorder = (!settings.simulate).then(|| handle.owner.clone());
    let guards = handle.planner.guards().follow(handle.store.clone(), recorder);
    Ok(guards.map_err(|problem| SettingsError::invalid("guards", problem))?)
}

/// The duties that go by the clock.
fn chores<'a>(handle: &'a Handle, settings: &'a Settings) -> Vec<BoxFuture<'a, Infallible>> {
    let seconds = |count: std::num::NonZeroU32| Duration::from_secs(count.get().into());
    let expiry =
        Expiry { retention: settings.retention(), only_simulations: settings.simulate, only_runs: false };
    let trail_retention = (!settings.simulate).then(|| seconds(settings.audit_retention_seconds));
    let mut chores = vec![
        expire(&handle.store, expiry, trail_retention).boxed(),
        handle.notifier.keep_sending().boxed(),
        projects::keep_reading_the_inventory(handle, seconds(settings.inventory_refresh_seconds)).boxed(),
    ];
    for project in settings.projects.keys() {
        chores.push(projects::keep_fetching(handle, project, seconds(settings.fetch_seconds)).boxed());
        chores.push(schedules::keep_to_schedules(handle, project, settings.simulate).boxed());
    }
    chores
}

/// Nobody reads what callback plugins print here, so only their complaints are logged.
fn callback_readers(handle: &Handle) -> Arc<CallbackReaders> {
    let (owned, runtime) = ((handle.store.clone(), handle.owner.clone()), handle.planner.playbook_runtime());
    CallbackReaders::new(owned, runtime, Default::default(), |id, printed| {
        if !printed.stderr.is_empty() {
            tracing::warn!(
                deployment = id.short(),
                said = printed.stderr.trim(),
                "a callback plugin complains"
            );
        }
    })
}

async fn prepare_database(handle: &Handle) -> Result<(), StoreError> {
    let Handle { store, health, .. } = handle;
    patiently(|| async { store.migrate().await.inspect_err(|error| health.down(Link::Database, error)) })
        .await?;
    handle.is_migrated.store(true, Ordering::Relaxed);
    if store.server_facts().await.is_ok_and(|facts| facts.is_some_and(|facts| !facts.is_durable)) {
        tracing::warn!("the database has fsync off, so a crash of its machine can lose accepted requests");
    }
    Ok(())
}

fn hear(handle: &Handle, bulletin: Bulletin) -> ControlFlow<Infallible> {
    match bulletin {
        Bulletin::Database(looked) => handle.health.note(Link::Database, looked),
        Bulletin::Finished(_, Finish::Settled) => handle.wake_stop_answers.notify_one(),
        Bulletin::Finished(_, Finish::HandedOver) => {}
        Bulletin::Finished(id, Finish::Deposed) => {
            tracing::warn!(deployment = id.short(), "another daemon has taken over")
        }
        Bulletin::Finished(id, Finish::SetAside(cause)) => {
            tracing::error!(
                deployment = id.short(),
                cause,
                "the deployment is set aside; resume or abandon it"
            );
        }
    }
    ControlFlow::Continue(())
}

async fn watch_writes(handle: &Handle) -> Infallible {
    loop {
        handle.health.note(Link::Key, handle.store.check_key_file());
        handle.health.note(Link::Writes, handle.store.check_writable().await);
        tokio::time::sleep(WRITE_CHECK_PAUSE).await;
    }
}

async fn expire(store: &Store, expiry: Expiry, trail_retention: Option<Duration>) -> Infallible {
    loop {
        if let Some(retention) = trail_retention {
            let _waits_for_the_next_round = store.expire_trail(retention).await;
        }
        match store.expire(expiry).await {
            Ok(0) => {}
            Ok(deployments) => tracing::info!(deployments, "old deployments removed"),
            Err(error) => tracing::warn!(%error, "old deployments wait for the next round"),
        }
        tokio::time::sleep(expiry.retention.min(LONGEST_EXPIRY_PAUSE)).await;
    }
}
