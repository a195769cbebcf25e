//! The vocabulary of playbooks.
//!
//! A playbook compiles to a flat list of [`Step`]s that each host walks by itself, and to a list of [`Batch`]es. Both
//! can grow while it runs. The engine knows only this outline. What a task says, in variables and expressions, is for
//! an [`Evaluator`], whose answers become [`PlaybookEvent`]s.

mod actions;
mod evaluator;
mod event;
mod flags;
mod growth;
mod play;
mod program;
mod recap;
mod retry_state;
mod shown;
mod step;

pub use actions::{
    ActionSpec, Argument, ArgumentKind, Choice, FLOAT_TAG, FOLDER_ERROR, INTEGER_TAG, MADE_FOLDER,
    MODULE_ACTION, NamedFile, PROGRAM_ERROR, PYTHONS_TIME, STEP_ACTION, TASK_TYPE_PREFIX,
};
pub use evaluator::{
    Answer, Evaluated, Evaluator, FinishedAttempt, Inquiry, Judgement, Launch, Move, Need, News,
    TaskPosition, Unready,
};
pub use event::{Call, PlaybookEvent, Remarks, ResultEffects, Status, TaskResult};
pub use flags::{has_failed, holds_in};
pub use growth::{Batching, Growth, InventoryChange};
pub use play::{Handler, Play, Soak, Strategy};
pub use program::{Batch, Playbook, Source, Stage, StepIndex};
pub use recap::{Counts, Recap};
pub use retry_state::{Bookmark, HostProgress, Landmark, RetryState, UnpassedPause};
pub use shown::{prints_a_result, shown_result};
pub use step::{Block, Effect, Meta, Pace, Step, StepIx, Task};
