//! An installation's settings, and the plans that requests become under them.

mod evaluators;
mod planner;
mod settings;
mod token;

pub use planner::{Order, Planner, Refusal, Request, Shortage};
pub use settings::{LogFormat, Queues, Settings, SettingsError, read_file, read_secret};
pub use token::{TokenError, TokenSettings, local_token_file, read_token};
