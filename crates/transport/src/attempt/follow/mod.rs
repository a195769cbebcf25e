//! Sees scripts to their ends.

mod follower;
mod persist;
mod visit;

use drover_model::{Attempt, NodeIx};

use self::follower::Follower;
use super::execution::Execution;
use super::script::{Finished, OrOutcome, Script};
use crate::link::Route;

impl Execution<'_> {
    /// Runs the attempt's own script.
    pub async fn script(&self, script: Script) -> OrOutcome<Finished> {
        let attempt = self.attempt;
        Follower::new(self, attempt.record_name(), (attempt.on, Route::of(attempt)), true, script)
            .see_through()
            .await
    }

    /// Runs a further script under a claim of its own, on whichever boot its node is.
    pub async fn part(&self, name: &str, place: (NodeIx, Route), script: Script) -> OrOutcome<Finished> {
        Follower::new(self, part_name(self.attempt, name), place, false, script).see_through().await
    }
}

pub fn part_name(attempt: &Attempt, name: &str) -> String {
    format!("{}-{name}", attempt.record_name())
}
