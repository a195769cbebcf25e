//! Everything that drover remembers, in PostgreSQL or SQLite.
//!
//! Each operation of the [`Store`] has a deadline, and may be cut off at any point, or repeated when its answer was
//! lost. At worst a command or a parked message is then stored twice.

mod accept;
mod audit;
mod changes;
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
pub use changes::Commit;
pub use checkup::ServerFacts;
pub use claims::{Admission, Blocker, Stray};
pub use commands::StopRequest;
pub use commit::Committed;
pub use drover_api::Origin;
pub use error::StoreError;
pub use journal::{Entry, Header};
pub use leases::{Adoption, Held, Lease, Owner};
pub use open::Store;
pub use outbox::Report;
