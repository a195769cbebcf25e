//! Defines the task types, and the two kinds of [`Executor`] that run them.
//!
//! `types` turn tasks into scripts. [`Shells`] has the transport run those, and [`Simulator`] makes up their outcomes.

mod catalog;
mod fields;
mod selector;
mod shells;
mod simulator;
mod types;

pub use catalog::{Catalog, SiteTypeError};
pub use drover_transport::attempt::SteadyClock;
pub use drover_transport::link::{SshError, ssh_version};
pub use drover_transport::settings::{Settings, SiteType};
pub use drover_transport::{
    Ahead, Approach, Blobs, Checkup, Executor, History, Interruptions, Login, NoBlobs,
};
pub use selector::{Selector, SelectorError};
pub use shells::Shells;
pub use simulator::{Rehearsal, Simulator};
pub use types::fuel::settings::Fuel;
pub use types::{is_of_fuel, parcels, playbook_actions, records};
