//! Jobs: reviewed ways to run a playbook, which live in git beside it.
//!
//! A [`Repository`] fetches a project and packs a commit's files. A [`Job`] of its `drover-jobs.yml` checks a launch's
//! inputs, and gives what the planner compiles like any submission. A [`Schedule`] says when that is due.

mod fields;
mod git;
mod input;
mod job;
mod repository;
mod requirements;
mod schedule;
mod settings;

pub use job::{JOBS_FILE, Job, Jobs, Order, read_jobs};
pub use repository::{Checkout, Repository, RepositoryError, Snapshot};
pub use schedule::Schedule;
pub use settings::{ProjectSettings, is_name};
