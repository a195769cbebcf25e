//! Where the broker is, and what is declared on it.

use std::time::Duration;

use drover_planner::{Settings, SettingsError, read_file, read_secret};
use drover_store::StoreError;
use lapin::ErrorKind;
use lapin::options::{BasicPublishOptions, ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions};
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::tcp::{OwnedIdentity, OwnedTLSConfig};
use lapin::types::{FieldTable, ShortString};
use lapin::uri::AMQPUri;
use lapin::{
    BasicProperties, Channel, Connection, ConnectionProperties, DefaultConnectionBuilder, ExchangeKind,
    PublisherConfirm,
};
use secrecy::ExposeSecret;

use crate::health::{Health, Link};

pub(super) const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
const STATUS_POLL: Duration = Duration::from_millis(250);
pub(super) const PERSISTENT: u8 = 2;
const ANSWER_DEADLINE: Duration = Duration::from_secs(15);
const CONFIRM_DEADLINE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub(crate) enum BrokerError {
    #[error("{0}")]
    Protocol(#[from] lapin::Error),
    #[error("the broker did not answer in time")]
    Silent,
    #[error("the connection was closed")]
    Closed,
    #[error("the broker blocks publishers, as it does when it is short of memory or disk")]
    Blocked,
    #[error("the broker refused a report, as it does when the report queue is full or not bound")]
    Refused,
    #[error("{0}")]
    Store(#[from] StoreError),
}

pub(crate) struct Broker {
    uri: AMQPUri,
    tls: OwnedTLSConfig,
    pub(super) requests: Route,
    pub(super) stops: Route,
    pub(super) reports: Route,
    /// drover's own queues, by which last reports are sent once.
    pub(super) receipts: ShortString,
    pub(super) lock: ShortString,
}

/// A queue, and the exchange that feeds it.
pub(super) struct Route {
    pub(super) exchange: ShortString,
    pub(super) queue: ShortString,
    pub(super) key: ShortString,
    kind: ExchangeKind,
    is_ours_to_declare: bool,
}

impl Broker {
    /// None if the settings name no broker.
    pub(crate) fn from_settings(settings: &Settings) -> Result<Option<Self>, SettingsError> {
        let Some(url) = &settings.amqp_url else {
            return Ok(None);
        };
        // The parser's own message can quote the password.
        let malformed =
            |_| SettingsError::invalid("amqp_url", "expected amqp[s]://USER[:PASSWORD]@HOST[:PORT]/VHOST");
        let mut uri: AMQPUri = url.expose_secret().parse().map_err(malformed)?;
        if let Some(password) = read_secret("amqp_password_file", settings.amqp_password_file.as_deref())? {
            password.expose_secret().clone_into(&mut uri.authority.userinfo.password);
        }
        // The broker gives up after two missed beats, so a frozen daemon loses its deliveries with its lease.
        let heartbeat = (settings.lease_seconds.get() / 2).clamp(1, 30);
        uri.query.heartbeat.get_or_insert(heartbeat as u16);
        let cert_chain =
            settings.amqp_ca_file.as_deref().map(|path| read_file("amqp_ca_file", path)).transpose()?;

        let identity = match (&settings.amqp_cert_file, &settings.amqp_key_file) {
            (Some(certificate), Some(key)) => Some(OwnedIdentity::PKCS8 {
                pem: read_file("amqp_cert_file", certificate)?.into_bytes(),
                key: read_file("amqp_key_file", key)?.into_bytes(),
            }),
            (None, None) => None,
            _ => {
                return Err(SettingsError::invalid("amqp_cert_file", "it and amqp_key_file need each other"));
            }
        };

        let names = &settings.queues;
        let name =
            |text: &str| ShortString::try_new(text).map_err(|error| SettingsError::invalid("queues", error));
        let route = |kind, exchange, queue, key| {
            let (exchange, queue, key) = (name(exchange)?, name(queue)?, name(key)?);
            Ok::<_, SettingsError>(Route { exchange, queue, key, kind, is_ours_to_declare: names.declare })
        };
        Ok(Some(Self {
            uri,
            tls: OwnedTLSConfig { identity, cert_chain },
            receipts: name(&format!("{}.receipts", names.request_queue))?,
            lock: name(&format!("{}.lock", names.request_queue))?,
            requests: route(
                ExchangeKind::Topic,
                &names.request_exchange,
                &names.request_queue,
                &names.request_key,
            )?,
            stops: route(ExchangeKind::Fanout, &names.stop_exchange, &names.stop_queue, "")?,
            reports: route(
                ExchangeKind::Topic,
                &names.report_exchange,
                &names.report_queue,
                &names.report_key,
            )?,
        }))
    }

    pub(super) async fn connect(&self, purpose: &str) -> Result<Connection, BrokerError> {
        let properties =
            ConnectionProperties::default().with_connection_name(format!("drover {purpose}").into());
        let builder =
            DefaultConnectionBuilder::new()?.with_uri(self.uri.clone()).with_tls_config(self.tls.clone());
        promptly(builder.with_properties(properties).connect()).await
    }

    /// None if another connection has the lock. It lasts until its queue is deleted, or its connection ends.
    pub(super) async fn try_lock(&self, connection: &Connection) -> Result<Option<Channel>, BrokerError> {
        let channel = promptly(connection.create_channel()).await?;
        let options = QueueDeclareOptions { exclusive: true, ..Default::default() };
        match promptly(channel.queue_declare(self.lock.clone(), options, FieldTable::default())).await {
            Err(error) if error.is(AMQPSoftError::RESOURCELOCKED) => Ok(None),
            declared => declared.map(|_| Some(channel)),
        }
    }
}

impl Route {
    /// Exactly as Nailgun does, because it deletes a queue or exchange that differs from its own declaration.
    pub(super) async fn open(&self, connection: &Connection) -> Result<Channel, BrokerError> {
        promptly(async {
            let channel = connection.create_channel().await?;
            self.declare_queue(&channel, !self.is_ours_to_declare).await?;
            if self.is_ours_to_declare {
                self.declare_exchange(&channel, false).await?;
                let (queue, exchange, key) = (self.queue.clone(), self.exchange.clone(), self.key.clone());
                channel
                    .queue_bind(queue, exchange, key, QueueBindOptions::default(), FieldTable::default())
                    .await?;
            }
            Ok(channel)
        })
        .await
    }

    /// The broker returns a report that reaches no queue.
    pub(super) async fn publish(&self, channel: &Channel, report: &[u8]) -> lapin::Result<PublisherConfirm> {
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let properties = BasicProperties::default()
            .with_content_type("application/json".into())
            .with_content_encoding("utf-8".into())
            .with_delivery_mode(PERSISTENT);
        channel.basic_publish(self.exchange.clone(), self.key.clone(), options, report, properties).await
    }

    /// A `passive` declaration only asks whether it exists.
    pub(super) async fn declare_queue(
        &self,
        channel: &Channel,
        passive: bool,
    ) -> lapin::Result<lapin::Queue> {
        let options = QueueDeclareOptions { durable: true, passive, ..Default::default() };
        channel.queue_declare(self.queue.clone(), options, FieldTable::default()).await
    }

    pub(super) async fn declare_exchange(&self, channel: &Channel, passive: bool) -> lapin::Result<()> {
        let is_fanout = self.kind == ExchangeKind::Fanout;
        let options = ExchangeDeclareOptions {
            durable: !is_fanout,
            auto_delete: is_fanout,
            passive,
            ..Default::default()
        };
        channel
            .exchange_declare(self.exchange.clone(), self.kind.clone(), options, FieldTable::default())
            .await
    }
}

pub(super) async fn promptly<T>(answer: impl Future<Output = lapin::Result<T>>) -> Result<T, BrokerError> {
    Ok(tokio::time::timeout(ANSWER_DEADLINE, answer).await.map_err(|_| BrokerError::Silent)??)
}

pub(super) fn usable(connection: &Connection) -> Result<(), BrokerError> {
    match connection.status() {
        status if !status.connected() => Err(BrokerError::Closed),
        status if status.blocked() => Err(BrokerError::Blocked),
        _ => Ok(()),
    }
}

/// A blocked broker still has what was published and will answer later, so giving up then would repeat it.
pub(super) async fn unless_silent<T>(
    connection: &Connection,
    answer: impl Future<Output = lapin::Result<T>>,
) -> Result<T, BrokerError> {
    let mut answer = std::pin::pin!(answer);
    loop {
        match tokio::time::timeout(CONFIRM_DEADLINE, &mut answer).await {
            Ok(answer) => return Ok(answer?),
            Err(_) if matches!(usable(connection), Err(BrokerError::Blocked)) => {}
            Err(_) => return Err(BrokerError::Silent),
        }
    }
}

/// Reports the connection's health, until it is lost.
pub(super) async fn watch(connection: &Connection, health: &Health, link: Link) -> BrokerError {
    loop {
        match usable(connection) {
            Err(BrokerError::Closed) => return BrokerError::Closed,
            usable => health.note(link, usable),
        }
        tokio::time::sleep(STATUS_POLL).await;
    }
}

impl BrokerError {
    pub(super) fn is(&self, kind: AMQPSoftError) -> bool {
        let Self::Protocol(error) = self else { return false };
        matches!(error.kind(), ErrorKind::ProtocolError(error) if *error.kind() == AMQPErrorKind::Soft(kind))
    }
}
