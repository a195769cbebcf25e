//! Tells webhooks what the store owes them: signed, at least once, and in order for each deployment.

mod failure;
mod message;
mod sender;
mod webhook;

pub use message::Format;
pub use sender::Notifier;
pub use webhook::Webhook;
