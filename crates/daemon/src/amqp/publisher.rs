//! Publishes reports, with confirms.

use std::convert::Infallible;
use std::sync::Arc;

use async_trait::async_trait;
use drover_runner::{SendError, Sink};
use drover_store::LastReport;
use lapin::options::ConfirmSelectOptions;
use lapin::{Channel, Confirmation, Connection};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use super::broker::{self, Broker, BrokerError, RECONNECT_PAUSE, promptly, unless_silent, usable};
use super::last_reports::LastReports;
use crate::handle::Handle;
use crate::health::{Health, Link};

const MAX_CHANNELS: usize = 16;

pub(crate) struct Publisher {
    broker: Arc<Broker>,
    session: watch::Sender<Option<Arc<Session>>>,
    channel_permits: Semaphore,
    last_reports: LastReports,
}

/// A channel carries one report at a time, because lapin cannot tell which of several the broker has returned.
struct Session {
    connection: Connection,
    idle_channels: Mutex<Vec<Channel>>,
}

impl Publisher {
    pub(crate) fn new(broker: Arc<Broker>) -> Self {
        Self {
            broker,
            session: watch::Sender::new(None),
            channel_permits: Semaphore::new(MAX_CHANNELS),
            last_reports: LastReports::new(),
        }
    }

    pub(crate) async fn stay_connected(&self, handle: &Handle) -> Infallible {
        tokio::join!(self.reconnect(&handle.health), self.last_reports.deliver(&self.broker, handle)).0
    }

    async fn reconnect(&self, health: &Health) -> Infallible {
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
        Err(broker::watch(&session.connection, health, Link::Reports).await)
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
        usable(&session.connection)?;
        let idle = session.idle_channels.lock().pop();
        let channel = match idle {
            Some(channel) => channel,
            None => self.open_channel(&session.connection).await?,
        };
        let confirmed = async { self.broker.reports.publish(&channel, report).await?.await };
        match unless_silent(&session.connection, confirmed).await? {
            // A returned message is acknowledged too, so only an empty acknowledgement means that it arrived.
            Confirmation::Ack(None) => session.idle_channels.lock().push(channel),
            _ => {
                self.last_reports.note_refusal();
                return Err(BrokerError::Refused);
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Sink for Publisher {
    async fn send(&self, report: &[u8]) -> Result<(), SendError> {
        self.publish(report).await.map_err(|error| SendError(error.to_string()))
    }

    async fn send_last(&self, report: &[u8], name: LastReport) -> Result<(), SendError> {
        self.last_reports.send(report, name).await
    }
}
