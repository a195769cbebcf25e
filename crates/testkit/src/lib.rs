//! Real, throw-away services for tests.
//!
//! Everything here listens on the loopback range, writes only below a [`Scratch`] folder, and is gone when the
//! test ends, however it ends. Calls block, and panic with the cause when the machine cannot do what is asked.

mod command;
mod host;
mod port;
mod postgres;
mod scratch;
mod server;
mod wait;

pub use host::{Host, Quirk};
pub use port::Port;
pub use postgres::{Database, Postgres};
pub use scratch::Scratch;
pub use wait::{Awaited, PATIENCE, wait_for, wait_for_async, wait_within};
