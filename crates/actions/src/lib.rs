//! The actions that a playbook can name: those that run on a node, and drover's own.

mod arguments;
mod hosts;
mod own;
mod raw;
mod variables;

use drover_model::playbook::ActionSpec;
use drover_project::short_name;

pub use self::arguments::{Mismatch, Misuse, adapt, check_together, convert, takes_any_argument};
pub use self::own::{Local, OwnAction};
pub use self::raw::Raw;

/// What Ansible calls the short form's text that is no `key=value`.
pub const RAW_ARGUMENTS: &str = "_raw_params";

/// By its short or its full name.
pub fn find(on_nodes: &[&'static ActionSpec], name: &str) -> Option<&'static ActionSpec> {
    let mut all = on_nodes.iter().copied().chain(own::ACTIONS.iter().map(|action| &action.spec));
    all.find(|spec| spec.answers_to(short_name(name)))
}
