//! One attempt: what its task type is given, and how it has scripts run.

mod clock;
mod execution;
mod follow;
mod halt;
pub(crate) mod output;
mod script;
mod stage;

pub use clock::SteadyClock;
pub(crate) use clock::{now, reach};
pub(crate) use execution::Execution;
pub(crate) use follow::part_name;
pub(crate) use halt::{Halted, Interruption, halt};
pub(crate) use script::{Finished, Input, OrOutcome, Script, Starter, code_path, failure};
