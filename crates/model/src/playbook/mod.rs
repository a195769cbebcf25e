//! The vocabulary of playbooks.

mod actions;

pub use actions::{ACTIONS, ActionSpec, Argument, ArgumentKind, TASK_TYPE_PREFIX};
