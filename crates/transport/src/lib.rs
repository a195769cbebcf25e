//! Runs scripts on nodes, each at most once, and knows no task type.
//!
//! [`link`] keeps shells open on nodes, and [`attempt`] sees one script through, across lost connections and crashes.

pub mod attempt;
mod executor;
mod history;
pub mod link;
mod other_users;
mod output_remover;
pub mod settings;
pub mod sh;

pub use executor::{Approach, Blobs, Checkup, Executor, Interruptions, Login, NoBlobs};
pub use history::{Ahead, History};
pub use other_users::OtherUsers;
pub use output_remover::OutputRemover;
