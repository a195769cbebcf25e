//! Real, throw-away services for tests.
//!
//! Everything here listens on the loopback range, writes only below a [`Scratch`] folder, and is gone when the
//! test ends, however it ends. Calls block, and panic with the cause when the machine cannot do what is asked.

mod ansible;
mod authority;
mod cobbler;
mod command;
mod controller;
mod daemon;
pub mod graphs;
mod host;
mod marks;
mod port;
mod postgres;
mod process;
mod queues;
mod rabbitmq;
pub mod request;
mod scratch;
mod site;
mod transcript;
mod wait;

pub use ansible::Ansible;
pub use authority::Authority;
pub use cobbler::Cobbler;
pub use controller::{Arrival, Controller, deflate};
pub use daemon::Daemon;
pub use host::{Host, Quirk};
pub use marks::Marks;
pub use port::Port;
pub use postgres::{Database, Pooler, Postgres};
pub use process::Process;
pub use queues::Queue;
pub use rabbitmq::RabbitMq;
pub use rustix::process::Signal;
pub use scratch::Scratch;
pub use site::Site;
pub use transcript::Transcript;
pub use wait::{Awaited, PATIENCE, stays, wait_for, wait_for_async, wait_within};
