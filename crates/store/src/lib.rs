//! Everything that drover remembers, in PostgreSQL or SQLite.
//!
//! Each operation of the [`Store`] is atomic, has a deadline, and is safe to repeat when its answer was lost.

mod accept;
mod audit;
mod checkup;
mod claims;
mod codec;
mod commands;
mod commit;
mod error;
mod expiry;
mod journal;
mod leases;
mod open;
mod outbox;
mod parked;
mod projection;
pub mod query;
mod sql;

pub use accept::{Accepted, NewDeployment, StoredPlan};
pub use audit::Signature;
pub use checkup::ServerFacts;
pub use claims::{Blocker, Stray, Turn};
pub use commands::StopRequest;
pub use commit::Committed;
pub use drover_api::Origin;
pub use error::StoreError;
pub use journal::{Entry, Header};
pub use leases::{Adoption, Held, Lease, Owner};
pub use open::Store;
pub use outbox::Report;
pub use projection::Commit;
