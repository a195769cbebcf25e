//! Everything that drover remembers, in PostgreSQL or SQLite.
//!
//! Each operation of the [`Store`] has a deadline, and may be cut off at any point, or repeated when its answer was
//! lost. At worst a parked message, or a command without a key, is then stored twice.

mod accept;
mod aside;
mod audit;
mod blobs;
mod causes;
mod chains;
mod changes;
mod checkup;
mod claims;
pub mod codec;
mod commands;
mod commit;
mod error;
mod expiry;
mod format1;
mod format2;
mod format3;
mod freezes;
mod hosts;
mod journal;
mod keys;
mod leases;
mod masters;
mod migrations;
mod names;
mod notifications;
mod open;
mod outbox;
mod parked;
mod postgres;
mod projection;
mod room;
mod seal_earlier;
mod sealing;
mod shared_keys;
pub mod sql;
mod strays;
mod waits;

pub use accept::{Accepted, NewDeployment, StoredPlan};
pub use aside::{Abandonment, Hindrance, OpenNode};
pub use audit::Signature;
pub use causes::Reasons;
pub use chains::Chain;
pub use changes::Commit;
pub use checkup::ServerFacts;
pub use claims::{Admission, Blocker, Obstruction};
pub use codec::{FORMAT, from_json, variant};
pub use commands::StopRequest;
pub use commit::{Committed, Draft};
pub use error::{Result, StoreError};
pub use expiry::Expiry;
pub use hosts::HostChange;
pub use journal::{Header, JournalEntry};
pub use keys::Keyring;
pub use leases::{Adoption, Held, Lease, Owner};
pub use masters::add_master_key;
pub use names::ids_beginning;
pub use notifications::{Notification, Subscription, WebhookPause};
pub use open::Store;
pub use outbox::{LastReport, LastReportState, Report};
pub use room::{Grant, Queue, RoomRequest};
pub use strays::Stray;
