//! The actions that a playbook can name: those that run on a node, and drover's own.

mod arguments;
mod hosts;
mod own;
mod raw;
mod variables;

use drover_model::playbook::ActionSpec;

pub(crate) use self::arguments::{Mismatch, Misuse, adapt, check_together, convert, takes_any_argument};
pub(crate) use self::own::{Local, OwnAction};
pub(crate) use self::raw::Raw;

/// What Ansible calls the short form's text that is no `key=value`.
pub(crate) const RAW_ARGUMENTS: &str = "_raw_params";

/// The actions that run on a node, which the executor defines.
pub type NodeActions = Vec<&'static ActionSpec>;

/// By its short or its full name.
pub(crate) fn find(on_nodes: &[&'static ActionSpec], name: &str) -> Option<&'static ActionSpec> {
    let mut all = on_nodes.iter().copied().chain(own::ACTIONS.iter().map(|action| &action.spec));
    all.find(|spec| spec.answers_to(short_name(name)))
}

pub(crate) fn short_name(name: &str) -> &str {
    ["ansible.builtin.", "ansible.legacy."]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(name)
}
