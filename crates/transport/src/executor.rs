//! What the runner asks of nodes.

use async_trait::async_trait;
use bytes::Bytes;
use drover_model::{Attempt, Boot, Digest, NodeIx, Outcome, Plan, Record, ServedZones, Target, Whereabouts};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::history::{Ahead, History};
use crate::link::Route;

/// What the caller knows about an attempt's past, and wants if its record turns out not to exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Approach {
    /// This process committed the start just now. Only then can a node on another boot mean that the attempt did
    /// not run ([`Verdict::WrongBoot`](drover_model::Verdict::WrongBoot)) rather than that it is lost.
    Start,
    /// An earlier owner committed the start, and may or may not have delivered it.
    Resume,
    /// As `Resume`, but the deployment has stopped since: an attempt that has not run is cancelled.
    ResumeOrCancel,
}

/// What may befall an attempt's deployment meanwhile. Either may have been given already.
#[derive(Clone, Debug, Default)]
pub struct Interruptions {
    /// The attempt is awaited, but a worker for it no longer is.
    pub stop: CancellationToken,
    pub kill: CancellationToken,
}

/// What a node that could be logged in to has and lacks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkup {
    pub boot: Boot,
    pub record_folder: String,
    /// Each would make tasks fail: a basic tool that is missing, or a record folder that takes no file.
    pub problems: Vec<String>,
    /// The missing programs that only some task types need.
    pub optional_tools_missing: Vec<String>,
}

/// A node, and the user that drover becomes there.
#[derive(Clone, Copy, Debug)]
pub struct Login<'a> {
    pub plan: &'a Plan,
    pub node: NodeIx,
    pub run_as: Option<&'a str>,
}

/// Where the files that actions name are read from.
#[async_trait]
pub trait Blobs: Send + Sync {
    /// Waits out an outage. An error says why the piece will never come.
    async fn piece(&self, digest: Digest, index: u64) -> Result<Bytes, String>;
}

/// For one who only looks at nodes.
pub struct NoBlobs;

#[async_trait]
impl Blobs for NoBlobs {
    async fn piece(&self, digest: Digest, _index: u64) -> Result<Bytes, String> {
        Err(format!("the file {digest} is not at hand"))
    }
}

/// Dropping any of these futures leaves the node as it is, so that another process can take over.
#[async_trait]
pub trait Executor: Send + Sync {
    /// Finds out whether a node answers, or why it is offline.
    async fn probe(&self, login: Login<'_>) -> Result<Boot, String>;

    /// Whether the node has a record that the journal lacks, or has forgotten the one that the journal has `running`.
    /// False if it does not answer.
    async fn is_ahead(&self, _login: Login<'_>, _history: &History, _running: Option<&Attempt>) -> bool {
        false
    }

    /// Starts the attempt unless its record exists, and sees it to its end: through lost connections, its deadline,
    /// or a kill. It starts nothing on a node that is ahead of `history`.
    async fn run(
        &self,
        attempt: &Attempt,
        approach: Approach,
        history: Option<&History>,
        interruptions: &Interruptions,
    ) -> Result<Outcome, Ahead>;

    /// The attempt's outcome is committed and its command is dead, so its script and output can leave the node. Its
    /// claim stays. This does not wait.
    fn forget(&self, attempt: &Attempt);

    /// The same for one of its records, for a caller that does not have the attempt.
    fn forget_record(&self, _route: Route, _name: String) {}

    /// Waits, for a moment at most, until what [`forget`](Self::forget) was told has reached the nodes.
    async fn flush(&self);

    /// What a running attempt has printed so far.
    async fn peek(&self, record: &Record) -> Result<String, String>;

    /// Tries once to end a command that may be alive. True if it is now certainly dead, and cannot start later.
    async fn kill_stray(&self, stray: &Whereabouts) -> bool;

    /// Logs in, through `sudo` if the target says so, and looks for what attempts need. An error says why the login
    /// failed.
    async fn examine(&self, _target: &Target) -> Result<Checkup, String> {
        Err("a simulation logs in nowhere".to_owned())
    }

    /// An attempt in any other zone has to wait.
    fn served_zones(&self) -> watch::Receiver<ServedZones> {
        watch::channel(ServedZones::All).1
    }

    /// How many connections are open, local shells included.
    fn connections(&self) -> usize {
        0
    }
}
