//! The vocabulary of playbooks.
//!
//! A playbook compiles to a flat list of [`Step`]s that each host walks by itself, and to a list of [`Batch`]es. Both
//! can grow while it runs. The engine knows only this outline. What a task says, in variables and expressions, is for
//! an [`Evaluator`], whose answers become [`PlaybookEvent`]s.

mod actions;
mod evaluator;
mod event;
mod growth;
mod inheritance;
mod play;
mod program;
mod recap;
mod shown;
mod step;

pub use actions::{
    ActionSpec, Argument, ArgumentKind, Choice, MADE_FOLDER, MODULE_ACTION, NamedFile, STEP_ACTION,
    TASK_TYPE_PREFIX,
};
pub use evaluator::{
    Answer, Evaluated, Evaluator, Exchange, Inquiry, Judgement, Launch, Move, Need, News, Scene, Unready,
};
pub use event::{Call, Lessons, PlaybookEvent, Remarks, Status, TaskResult};
pub use growth::{Cast, Growth, InventoryChange};
pub use inheritance::{Bookmark, Inheritance, Landmark, Legacy, UnpassedPause};
pub use play::{Handler, Play, Soak, Strategy};
pub use program::{Batch, Playbook, Source, Stage, StepIndex};
pub use recap::{Counts, Recap};
pub use shown::{prints_a_result, shown_result};
pub use step::{Block, Effect, Meta, Pace, Step, StepIx, Task};
