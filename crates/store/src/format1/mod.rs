//! Format 1, as release 0.1 wrote it. Never change these types: change their conversions to the working ones.
//!
//! A playbook's source is converted by `drover-playbook`. The parameters of graphs' task types are still the same.

mod common;
mod event;
mod plan;

pub(crate) use common::Record;
pub(crate) use event::Event;
pub(crate) use plan::Plan;
