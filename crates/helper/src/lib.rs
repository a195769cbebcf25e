//! The helper: Python processes that use the installed ansible-core as a library of plugins.
//!
//! Its source is in `python`, and is embedded here. Every call blocks. A process
//! that dies, hangs or answers with rubbish fails the question that it was asked, and is replaced.

mod channel;
mod error;
mod forks;
mod helper;
mod installation;
mod memo;
mod plugin_process;
mod question;
mod release;
mod spare_forks;
mod worker;

pub use channel::VariableSource;
pub use error::{Error, needs_ansible};
pub use forks::{ForkPermit, ForkShare};
pub use helper::{About, Helper, RestrictedFacts};
pub use installation::{Ansible, HOW_TO_INSTALL, Settings};
pub use plugin_process::{KillSwitch, PluginCommand, PluginMessage, PluginProcess, SilenceLimit};
pub use question::{Greeting, PluginCall, PluginLogin, Question};
pub use release::Release;
