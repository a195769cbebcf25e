//! Runs attempts on nodes, and defines the task types.

mod attempt;
mod catalog;
mod executor;
mod fields;
mod janitor;
mod link;
mod selector;
mod settings;
mod sh;
mod shells;
mod simulator;
mod types;

pub use catalog::Catalog;
pub use executor::{Entry, Executor};
pub use selector::{Selector, SelectorError};
pub use settings::{Settings, SiteType};
pub use shells::{Checkup, Shells};
pub use simulator::{Rehearsal, Simulator};
