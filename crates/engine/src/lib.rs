//! Decides what a deployment does next. There is no I/O here and no clock: inputs and the time come in, and events
//! go out.

mod engine;
mod graph;
mod playbook;
mod queue;
mod scheduler;
mod why;

pub use engine::{Engine, Input};
pub use graph::{part_of_graph, units_of_graph};
pub use scheduler::{Decision, Question, Ticket, Unit};
pub use why::WAITS_FOR_ROOM;
