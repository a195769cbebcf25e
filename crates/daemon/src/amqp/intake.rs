//! Takes requests and stops off their queues. A message is acknowledged only once it is stored.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use drover_model::{Blob, Origin, Plan, text};
use drover_planner::{Order, Planner, Shortage};
use drover_runner::patiently;
use drover_store::{MOST_DEATHS, NewDeployment, StopRequest, StoreError, StoredPlan};
use futures_util::StreamExt;
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, BasicConsumeOptions, BasicGetOptions, BasicQosOptions};
use lapin::protocol::constants::REPLY_SUCCESS;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection, Consumer};

use super::broker::{Broker, BrokerError, RECONNECT_PAUSE, Route, promptly};
use crate::handle::Handle;
use crate::health::Link;

/// One at a time keeps requests in order, and leaves the rest to other daemons.
const PREFETCH: u16 = 1;
const FAULTS_NAMED: usize = 5;
const SHORTAGE_PAUSE: Duration = Duration::from_secs(1);

pub(crate) async fn take_requests(broker: &Broker, handle: &Handle) -> Infallible {
    loop {
        // A quorum queue drops a message that has been delivered too often, so take none that could not be stored.
        handle.health.await_up(&Link::OF_THE_DATABASE).await;
        let Err(error) = connect_and_consume(broker, handle).await;
        handle.health.down(Link::Requests, error);
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
}

async fn connect_and_consume(broker: &Broker, handle: &Handle) -> Result<Infallible, BrokerError> {
    let connection = broker.connect("requests").await?;
    // Requests are kept from now on, even if this daemon cannot take them yet.
    close(&broker.requests.open(&connection).await?).await?;
    let stops = broker.stops.open(&connection).await?;
    park_old_stops(&stops, &broker.stops, handle).await?;
    let stops = subscribe(&stops, &broker.stops).await?;
    // Side by side, so that no stop waits behind a large request, or for a key that it does not need.
    tokio::select! {
        failure = consume(stops, handle) => failure,
        failure = consume_requests(&connection, &broker.requests, handle) => failure,
    }
}

/// Without its key a daemon can store no request, so it leaves them to the others.
async fn consume_requests(
    connection: &Connection,
    route: &Route,
    handle: &Handle,
) -> Result<Infallible, BrokerError> {
    loop {
        handle.health.await_up(&[Link::Key]).await;
        let channel = route.open(connection).await?;
        let requests = subscribe(&channel, route).await?;
        handle.health.up(Link::Requests);
        tokio::select! {
            failure = consume(requests, handle) => return failure,
            () = handle.health.await_down(Link::Key) => close(&channel).await?,
        }
        handle.health.down(Link::Requests, "none is taken without the master key");
    }
}

/// A message that is not acknowledged goes back to its queue.
async fn close(channel: &Channel) -> Result<(), BrokerError> {
    promptly(channel.close(REPLY_SUCCESS, "".into())).await
}

/// Astute never reads the durable stop queue, so every stop of the past is in it. Answering one now would make the
/// controller mark its cluster as stopped.
async fn park_old_stops(channel: &Channel, route: &Route, handle: &Handle) -> Result<(), BrokerError> {
    let is_done = || patiently(|| handle.store.stop_backlog_is_parked());
    if is_done().await? {
        return Ok(());
    }
    while let Some(message) =
        promptly(channel.basic_get(route.queue.clone(), BasicGetOptions::default())).await?
    {
        // Another daemon may have finished meanwhile, and be ready. Then this is a stop that counts.
        if is_done().await? {
            return take(message.delivery, route.queue.as_str(), handle).await;
        }
        park(handle, route.queue.as_str(), "it was sent before this database was first used", &message.data)
            .await?;
        message.ack(BasicAckOptions::default()).await?;
    }
    Ok(patiently(|| handle.store.mark_stop_backlog_parked()).await?)
}

async fn subscribe(channel: &Channel, route: &Route) -> Result<Consumer, BrokerError> {
    promptly(channel.basic_qos(PREFETCH, BasicQosOptions::default())).await?;
    promptly(channel.basic_consume(
        route.queue.clone(),
        "".into(),
        BasicConsumeOptions::default(),
        FieldTable::default(),
    ))
    .await
}

async fn consume(mut consumer: Consumer, handle: &Handle) -> Result<Infallible, BrokerError> {
    while let Some(delivery) = consumer.next().await {
        take(delivery?, consumer.queue().as_str(), handle).await?;
    }
    Err(BrokerError::Closed)
}

async fn take(mut delivery: Delivery, queue: &str, handle: &Handle) -> Result<(), BrokerError> {
    let body = Arc::new(std::mem::take(&mut delivery.data));
    // Only a message that comes again can have killed a daemon, so the others cost no write.
    let digest =
        delivery.redelivered.then(|| tokio::task::block_in_place(|| Blob::new(body.to_vec()).digest));
    let deaths = match digest {
        Some(digest) => persistently(handle, || handle.store.note_redelivery(&handle.owner, digest)).await?,
        None => 0,
    };
    let faults = match deaths {
        MOST_DEATHS.. => vec![format!("{deaths} daemons in a row have died while they read it")],
        _ => store(handle, &body, compression(&delivery)).await,
    };
    if !faults.is_empty() {
        park(handle, queue, &text::some_of(faults.iter().map(String::as_str), FAULTS_NAMED), &body).await?;
    }
    if let Some(digest) = digest {
        persistently(handle, || handle.store.forget_redeliveries(digest)).await?;
    }
    delivery.ack(BasicAckOptions::default()).await?;
    Ok(())
}

/// Gives the reasons why parts of it cannot even be answered.
async fn store(handle: &Handle, body: &Arc<Vec<u8>>, compression: Option<String>) -> Vec<String> {
    let mut contents = read_patiently(handle, body, compression).await;
    match persistently(handle, || contents.store(handle)).await {
        Ok(faults) => contents.faults.extend(faults),
        Err(error) => contents.faults.push(format!("it cannot be stored: {error}")),
    }
    contents.faults
}

/// Fails only if the message itself is at fault. For any other cause it waits until that is mended, and holds the one
/// message meanwhile, rather than requeue it in a loop.
async fn persistently<T, F>(handle: &Handle, mut store: impl FnMut() -> F) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, StoreError>>,
{
    let mut has_waited = false;
    loop {
        match patiently(&mut store).await {
            Err(error) if !error.is_caused_by_a_value() => {
                handle
                    .health
                    .down(Link::Requests, format!("a message waits, since it cannot be stored: {error}"));
            }
            stored => {
                if has_waited {
                    handle.health.up(Link::Requests);
                }
                return stored;
            }
        }
        has_waited = true;
        tokio::time::sleep(SHORTAGE_PAUSE).await;
    }
}

async fn read_patiently(handle: &Handle, body: &Arc<Vec<u8>>, compression: Option<String>) -> Contents {
    let mut has_warned = false;
    loop {
        let (planner, body, compression) =
            (Arc::clone(&handle.planner), Arc::clone(body), compression.clone());
        match tokio::task::spawn_blocking(move || Contents::read(&planner, &body, compression.as_deref()))
            .await
        {
            Ok(Ok(contents)) => return contents,
            Ok(Err(_)) if has_warned => {}
            Ok(Err(shortage)) => tracing::warn!(%shortage, "a request waits"),
            Err(panic) => {
                return Contents {
                    faults: vec![format!("reading it failed: {panic}")],
                    ..Contents::default()
                };
            }
        }
        has_warned = true;
        tokio::time::sleep(SHORTAGE_PAUSE).await;
    }
}

fn compression(delivery: &Delivery) -> Option<String> {
    match delivery.properties.headers().as_ref()?.inner().get("compression")? {
        AMQPValue::LongString(name) => Some(name.to_string()),
        AMQPValue::ShortString(name) => Some(name.to_string()),
        _ => None,
    }
}

async fn park(handle: &Handle, queue: &str, cause: &str, body: &[u8]) -> Result<(), StoreError> {
    tracing::warn!(queue, cause, "a message is parked, unanswered");
    persistently(handle, || handle.store.park(queue, cause, body)).await
}

/// What one message holds.
#[derive(Default)]
struct Contents {
    deployments: Vec<NewDeployment>,
    stops: Vec<StopRequest>,
    /// Why parts of it cannot even be answered.
    faults: Vec<String>,
}

impl Contents {
    fn read(planner: &Planner, body: &[u8], compression: Option<&str>) -> Result<Self, Shortage> {
        let mut contents = Self::default();
        let orders = match drover_nailgun::inflate(body, compression) {
            Ok(body) => {
                for (line, mistake) in
                    str::from_utf8(&body).map(drover_nailgun::misspellings).unwrap_or_default()
                {
                    tracing::warn!(line, mistake, "a request has a key that may be misspelt");
                }
                planner.read(&body)?
            }
            Err(error) => vec![Order::Unreadable(error.into())],
        };
        for order in orders {
            match order {
                Order::Stop(stop) => contents.stops.push(stop),
                Order::Unreadable(fault) => contents.faults.push(fault.to_string()),
                Order::Deploy(request) if request.respond_to.is_none() => {
                    contents.faults.push(format!("request {} has no respond_to", request.task_uuid));
                }
                Order::Deploy(request) => match planner.deployment(*request, Origin::Queue) {
                    Ok(deployment) => contents.deployments.push(deployment),
                    Err(error) => contents.faults.push(error.to_string()),
                },
            }
        }
        Ok(contents)
    }

    /// It can be repeated. Gives the faults that only the database shows.
    async fn store(&self, handle: &Handle) -> Result<Vec<String>, StoreError> {
        for stop in &self.stops {
            handle.request_stop(stop).await?;
        }
        let mut faults = Vec::new();
        if self.deployments.is_empty() {
            return Ok(faults);
        }
        let accepted = match handle.accept(&self.deployments).await {
            Err(error) if error.is_caused_by_a_value() => handle.accept(&self.refusals(&error)?).await?,
            accepted => accepted?,
        };
        for (repeat, earlier) in self.deployments.iter().zip(accepted).filter(|(_, it)| !it.is_new) {
            if handle.store.header(earlier.id).await?.origin != Origin::Queue {
                let (task_uuid, id) = (&repeat.task_uuid, earlier.id.short());
                faults.push(format!(
                    "task_uuid {task_uuid} belongs to deployment {id}, which reports to no queue"
                ));
            }
        }
        Ok(faults)
    }

    /// Its requests without their plans, so that each can still be answered.
    fn refusals(&self, error: &StoreError) -> Result<Vec<NewDeployment>, StoreError> {
        let refusal = |new: &NewDeployment| {
            let reporting = new.plan.plan().reporting.clone();
            Ok(NewDeployment {
                plan: StoredPlan::new(Plan { reporting, ..Plan::empty() })?,
                refusal: Some(format!("the request cannot be stored: {error}")),
                ..new.clone()
            })
        };
        self.deployments.iter().map(refusal).collect()
    }
}
