//! Connections: each is one `sh` on a node, which runs the functions in `node/` on request.

mod connection;
mod frames;
pub mod host_key;
mod launcher;
mod limits;
mod login;
mod obstacle;
mod openssh;
mod pool;
mod route;
mod shell;
mod ssh;

pub use connection::{Broken, Link, PATIENCE};
pub(crate) use connection::{HASTE, Listener, News, PIPE_BYTES};
pub use launcher::Python;
pub use obstacle::{LoginError, Obstacle};
pub use openssh::{SshError, ssh_version};
pub use pool::{Loan, Pool};
pub use route::Route;
pub(crate) use shell::{END_OF_OUTPUT, token};
