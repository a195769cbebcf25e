//! An installation's settings, and the plans that requests become under them.

mod callbacks;
mod evaluators;
mod guards;
mod inventory;
mod launch;
mod planner;
mod projects;
mod repeat;
mod settings;
mod sign_in;
mod token;
mod webhooks;
mod zones;

pub use callbacks::CallbackReaders;
pub use guards::{GuardLoader, GuardSettings};
pub use inventory::{InventoryReader, Reading};
pub use launch::{LaunchError, Launched};
pub use planner::{Order, Planner, Refusal, Request, Shortage};
pub use projects::{Listing, Projects};
pub use repeat::Mending;
pub use settings::{LogFormat, Queues, Settings, SettingsError, read_file, read_secret};
pub use sign_in::{GrantSettings, SignInSettings};
pub use token::{TokenError, TokenSettings, local_token_file, read_token};
pub use webhooks::WebhookSettings;
pub use zones::{Reach, ZoneSettings, identity_in};
