//! Publishes reports, with confirms.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drover_runner::{SendError, Sink};
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::{BasicProperties, Channel, Confirmation, Connection};
use tokio::sync::{Mutex, Semaphore, watch};

use super::broker::{Broker, BrokerError, RECONNECT_PAUSE, promptly};
use crate::health::{Health, Link};

const MAX_CHANNELS: usize = 16;
const CONFIRM_DEADLINE: Duration = Duration::from_secs(60);
const STATUS_POLL: Duration = Duration::from_millis(250);
const PERSISTENT: u8 = 2;

pub(crate) struct Publisher {
    broker: Arc<Broker>,
    session: watch::Sender<Option<Arc<Session>>>,
    channel_permits: Semaphore,
}

/// A channel carries one report at a time, because lapin cannot tell which of several the broker has returned.
struct Session {
    connection: Connection,
    idle_channels: Mutex<Vec<Channel>>,
}

impl Publisher {
    pub(crate) fn new(broker: Arc<Broker>) -> Self {
        Self { broker, session: watch::Sender::new(None), channel_permits: Semaphore::new(MAX_CHANNELS) }
    }

    pub(crate) async fn stay_connected(&self, health: &Health) -> Infallible {
        loop {
            let Err(error) = self.connect_and_watch(health).await;
            self.session.send_replace(None);
            health.down(Link::Reports, error);
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn connect_and_watch(&self, health: &Health) -> Result<Infallible, BrokerError> {
        let connection = self.broker.connect("reports").await?;
        let idle_channels = Mutex::new(vec![self.open_channel(&connection).await?]);
        let session = Arc::new(Session { connection, idle_channels });
        self.session.send_replace(Some(Arc::clone(&session)));
        loop {
            match session.usable() {
                Ok(()) => health.up(Link::Reports),
                Err(blocked @ BrokerError::Blocked) => health.down(Link::Reports, blocked),
                Err(error) => return Err(error),
            }
            tokio::time::sleep(STATUS_POLL).await;
        }
    }

    /// This declares the report queue again, in case the channel before it failed because the queue was gone.
    async fn open_channel(&self, connection: &Connection) -> Result<Channel, BrokerError> {
        let channel = self.broker.reports.open(connection).await?;
        promptly(channel.confirm_select(ConfirmSelectOptions::default())).await?;
        Ok(channel)
    }

    async fn publish(&self, report: &[u8]) -> Result<(), BrokerError> {
        let _permit = self.channel_permits.acquire().await;
        let session = self.session.borrow().clone().ok_or(BrokerError::Closed)?;
        session.usable()?;
        let idle = session.idle_channels.lock().await.pop();
        let channel = match idle {
            Some(channel) => channel,
            None => self.open_channel(&session.connection).await?,
        };
        let route = &self.broker.reports;
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let properties = BasicProperties::default()
            .with_content_type("application/json".into())
            .with_content_encoding("utf-8".into())
            .with_delivery_mode(PERSISTENT);
        let confirmed = async {
            channel
                .basic_publish(route.exchange.clone(), route.key.clone(), options, report, properties)
                .await?
                .await
        };
        match session.await_unless_silent(confirmed).await? {
            // A returned message is acknowledged too, so only an empty acknowledgement means that it arrived.
            Confirmation::Ack(None) => session.idle_channels.lock().await.push(channel),
            _ => return Err(BrokerError::Unrouted),
        }
        Ok(())
    }
}

impl Session {
    fn usable(&self) -> Result<(), BrokerError> {
        match self.connection.status() {
            status if !status.connected() => Err(BrokerError::Closed),
            status if status.blocked() => Err(BrokerError::Blocked),
            _ => Ok(()),
        }
    }

    /// A blocked broker still has the report and will confirm it later, so giving up then would repeat it.
    async fn await_unless_silent<T>(
        &self,
        answer: impl Future<Output = lapin::Result<T>>,
    ) -> Result<T, BrokerError> {
        let mut answer = std::pin::pin!(answer);
        loop {
            match tokio::time::timeout(CONFIRM_DEADLINE, &mut answer).await {
                Ok(answer) => return Ok(answer?),
                Err(_) if matches!(self.usable(), Err(BrokerError::Blocked)) => {}
                Err(_) => return Err(BrokerError::Silent),
            }
        }
    }
}

#[async_trait]
impl Sink for Publisher {
    async fn send(&self, report: &[u8]) -> Result<(), SendError> {
        self.publish(report).await.map_err(|error| SendError(error.to_string()))
    }
}
