//! What a playbook is run from: its files, its settings, its inventory, and what the user has asked for.
//!
//! A [`Project`] reads files from a folder, from a snapshot or from the plan itself, and asks the helper for what only
//! ansible-core can do.

mod configuration;
mod extra_vars;
pub mod hosts;
mod names;
mod project;
pub mod releases;
mod search;
mod selection;
mod setup;
pub mod vault;
pub mod words;

pub use configuration::{Configuration, find_configuration};
pub use extra_vars::read_extra_vars;
pub use names::short_name;
pub use project::{
    Cache, Home, NodeActions, PlaybookRuntime, Project, ProjectFolder, StoredFiles, Wanted, expand_home,
    folder_of, gather, secrets_in, tidy,
};
pub use search::{REQUIREMENTS, find_vars_file, hint_at_requirements, places_for, within};
pub use selection::{AdHoc, HostChoice, JobSelection, Options, Prompt, Prompter, Selection};
pub use setup::Setup;

/// Why a secret cannot be taken.
pub const NEEDS_A_KEY: &str = "this needs secrets to be stored, and the database has no key for them; \
    run `drover key new FILE`, and set `secrets_key_file` on every daemon";
