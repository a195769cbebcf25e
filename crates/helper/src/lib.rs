//! The helper: Python processes that use the installed ansible-core as a library of plugins.
//!
//! Its source is in `python`, and is embedded here. Every call blocks, and an error is its cause in words. A process
//! that dies, hangs or answers with rubbish fails the question that it was asked, and is replaced.

mod channel;
mod conversation;
mod helper;
mod installation;
mod memo;
mod release;
mod scratch;
mod worker;

pub use channel::Witness;
pub use conversation::{Conversation, Step, Utterance};
pub use helper::{About, Helper};
pub use installation::{Ansible, HOW_TO_INSTALL, Settings};
pub use release::Release;
