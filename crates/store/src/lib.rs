//! Everything that drover remembers, in PostgreSQL or SQLite.
//!
//! Each operation of the [`Store`] is atomic, has a deadline, and is safe to repeat when its answer was lost.

mod accept;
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
mod sql;

pub use accept::{Accepted, NewDeployment, Origin, StoredPlan};
pub use claims::{Blocker, Stray, Turn};
pub use commands::StopRequest;
pub use commit::Committed;
pub use error::StoreError;
pub use journal::{Entry, Header};
pub use leases::{Adoption, Held, Lease, Owner};
pub use open::Store;
pub use outbox::Report;
pub use projection::Commit;
