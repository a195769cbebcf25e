//! What a host sees at a task: its variables, and the keywords that the task inherits.
//!
//! A [`source::Source`] is what a plan holds, a [`world::World`] adds what the run has learnt, and a
//! [`context::Context`] looks names up in both, by Ansible's order of precedence.

pub mod connection;
pub mod context;
pub mod keywords;
mod listed;
pub mod parents;
#[cfg(test)]
mod proof;
pub mod source;
pub mod stored;
pub mod tree;
pub mod world;

use drover_project::Selection;
pub use listed::ListedTask;
