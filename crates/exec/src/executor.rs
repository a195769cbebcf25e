//! What the runner asks of nodes.

use async_trait::async_trait;
use drover_model::{Attempt, Boot, NodeIx, Outcome, Plan, Record};
use tokio_util::sync::CancellationToken;

/// What the caller knows about an attempt's past, and wants if its record turns out not to exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entry {
    /// This process committed the start just now. Only then can a node on another boot mean that the attempt did
    /// not run ([`Verdict::WrongBoot`](drover_model::Verdict::WrongBoot)) rather than that it is lost.
    Start,
    /// An earlier owner committed the start, and may or may not have delivered it.
    Resume,
    /// As `Resume`, but the deployment has stopped since: an attempt that has not run is cancelled.
    ResumeOrCancel,
}

/// Dropping any of these futures leaves the node as it is, so that another process can take over.
#[async_trait]
pub trait Executor: Send + Sync {
    /// Finds out whether a node answers, or why it is offline.
    async fn probe(&self, plan: &Plan, node: NodeIx) -> Result<Boot, String>;

    /// Starts the attempt unless its record exists, and sees it to its end: through lost connections, its deadline,
    /// or a `kill`, which may have been given already.
    async fn run(&self, attempt: &Attempt, entry: Entry, kill: &CancellationToken) -> Outcome;

    /// The attempt's outcome is committed, so its output can leave the node. Its claim stays. This does not wait.
    fn forget(&self, attempt: &Attempt);

    /// Waits, for a moment at most, until what [`forget`](Self::forget) was told has reached the nodes.
    async fn flush(&self);

    /// What a running attempt has printed so far.
    async fn peek(&self, record: &Record) -> Result<String, String>;

    /// Tries once to end a command that may be alive. True if it is now certainly dead, and cannot start later.
    async fn put_down(&self, record: &Record) -> bool;

    /// How many connections are open, local shells included.
    fn connections(&self) -> usize {
        0
    }
}
