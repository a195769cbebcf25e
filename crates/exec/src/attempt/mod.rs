//! One attempt: what its task type is given, and how it has scripts run.

mod follow;
mod halt;
pub(crate) mod output;
mod stage;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use drover_model::{Attempt, Boot, NodeIx, Outcome, Timestamp, Verdict};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use crate::link::{Pool, Route};
use crate::{Entry, Settings};
use follow::Follower;
pub(crate) use halt::{Halted, Why, halt};

/// An `Err` is an outcome that was reached early, which lets a task type use `?`.
pub(crate) type Step<T> = Result<T, Outcome>;

/// An attempt that is being carried out.
pub(crate) struct Run<'a> {
    pub(crate) attempt: &'a Attempt,
    pub(crate) entry: Entry,
    pub(crate) kill: &'a CancellationToken,
    pub(crate) pool: &'a Arc<Pool>,
}

/// What runs on a node, at most once.
#[derive(Default)]
pub(crate) struct Script {
    /// It finds its inputs in the files `$drover_input.0`, `$drover_input.1` and so on.
    pub(crate) text: String,
    pub(crate) inputs: Vec<Input>,
    pub(crate) prefers_bash: bool,
    /// Keeps standard error apart from standard output.
    pub(crate) streams_apart: bool,
    /// Keeps the output from those who peek.
    pub(crate) is_private: bool,
    /// The script has only done its job once the node answers from another boot.
    pub(crate) reboots: bool,
    /// A limit from the attempt's start, which holds beside its deadline.
    pub(crate) time_limit: Option<Duration>,
}

/// A file that is complete on the node before the script starts, so that no crash can leave the script half of it.
pub(crate) enum Input {
    Bytes(Vec<u8>),
    File { node: NodeIx, path: String },
}

/// A script that ran to its own end.
#[derive(Default)]
pub(crate) struct Finished {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
    pub(crate) report: output::Report,
    /// The node's boot, if it is not the one that the attempt was started for.
    pub(crate) boot: Option<Arc<Boot>>,
}

impl Script {
    pub(crate) fn new(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl Finished {
    /// Passes on status 0. A script's own word on why it failed is the cause.
    pub(crate) fn judged(self) -> Outcome {
        let judged = Outcome::exited(self.status);
        let cause = self.report.get("cause").filter(|_| self.status != 0).map(str::to_owned).or(judged.cause);
        Outcome { cause, output: self.stdout + &self.stderr, boot: self.boot, ..judged }
    }
}

impl Run<'_> {
    pub(crate) fn settings(&self) -> &Settings {
        &self.pool.settings
    }

    pub(crate) fn parameters<T: DeserializeOwned>(&self) -> Step<T> {
        // The parser's message could quote a value.
        serde_json::from_str(self.attempt.action.parameters.get())
            .map_err(|_| failure("the task's stored parameters do not fit its type"))
    }

    /// Runs the attempt's own script.
    pub(crate) async fn script(&self, script: Script) -> Step<Finished> {
        Follower::new(self, self.attempt.id.to_string(), Route::of(self.attempt), true, script)
            .see_through()
            .await
    }

    /// Runs a further script under a claim of its own, on whichever boot its node is.
    pub(crate) async fn part(&self, name: &str, route: Route, script: Script) -> Step<Finished> {
        Follower::new(self, part_id(self.attempt, name), route, false, script).see_through().await
    }
}

pub(crate) fn part_id(attempt: &Attempt, name: &str) -> String {
    format!("{}-{name}", attempt.id)
}

pub(crate) fn failure(cause: impl Into<String>) -> Outcome {
    Outcome::because(Verdict::Failed, cause)
}

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

/// Follows the wall clock, which may jump, or run on while this machine sleeps.
async fn reach(moment: Option<Timestamp>) {
    let Some(moment) = moment else { return std::future::pending().await };
    while now() < moment {
        tokio::time::sleep(moment.since(now()).min(Duration::from_secs(30))).await;
    }
}
