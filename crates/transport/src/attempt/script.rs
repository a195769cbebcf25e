//! What a task type has run on a node, and what comes of it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use drover_model::{Blob, Boot, NodeIx, Outcome, Parcel, Verdict};

use super::output::Report;

/// An `Err` is an outcome that was reached early, which lets a task type use `?`.
pub type OrOutcome<T> = Result<T, Outcome>;

/// What runs on a node, at most once.
#[derive(Default)]
pub struct Script {
    /// It finds its inputs in the files `$drover_input.0`, `$drover_input.1` and so on.
    pub text: String,
    pub inputs: Vec<Input>,
    /// A command that passes if the first input need not be sent. It may leave files at `$drover_input.*`.
    pub is_in_place: Option<String>,
    pub starter: Starter,
    /// Its output is a result: the two streams are kept apart, and whole up to `max_result_bytes`.
    pub is_captured: bool,
    /// Keeps the output from those who peek.
    pub is_private: bool,
    /// The script has only done its job once the node answers from another boot.
    pub reboots: bool,
    /// A limit from the attempt's start, which holds beside its deadline.
    pub time_limit: Option<Duration>,
}

/// Who starts a script. Where that cannot be a launcher, it is the shell.
#[derive(Default)]
pub enum Starter {
    #[default]
    Shell,
    /// The shell, which gives the script to bash if the node has it.
    ShellWithBash,
    Launcher,
    /// A launcher under this Python. It does `job` in a fork of itself in place of the script, if that is the same.
    Fork {
        python: String,
        job: String,
    },
}

/// A file that is complete on the node before the script starts, so that no crash can leave the script half of it.
pub enum Input {
    Bytes(Bytes),
    Parcel(Parcel),
    /// A module's archive, which the node keeps for later attempts. The script finds it by [`code_path`].
    Code(Blob),
    File {
        node: NodeIx,
        path: String,
    },
}

/// A script that ran to its own end.
#[derive(Default)]
pub struct Finished {
    pub status: i32,
    /// Exact, by [`from_bytes`](drover_model::text::from_bytes).
    pub stdout: String,
    pub stderr: String,
    /// One of the streams is longer than its cap.
    pub is_cut: bool,
    /// The node has failed to store one of the streams to its end.
    pub is_incomplete: bool,
    /// One of the streams is large, and was left on the node because of a kill.
    pub is_uncollected: bool,
    pub report: Report,
    /// The node's boot, if it is not the one that the attempt was started for.
    pub boot: Option<Arc<Boot>>,
}

impl Script {
    pub fn new(text: String) -> Self {
        Self { text, ..Self::default() }
    }
}

impl Finished {
    /// Passes on status 0. A script's own word on why it failed is the cause.
    pub fn judged(self) -> Outcome {
        let judged = Outcome::exited(self.status);
        let cause = self.report.get("cause").filter(|_| self.status != 0).map(str::to_owned).or(judged.cause);
        Outcome { cause, output: self.stdout + &self.stderr, boot: self.boot, ..judged }
    }
}

/// A word of a script.
pub fn code_path(code: &Blob) -> String {
    format!(r#""${{drover_input%/work/*}}/code/{}.zip""#, code.digest)
}

pub fn failure(cause: impl Into<String>) -> Outcome {
    Outcome::because(Verdict::Failed, cause)
}
