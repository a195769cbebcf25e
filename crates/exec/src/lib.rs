//! Runs attempts on nodes, and defines the task types.

mod catalog;
mod executor;
mod fields;
mod selector;
mod settings;
mod simulator;
mod types;

pub use catalog::Catalog;
pub use executor::{Entry, Executor};
pub use selector::{Selector, SelectorError};
pub use settings::{Settings, SiteType};
pub use simulator::{Rehearsal, Simulator};
