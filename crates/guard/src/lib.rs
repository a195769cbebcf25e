//! Guards protect a set of hosts from all deployments at once. There is no I/O here and no clock: a [`Situation`]
//! comes in, and who may go on comes out.
//!
//! [`Guards::decide`] is the gate. All work asks it when a unit is about to begin, however that work was started.
//! [`Guards::find_place`] says in which order deployments get a host that several want.

mod gate;
mod grant;
mod guard;
mod identity;
mod line;
mod situation;
mod window;

pub use gate::Wait;
pub use grant::{Grant, Request};
pub use guard::{Guard, Guards};
pub use identity::Identity;
pub use line::{Place, Rival, Standing};
pub use situation::{Applicant, BrokenMember, Down, Freeze, Situation, Unit, UnitKind};
pub use window::{Window, until_next_minute};
