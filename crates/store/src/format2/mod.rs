//! Format 2, as release 0.2 wrote it. Only `conversions` may change: a test pins the other files.
//!
//! Later formats go on using the types that they have not changed. A playbook's source is converted by `drover-playbook`.

mod conversions;
#[allow(dead_code, reason = "format 3 reads strays and the requests for room with types of its own")]
#[expect(clippy::large_enum_variant, reason = "a stored value lives only until it is converted")]
mod event;
mod plan;
mod playbook;

pub(crate) use event::*;
pub(crate) use plan::*;
pub(crate) use playbook::*;
