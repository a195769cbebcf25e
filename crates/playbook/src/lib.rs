//! Ansible playbooks: compiles them to plans, and evaluates their expressions while they run.
//!
//! [`compile`] reads the plays, their roles and their imports, and refuses what cannot run. Includes, and the files
//! that tasks name, are read when a host gets there: from the project's own folder, or from a snapshot of it. So any
//! daemon can build a plan's [`evaluator`] and carry on with it.

mod actions;
mod batching;
mod compile;
mod configuration;
mod connection;
mod context;
mod evaluate;
mod extra_vars;
mod hosts;
mod inputs;
mod jinja;
pub mod keywords;
mod listing;
mod parents;
mod problems;
mod project;
mod releases;
mod source;
mod stored;
mod submission;
mod tree;
pub mod vault;
mod views;
mod words;
mod world;

pub use actions::NodeActions;
pub use compile::{AdHoc, Compiled, Options, Prompt, Prompter, Selection, compile, is_playbook};
pub use configuration::{Configuration, find_configuration};
pub use extra_vars::read_extra_vars;
pub use inputs::Inputs;
pub use listing::{ListedTask, listed_tasks, unknown_terms};
pub use problems::Problems;
pub use project::{Home, PlaybookRuntime, ProjectFolder, StoredFiles};
pub use stored::{evaluator, listener};
pub use submission::Submission;
pub use views::TaskView;

fn needs_ansible(what: &str) -> String {
    format!("{what} is not supported without ansible-core; {}", drover_helper::HOW_TO_INSTALL)
}

/// Why a secret cannot be taken.
pub const NEEDS_A_KEY: &str = "this needs secrets to be stored, and the database has no key for them; \
    run `drover key new FILE`, and set `secrets_key_file` on every daemon";
