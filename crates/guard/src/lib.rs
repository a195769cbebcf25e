//! Guards protect a set of hosts from all deployments at once. There is no I/O here and no clock: a [`Situation`]
//! comes in, and who may go on comes out.

mod allotment;
mod guard;
mod situation;
mod window;

pub use allotment::Wait;
pub use guard::{Guard, Guards};
pub use situation::{Applicant, Down, Freeze, Situation, Unit};
pub use window::{Window, until_next_minute};
