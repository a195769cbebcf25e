//! Sends final reports and the answers to stops once. A controller takes a repeat for news of its next request.
//!
//! Each leaves a receipt, which stays in a queue of drover's until the database has the report as sent. Whoever sends
//! reads the receipts first, and holds an exclusive queue as a lock meanwhile. A frozen daemon loses that lock only
//! with its connection, so what it was about to send cannot arrive afterwards.
//!
//! A transaction reaches the broker whole or not at all, but each queue then takes or refuses its part by itself. So
//! a transaction holds one report, and also its receipt only while there is no reason to expect a refusal.

use std::convert::Infallible;
use std::time::{Duration, Instant};

use drover_runner::{SendError, patiently};
use drover_store::{LastReport, LastReportState, Store, StoreError};
use lapin::options::{BasicGetOptions, BasicPublishOptions, QueueDeclareOptions};
use lapin::protocol::AMQPSoftError;
use lapin::types::FieldTable;
use lapin::{BasicProperties, Channel, Connection};
use tokio::sync::{Mutex, mpsc, oneshot};

use super::broker::{self, Broker, BrokerError, PERSISTENT, RECONNECT_PAUSE, promptly, unless_silent};
use crate::handle::Handle;
use crate::health::Link;

const MOST_UNDER_ONE_LOCK: usize = 64;
const LOCK_PAUSE: Duration = Duration::from_millis(50);
/// For how long after a refusal the report queue is expected to refuse again.
const REFUSAL_MEMORY: Duration = Duration::from_secs(600);
/// The type of a receipt that was published after the broker had confirmed its report.
const CONFIRMED: &str = "confirmed";

pub(super) struct LastReports {
    post: mpsc::UnboundedSender<PendingReport>,
    waiting: Mutex<mpsc::UnboundedReceiver<PendingReport>>,
    latest_refusal: parking_lot::Mutex<Option<Instant>>,
}

struct PendingReport {
    report: Vec<u8>,
    name: LastReport,
    sent: oneshot::Sender<()>,
}

impl LastReports {
    pub(super) fn new() -> Self {
        let (post, waiting) = mpsc::unbounded_channel();
        Self { post, waiting: Mutex::new(waiting), latest_refusal: parking_lot::Mutex::default() }
    }

    /// The broker has refused a report, of any kind.
    pub(super) fn note_refusal(&self) {
        *self.latest_refusal.lock() = Some(Instant::now());
    }

    fn expects_refusal(&self) -> bool {
        self.latest_refusal.lock().is_some_and(|at| at.elapsed() < REFUSAL_MEMORY)
    }

    /// Waits while there is no connection.
    pub(super) async fn send(&self, report: &[u8], name: LastReport) -> Result<(), SendError> {
        let (sent, answer) = oneshot::channel();
        _ = self.post.send(PendingReport { report: report.to_owned(), name, sent });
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
        declare_receipts(broker, &connection).await?;
        let outlet = open_outlet(broker, &connection).await?;
        let mut courier =
            Courier { reports: self, broker, connection: &connection, store: &handle.store, outlet };
        let mut waiting = self.waiting.lock().await;
        let under_way = Mutex::new(());
        let deliver = async {
            loop {
                let mut reports = Vec::new();
                waiting.recv_many(&mut reports, MOST_UNDER_ONE_LOCK).await;
                let _under_way = under_way.lock().await;
                courier.deliver(reports).await?;
            }
        };
        let watch = async {
            let lost = broker::watch(&connection, &handle.health, Link::LastReports).await;
            handle.health.down(Link::LastReports, &lost);
            // A delivery that is under way may have an answer to store.
            drop(under_way.lock().await);
            lost
        };
        tokio::select! {
            failure = deliver => failure,
            lost = watch => Err(lost),
        }
    }
}

/// A site may have declared the queue of receipts itself, as another kind of queue.
async fn declare_receipts(broker: &Broker, connection: &Connection) -> Result<(), BrokerError> {
    let declare = async |passive| {
        let options = QueueDeclareOptions { durable: true, passive, ..Default::default() };
        let channel = promptly(connection.create_channel()).await?;
        promptly(channel.queue_declare(broker.receipts.clone(), options, FieldTable::default())).await
    };
    match declare(true).await {
        Err(error) if error.is(AMQPSoftError::NOTFOUND) => declare(false).await.map(drop),
        found => found.map(drop),
    }
}

async fn open_outlet(broker: &Broker, connection: &Connection) -> Result<Channel, BrokerError> {
    let outlet = broker.reports.open(connection).await?;
    promptly(outlet.tx_select()).await.map(|()| outlet)
}

struct Courier<'a> {
    reports: &'a LastReports,
    broker: &'a Broker,
    connection: &'a Connection,
    store: &'a Store,
    /// It is transactional, and only publishes.
    outlet: Channel,
}

impl Courier<'_> {
    /// A report that is refused holds back no other.
    async fn deliver(&mut self, reports: Vec<PendingReport>) -> Result<(), BrokerError> {
        let locked = self.lock().await?;
        self.read_receipts(&locked).await?;
        let mut outcome = Ok(());
        for pending in reports {
            if !self.outlet.status().connected() {
                self.outlet = open_outlet(self.broker, self.connection).await?;
            }
            match self.send(&pending).await {
                Ok(()) => {
                    _ = pending.sent.send(());
                    self.discard_receipts(&locked).await?;
                }
                Err(BrokerError::Refused) => {
                    self.reports.note_refusal();
                    // Either keeps its receipt from being believed, so one of the two servers may fail now.
                    let mark = patiently(|| self.store.mark_last_refused(&pending.name));
                    let (marked, discarded) = tokio::join!(mark, self.discard_receipts(&locked));
                    outcome = Err(BrokerError::Refused);
                    discarded.and(Ok(marked?))?;
                }
                Err(error) => return Err(error),
            }
        }
        promptly(locked.queue_delete(self.broker.lock.clone(), Default::default())).await?;
        outcome
    }

    async fn send(&self, PendingReport { report, name, .. }: &PendingReport) -> Result<(), BrokerError> {
        let receipt = serde_json::to_vec(name).map_err(StoreError::damaged)?;
        let publish_report = || self.broker.reports.publish(&self.outlet, report);
        match self.store.last_report_state(name).await? {
            LastReportState::Sent => Ok(()),
            LastReportState::Unsent if !self.reports.expects_refusal() => {
                self.commit(async {
                    publish_report().await?;
                    self.publish_receipt(&receipt, BasicProperties::default()).await
                })
                .await?;
                Ok(self.store.mark_last_sent(name).await?)
            }
            LastReportState::Unsent | LastReportState::Refused => {
                self.commit(publish_report()).await?;
                let confirmed = BasicProperties::default().with_type(CONFIRMED.into());
                let leave_receipt = self.commit(self.publish_receipt(&receipt, confirmed));
                // The receipt only stands in for the mark, so it is no failure if its queue refuses it.
                Ok(tokio::join!(patiently(|| self.store.mark_last_sent(name)), leave_receipt).0?)
            }
        }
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
            let is_confirmed =
                receipt.properties.kind().as_ref().is_some_and(|kind| kind.as_str() == CONFIRMED);
            if let Ok(name) = serde_json::from_slice(&receipt.data)
                && (is_confirmed || self.store.last_report_state(&name).await? != LastReportState::Refused)
            {
                self.store.mark_last_sent(&name).await?;
            }
            receipt.ack(Default::default()).await?;
        }
        Ok(())
    }

    async fn discard_receipts(&self, channel: &Channel) -> Result<(), BrokerError> {
        promptly(channel.queue_purge(self.broker.receipts.clone(), Default::default())).await.map(drop)
    }

    async fn publish_receipt(&self, receipt: &[u8], properties: BasicProperties) -> lapin::Result<()> {
        let (queue, properties) = (self.broker.receipts.clone(), properties.with_delivery_mode(PERSISTENT));
        self.outlet
            .basic_publish("".into(), queue, BasicPublishOptions::default(), receipt, properties)
            .await
            .map(drop)
    }

    async fn commit<T>(&self, publish: impl Future<Output = lapin::Result<T>>) -> Result<(), BrokerError> {
        let transaction = async {
            publish.await?;
            self.outlet.tx_commit().await?;
            self.outlet.wait_for_confirms().await
        };
        match unless_silent(self.connection, transaction).await {
            Ok(returned) if returned.is_empty() => Ok(()),
            Err(error) if !error.is(AMQPSoftError::PRECONDITIONFAILED) => Err(error),
            _ => Err(BrokerError::Refused),
        }
    }
}
