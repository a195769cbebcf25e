//! What a playbook has on drover's own machine: the account that runs its code, and the daemon's credentials.
//!
//! Plans hold only the names, as an [`Access`](drover_model::Access). [`Credentials::rights`] looks them up when they
//! are needed, so a rotated value is used at once and none is stored.

mod account;
mod credentials;
mod program;
mod rights;
mod scratch;
mod values;

pub use account::{Account, AccountError, keep_capabilities_from_programs};
pub use credentials::{CredentialSettings, Credentials, RightsError};
pub use program::{Limits, ProgramError, run};
pub use rights::{KeyFiles, Rights};
pub use scratch::{Scratch, remove_abandoned};
pub use values::Values;
