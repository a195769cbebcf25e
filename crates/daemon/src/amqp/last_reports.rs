//! Sends final reports and the answers to stops exactly once. A controller takes a repeat for news of its next request.
//!
//! The broker takes each in one transaction with a receipt, which stays in a queue of drover's until the database has
//! the report as sent. Whoever sends reads the receipts first, and holds an exclusive queue as a lock meanwhile. A
//! frozen daemon loses that lock only with its connection, so what it was about to send cannot arrive afterwards.

use std::convert::Infallible;
use std::time::Duration;

use drover_runner::SendError;
use drover_store::{LastReport, Store, StoreError};
use lapin::options::{BasicGetOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::protocol::AMQPSoftError;
use lapin::types::FieldTable;
use lapin::{BasicProperties, Channel, Connection};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::broker::{self, Broker, BrokerError, PERSISTENT, RECONNECT_PAUSE, promptly, unless_silent};
use crate::handle::Handle;
use crate::health::Link;

const MOST_AT_ONCE: usize = 64;
const LOCK_PAUSE: Duration = Duration::from_millis(50);

pub(super) struct LastReports {
    post: mpsc::UnboundedSender<Letter>,
    waiting: Mutex<mpsc::UnboundedReceiver<Letter>>,
}

struct Letter {
    report: Vec<u8>,
    name: LastReport,
    sent: oneshot::Sender<()>,
}

impl LastReports {
    pub(super) fn new() -> Self {
        let (post, waiting) = mpsc::unbounded_channel();
        Self { post, waiting: Mutex::new(waiting) }
    }

    /// Waits while there is no connection.
    pub(super) async fn send(&self, report: &[u8], name: LastReport) -> Result<(), SendError> {
        let (sent, answer) = oneshot::channel();
        _ = self.post.send(Letter { report: report.to_owned(), name, sent });
        answer.await.map_err(|_| SendError("the broker has not confirmed a final report".to_owned()))
    }

    /// Any failure drops the connection, and with it the lock and a transaction that may be under way.
    pub(super) async fn deliver(&self, broker: &Broker, handle: &Handle) -> Infallible {
        loop {
            let Err(error) = self.connect_and_deliver(broker, handle).await;
            handle.health.down(Link::LastReports, error);
            tokio::time::sleep(RECONNECT_PAUSE).await;
        }
    }

    async fn connect_and_deliver(&self, broker: &Broker, handle: &Handle) -> Result<Infallible, BrokerError> {
        let connection = broker.connect("final reports").await?;
        let courier = Courier::new(broker, &connection, &handle.store).await?;
        let mut waiting = self.waiting.lock().await;
        let deliver = async {
            loop {
                let mut letters = Vec::new();
                waiting.recv_many(&mut letters, MOST_AT_ONCE).await;
                courier.deliver(letters).await?;
            }
        };
        tokio::select! {
            failure = deliver => failure,
            lost = broker::watch(&connection, &handle.health, Link::LastReports) => Err(lost),
        }
    }
}

struct Courier<'a> {
    broker: &'a Broker,
    connection: &'a Connection,
    store: &'a Store,
    /// It is transactional, and only publishes.
    outlet: Channel,
}

impl<'a> Courier<'a> {
    /// A site may have declared the queue of receipts itself, as another kind of queue.
    async fn new(
        broker: &'a Broker,
        connection: &'a Connection,
        store: &'a Store,
    ) -> Result<Self, BrokerError> {
        let declare = async |passive| {
            let options = QueueDeclareOptions { durable: true, passive, ..Default::default() };
            let channel = promptly(connection.create_channel()).await?;
            promptly(channel.queue_declare(broker.receipts.clone(), options, FieldTable::default())).await
        };
        match declare(true).await {
            Err(error) if error.is(AMQPSoftError::NOTFOUND) => declare(false).await?,
            found => found?,
        };
        let outlet = broker.reports.open(connection).await?;
        promptly(outlet.tx_select()).await?;
        Ok(Self { broker, connection, store, outlet })
    }

    async fn deliver(&self, letters: Vec<Letter>) -> Result<(), BrokerError> {
        let locked = self.lock().await?;
        self.read_receipts(&locked).await?;
        let mut unsent: Vec<&Letter> = Vec::new();
        for letter in &letters {
            if unsent.iter().all(|other| other.name != letter.name)
                && self.store.is_unsent(&letter.name).await?
            {
                unsent.push(letter);
            }
        }
        let discard_receipts =
            || promptly(locked.queue_purge(self.broker.receipts.clone(), Default::default()));
        match self.publish(&unsent).await {
            // The broker has refused the reports, and may have kept their receipts.
            Err(error)
                if matches!(error, BrokerError::Unrouted) || error.is(AMQPSoftError::PRECONDITIONFAILED) =>
            {
                return discard_receipts().await.and(Err(error));
            }
            published => published?,
        }
        for letter in unsent {
            self.store.mark_last_sent(&letter.name).await?;
        }
        letters.into_iter().for_each(|letter| _ = letter.sent.send(()));
        discard_receipts().await?;
        promptly(locked.queue_delete(self.broker.lock.clone(), Default::default())).await.map(drop)
    }

    async fn lock(&self) -> Result<Channel, BrokerError> {
        loop {
            match self.broker.try_lock(self.connection).await? {
                Some(channel) => return Ok(channel),
                None => tokio::time::sleep(LOCK_PAUSE).await,
            }
        }
    }

    async fn read_receipts(&self, channel: &Channel) -> Result<(), BrokerError> {
        while let Some(receipt) =
            promptly(channel.basic_get(self.broker.receipts.clone(), BasicGetOptions::default())).await?
        {
            if let Ok(name) = serde_json::from_slice(&receipt.data) {
                self.store.mark_last_sent(&name).await?;
            }
            receipt.ack(Default::default()).await?;
        }
        Ok(())
    }

    async fn publish(&self, letters: &[&Letter]) -> Result<(), BrokerError> {
        let receipts =
            letters.iter().map(|letter| serde_json::to_vec(&letter.name).map_err(StoreError::damaged));
        let receipts = receipts.collect::<Result<Vec<_>, _>>()?;
        let transaction = async {
            for (letter, receipt) in letters.iter().zip(&receipts) {
                self.broker.reports.publish(&self.outlet, &letter.report).await?;
                let (queue, properties) =
                    (self.broker.receipts.clone(), BasicProperties::default().with_delivery_mode(PERSISTENT));
                self.outlet
                    .basic_publish("".into(), queue, BasicPublishOptions::default(), receipt, properties)
                    .await?;
            }
            self.outlet.tx_commit().await?;
            self.outlet.wait_for_confirms().await
        };
        let returned = unless_silent(self.connection, transaction).await?;
        if returned.is_empty() { Ok(()) } else { Err(BrokerError::Unrouted) }
    }
}
