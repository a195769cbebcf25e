//! Connections: each is one `sh` on a node, which runs the functions in `node/` on request.

mod connection;
mod frames;
pub(crate) mod host_key;
mod launcher;
mod limits;
mod login;
mod obstacle;
mod openssh;
mod pool;
mod route;
mod shell;
mod ssh;

pub(crate) use connection::{Broken, HASTE, Link, Listener, News, PATIENCE, PIPE_BYTES};
pub(crate) use launcher::Python;
pub(crate) use obstacle::{LoginError, Obstacle};
pub use openssh::{SshError, ssh_version};
pub(crate) use pool::{Loan, Pool};
pub(crate) use route::Route;
pub(crate) use shell::{END_OF_OUTPUT, token};
