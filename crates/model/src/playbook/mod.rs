//! The vocabulary of playbooks.
//!
//! A playbook compiles to a flat list of [`Step`]s that each host walks by itself, and to a fixed list of
//! [`Batch`]es. The engine knows only this outline. What a task says, in variables and expressions, is for an
//! [`Evaluator`], whose answers become [`PlaybookEvent`]s.

mod actions;
mod evaluator;
mod event;
mod program;
mod recap;

pub use actions::{ActionSpec, Argument, ArgumentKind, Choice, NamedFile, TASK_TYPE_PREFIX};
pub use evaluator::{Evaluator, Judgement, Launch, Move, News, Scene};
pub use event::{Call, PlaybookEvent, Status, TaskResult};
pub use program::{Batch, Block, Effect, Meta, Play, Playbook, Source, Step, StepIx, Strategy, Task};
pub use recap::{Counts, Recap};
