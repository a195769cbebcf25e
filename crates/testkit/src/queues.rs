//! Nailgun's exchanges and queues, declared and used as Nailgun does it.

use lapin::options::{
    BasicPublishOptions, ConfirmSelectOptions, ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions,
};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, ExchangeKind};

/// An exchange, and the durable queue of the same name that is bound to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    Requests,
    Stops,
    Reports,
}

impl Queue {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Requests => "naily",
            Self::Stops => "naily_service",
            Self::Reports => "nailgun",
        }
    }

    /// Opens a connection and declares the queue. Also returns how many messages wait there.
    pub(crate) async fn open(self, url: &str) -> lapin::Result<(Connection, Channel, u32)> {
        let connection = Connection::connect(url, ConnectionProperties::default()).await?;
        let channel = connection.create_channel().await?;
        let (kind, key, durable) = match self {
            Self::Stops => (ExchangeKind::Fanout, "", false),
            Self::Requests | Self::Reports => (ExchangeKind::Topic, self.name(), true),
        };
        let (name, none) = (|| self.name().into(), FieldTable::default);
        let options = ExchangeDeclareOptions { durable, auto_delete: !durable, ..Default::default() };
        channel.exchange_declare(name(), kind, options, none()).await?;
        let queue = channel.queue_declare(name(), QueueDeclareOptions::durable(), none()).await?;
        channel.queue_bind(name(), name(), key.into(), QueueBindOptions::default(), none()).await?;
        Ok((connection, channel, queue.message_count()))
    }

    pub(crate) async fn publish(self, url: &str, body: &[u8], deflated: bool) -> lapin::Result<()> {
        let (connection, channel, _) = self.open(url).await?;
        let mut headers = FieldTable::default();
        if deflated {
            headers.insert("compression".into(), AMQPValue::LongString("application/x-gzip".into()));
        }
        let properties = BasicProperties::default()
            .with_content_type("application/json".into())
            .with_delivery_mode(2)
            .with_headers(headers);
        channel.confirm_select(ConfirmSelectOptions::default()).await?;
        let options = BasicPublishOptions { mandatory: true, ..Default::default() };
        let sent =
            channel.basic_publish(self.name().into(), "naily".into(), options, body, properties).await?;
        assert_eq!(sent.await?, Confirmation::Ack(None), "the broker did not take a request");
        connection.close(200, "done".into()).await
    }
}
