//! Format 3, which this version writes.
//!
//! It has the types that differ from format 2's, and those that contain them. To change another, copy it here, and
//! leave format 2's to be read only.

mod event;
mod plan;
mod playbook_event;

pub(crate) use event::Event;
pub(crate) use plan::Plan;

// An older daemon that runs beside this one reads these rows too.
pub(crate) use crate::format2::{Applicant, Whereabouts};
