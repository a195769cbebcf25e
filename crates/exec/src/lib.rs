//! Runs attempts on nodes, and defines the task types.
//!
//! Each layer uses only those before it: `link` keeps shells open on nodes, `attempt` sees one script through, `types`
//! turn tasks into scripts, and [`Shells`] and [`Simulator`] are the two kinds of [`Executor`].

mod attempt;
mod catalog;
mod executor;
mod fields;
mod history;
mod janitor;
mod link;
mod selector;
mod settings;
mod sh;
mod shells;
mod simulator;
mod types;

pub use attempt::SteadyClock;
pub use catalog::{Catalog, SiteTypeError};
pub use executor::{Approach, Blobs, Executor, Login, NoBlobs};
pub use history::{Ahead, History};
pub use link::{SshError, ssh_version};
pub use selector::{Selector, SelectorError};
pub use settings::{Fuel, Settings, SiteType};
pub use shells::{Checkup, Shells};
pub use simulator::{Rehearsal, Simulator};
pub use types::playbook_actions;
