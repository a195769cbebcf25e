//! Ansible playbooks: compiles them to plans, and evaluates their expressions while they run.
//!
//! [`compile`] reads the plays, their roles and their imports, and refuses what cannot run. Includes, and the files
//! that tasks name, are read when a host gets there: from the project's own folder, or from a snapshot of it. So any
//! daemon can build a plan's [`evaluator`] and carry on with it.
//!
//! The work is done by six crates, each of which uses only those before it: `jinja`, `project`, `variables`, `actions`,
//! `compile` and `interpret`. This one is what the rest of drover calls.

mod callbacks;
mod evaluators;
mod format1;
mod inputs;
mod listing;
mod submission;
mod views;

pub use callbacks::{Audience, Callbacks, Printed};
pub use drover_compile::{Compiled, Problems, compile, is_playbook};
pub use drover_project::{
    AdHoc, Configuration, Home, NEEDS_A_KEY, NodeActions, Options, PlaybookRuntime, ProjectFolder, Prompt,
    Prompter, Selection, StoredFiles, find_configuration, read_extra_vars, vault,
};
pub use drover_variables::{ListedTask, keywords};
pub use evaluators::{evaluator, listener};
pub use inputs::Inputs;
pub use listing::{inventory_of, listed_tasks, setup_of, snapshot_of, unknown_terms};
pub use submission::Submission;
pub use views::{TaskView, task_views};
