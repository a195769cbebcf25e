//! The daemon: queue intake, the report publisher, the HTTP API and the dashboard, around one runner a deployment.

mod amqp;
pub mod checkup;
pub mod fleet;
mod handle;
mod health;
mod http;
mod issuers;
mod projects;
mod schedules;
mod serve;
mod stops;
mod systemd;

pub use serve::{ServeError, serve};
