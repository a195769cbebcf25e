//! Carries the letters of zones. Each zone has one exchange, and each party a queue and a connection for each lane.
//!
//! Nothing is durable, confirmed or delivered again, since a session recovers from any loss.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use drover_planner::{Settings, SettingsError};
use drover_remote::{Address, Lane, Letter, Party};
use futures_util::TryStreamExt;
use lapin::options::{BasicConsumeOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::ShortString;
use lapin::{Channel, Connection, Consumer, ExchangeKind};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::broker::{self, Broker, BrokerError, RECONNECT_PAUSE, promptly};
use crate::health::{Health, Link};

const FAREWELL_LIMIT: Duration = Duration::from_secs(1);

/// They work until they are dropped.
#[derive(Default)]
pub struct Carriers {
    parties: Vec<Arc<dyn Party>>,
    lanes: JoinSet<()>,
    clocks: JoinSet<Infallible>,
    closing: CancellationToken,
}

struct Carrier {
    broker: Arc<Broker>,
    party: Arc<dyn Party>,
    lane: Lane,
    health: Health,
    link: Link,
    closing: CancellationToken,
}

impl Carriers {
    /// For a process that tells of a lost connection only in its log.
    pub fn start(settings: &Settings, parties: &[Arc<impl Party + 'static>]) -> Result<Self, SettingsError> {
        Self::start_with(settings, parties, &Health::new(&[]))
    }

    pub(crate) fn start_with(
        settings: &Settings,
        parties: &[Arc<impl Party + 'static>],
        health: &Health,
    ) -> Result<Self, SettingsError> {
        let mut carriers = Self::default();
        let broker = if parties.is_empty() { None } else { Broker::from_settings(settings)? };
        let Some(broker) = broker.map(Arc::new) else { return Ok(carriers) };
        for party in parties.iter().map(|party| Arc::clone(party) as Arc<dyn Party>) {
            for lane in [Lane::Orders, Lane::Files] {
                let (broker, party, closing) =
                    (Arc::clone(&broker), Arc::clone(&party), carriers.closing.clone());
                let link = Link::Zone(carriers.lanes.len());
                health.await_first_try(link);
                carriers
                    .lanes
                    .spawn(Carrier { broker, party, lane, health: health.clone(), link, closing }.run());
            }
            carriers.clocks.spawn(Arc::clone(&party).keep_time());
            carriers.parties.push(party);
        }
        Ok(carriers)
    }

    /// Sends what is left to say, and a farewell.
    pub async fn close(mut self) {
        self.clocks.shutdown().await;
        self.parties.iter().for_each(|party| party.leave());
        self.closing.cancel();
        let _silence_tells_the_same = tokio::time::timeout(FAREWELL_LIMIT, self.lanes.join_all()).await;
    }
}

impl Carrier {
    async fn run(self) {
        while let Err(error) = self.connect_and_carry().await {
            self.health.down(self.link, error);
            let discard = async {
                while self
                    .closing
                    .run_until_cancelled(self.party.post().next_letter(self.lane))
                    .await
                    .is_some()
                {}
            };
            if tokio::time::timeout(RECONNECT_PAUSE, discard).await.is_ok() {
                return;
            }
        }
    }

    async fn connect_and_carry(&self) -> Result<(), BrokerError> {
        let purpose = if self.lane == Lane::Orders { "orders" } else { "files" };
        let connection =
            self.broker.connect(&format!("{purpose} of zone {}", self.party.post().identity().zone)).await?;
        let (channel, consumer) = promptly(self.open(&connection)).await?;
        self.party.greet();
        let receive = consumer.try_for_each(|delivery| {
            Arc::clone(&self.party).receive(&delivery.data);
            std::future::ready(Ok(()))
        });
        tokio::select! {
            received = receive => Err(received.map_or_else(BrokerError::from, |()| BrokerError::Closed)),
            error = broker::watch(&connection, &self.health, self.link) => Err(error),
            sent = self.send(&channel) => promptly(async { sent.and(connection.close(200, "OK".into()).await) }).await,
        }
    }

    async fn open(&self, connection: &Connection) -> lapin::Result<(Channel, Consumer)> {
        let (channel, exchange, post) =
            (connection.create_channel().await?, self.exchange(), self.party.post());
        let transient = ExchangeDeclareOptions { auto_delete: true, ..Default::default() };
        channel
            .exchange_declare(exchange.clone(), ExchangeKind::Direct, transient, Default::default())
            .await?;
        // The broker may still hold the queue of the connection before, so each has a name of its own.
        let queue = ShortString::from(format!("{exchange}.{}", Uuid::new_v4()));
        let exclusive = QueueDeclareOptions { exclusive: true, ..Default::default() };
        channel.queue_declare(queue.clone(), exclusive, Default::default()).await?;
        for address in [Address::One(post.identity().id), post.group()] {
            let key = self.routing_key(address);
            channel
                .queue_bind(queue.clone(), exchange.clone(), key, Default::default(), Default::default())
                .await?;
        }
        let unacknowledged = BasicConsumeOptions { no_ack: true, ..Default::default() };
        let consumer = channel.basic_consume(queue, "".into(), unacknowledged, Default::default()).await?;
        Ok((channel, consumer))
    }

    /// Until it is closing, and nothing is left to send.
    async fn send(&self, channel: &Channel) -> lapin::Result<()> {
        loop {
            let Letter { to, bytes } = tokio::select! {
                biased;
                letter = self.party.post().next_letter(self.lane) => letter,
                () = self.closing.cancelled() => return Ok(()),
            };
            let (exchange, key) = (self.exchange(), self.routing_key(to));
            channel.basic_publish(exchange, key, Default::default(), &bytes, Default::default()).await?;
        }
    }

    fn exchange(&self) -> ShortString {
        format!("drover.zone.{}", self.party.post().identity().zone).into()
    }

    fn routing_key(&self, address: Address) -> ShortString {
        match self.lane {
            Lane::Orders => address.to_string().into(),
            Lane::Files => format!("{address}.files").into(),
        }
    }
}
