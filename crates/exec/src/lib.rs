//! Runs attempts on nodes, and defines the task types.

mod executor;

pub use executor::{Entry, Executor};
