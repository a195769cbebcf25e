//! Has workers run the attempts of their zones, for the owners of deployments.
//!
//! An owner's [`Dispatcher`] and a [`Worker`] exchange sealed letters, which may be lost, repeated or late. A `session`
//! makes an ordered stream of them, or ends. What was under way in a session that has ended is resumed in another, and
//! the claim on the node keeps it from starting twice. This crate knows no broker: whoever carries the letters sees each
//! side as a [`Party`].

mod dispatcher;
mod excerpt;
mod messages;
mod post;
mod refusals;
mod seal;
mod session;
mod worker;

pub use dispatcher::{Dispatcher, SeenWorker, Zone};
pub use post::{Address, Lane, Letter, Party, Post};
pub use seal::{Identity, ZoneKey};
pub use worker::{FetchedFiles, Worker};
