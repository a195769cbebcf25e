//! An installation's settings, and the plans that requests become under them.

mod callbacks;
mod evaluators;
mod guards;
mod planner;
mod repeat;
mod settings;
mod token;
mod webhooks;

pub use callbacks::CallbackReaders;
pub use guards::{GuardLoader, GuardSettings};
pub use planner::{Order, Planner, Refusal, Request, Shortage};
pub use repeat::Mending;
pub use settings::{LogFormat, Queues, Settings, SettingsError, read_file, read_secret};
pub use token::{TokenError, TokenSettings, local_token_file, read_token};
pub use webhooks::WebhookSettings;
