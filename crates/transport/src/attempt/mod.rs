//! One attempt: what its task type is given, and how it has scripts run.

mod clock;
mod execution;
mod follow;
mod halt;
pub mod output;
mod script;
mod stage;

pub use clock::SteadyClock;
pub use clock::{now, reach};
pub use execution::{Execution, read_original};
pub use follow::part_name;
pub use halt::{Halted, Interruption, halt};
pub use script::{Finished, Input, OrOutcome, Script, Starter, code_path, failure};
