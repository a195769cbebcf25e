//! RabbitMQ. Requests and reports use a connection each, because an alarm blocks the one that publishes.

mod broker;
mod checkup;
mod intake;
mod publisher;

pub(crate) use broker::Broker;
pub use checkup::examine_broker;
pub(crate) use intake::take_requests;
pub(crate) use publisher::Publisher;
