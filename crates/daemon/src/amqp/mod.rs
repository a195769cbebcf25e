//! RabbitMQ. Requests, reports and last reports use a connection each, because an alarm blocks those that publish.

mod broker;
mod checkup;
mod intake;
mod last_reports;
mod publisher;
mod zones;

pub(crate) use broker::Broker;
pub use checkup::examine_broker;
pub(crate) use intake::take_requests;
pub(crate) use publisher::Publisher;
pub use zones::Carriers;
