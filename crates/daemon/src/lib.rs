//! The daemon: queue intake, the report publisher, the HTTP API and the dashboard, around one runner a deployment.

mod amqp;
pub mod checkup;
mod handle;
mod health;
mod http;
mod planner;
mod serve;
mod settings;
mod stops;
mod supervisor;

pub use http::{TokenError, TokenSettings, local_token_file, read_token};
pub use planner::{Order, Planner, Refusal, Request};
pub use serve::{ServeError, serve};
pub use settings::{LogFormat, Queues, Settings, SettingsError};
