//! Format 3, which this version writes.
//!
//! It has the types that differ from format 2's, and those that contain them. To change another, copy it here, and
//! leave format 2's to be read only.

#[expect(clippy::large_enum_variant, reason = "a stored value lives only until it is converted")]
mod event;
mod guards;
mod node;
#[expect(clippy::large_enum_variant, reason = "a stored value lives only until it is converted")]
mod plan;
mod playbook_event;
mod step;

pub(crate) use event::Event;
pub(crate) use guards::{Applicant, GuardSet, Standing};
pub(crate) use node::Whereabouts;
pub(crate) use plan::Plan;
