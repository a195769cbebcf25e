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
mod worker;

pub use amqp::Carriers;
pub use serve::{ServeError, serve};
pub use worker::{WorkerOptions, work};
