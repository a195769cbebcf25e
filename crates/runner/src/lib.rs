//! The loop that drives one deployment: decide, commit, act.
//!
//! `drover run` and `drover serve` are one [`Supervisor`] of these runners, in different [`Dependencies`].

mod abandon;
mod admission;
mod backlog;
mod blobs;
mod charge;
mod commit_writer;
mod dependencies;
mod driver;
mod error;
mod guard_feed;
mod in_flight;
mod lease;
mod logging;
mod outages;
mod probation;
mod recovery;
mod replica;
mod room;
mod runner;
mod sender;
mod snapshot_keeper;
mod storage;
mod strays;
mod supervisor;
mod turn;

pub use abandon::abandon;
pub use blobs::StoredBlobs;
pub use dependencies::{
    Clock, Dependencies, Evaluators, GuardSource, Nowhere, Observer, SendError, Signals, Sink, StartupStage,
    SystemClock, TurnLimits,
};
pub use error::RunError;
pub use guard_feed::GuardFeed;
pub use lease::{new_owner, this_process};
pub use outages::patiently;
pub use replica::Replica;
pub use runner::{Finish, run};
pub use storage::{Draft, Storage};
pub use supervisor::{Bulletin, Duty, Supervisor};
