//! What owners and workers say to each other.

use std::sync::Arc;
use std::time::Duration;

use drover_access::Values;
use drover_model::{Blob, DeploymentId, Digest, Record, Target, Timestamp, Whereabouts};
use drover_transport::link::Route;
use drover_transport::{Approach, History};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::excerpt::Excerpt;

/// The first line of a letter's body. It says what the rest is.
#[derive(Serialize, Deserialize)]
pub(crate) enum Contents {
    /// An owner asks which workers there are.
    Roll,
    /// A worker's answer, with the last of that owner's sessions that it has ended.
    Present { ended: u64 },
    /// [`Order`]s or [`Reply`]s follow. A session's letters are numbered from 1, in each direction.
    Messages { session: u64, number: u64 },
    /// The bytes follow that a [`Fetch`] has asked for, unless there is a failure.
    Piece { session: u64, fetch: u64, failure: Option<String> },
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Order {
    /// The first of a session. A silence of this length ends it.
    Open(Duration),
    Ping,
    /// For the deployment's later calls.
    History(History),
    /// It is answered once. `credentials` are those of its target.
    Call {
        id: u64,
        request: Box<Request>,
        credentials: Option<Arc<Values>>,
    },
    Kill(u64),
    /// Nobody waits for the call any more. Its command runs on.
    Drop(u64),
    Forget(Box<Route>, String),
    Fetch(Fetch),
    Leave,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Reply {
    Pong(About),
    /// A failure is the worker's own, and says nothing of the node.
    Answer(u64, Result<Payload, String>),
    Fetch(Fetch),
    Leave,
}

/// One for each method of an [`Executor`](drover_transport::Executor) that has an answer.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Probe(WireLogin),
    IsAhead { login: WireLogin, deployment: DeploymentId, running: Option<Box<Excerpt>> },
    Run { attempt: Excerpt, approach: Approach, has_history: bool, is_killed: bool, now: Timestamp },
    Peek(Record),
    KillStray(Whereabouts),
    Examine(Target),
    Flush,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct WireLogin {
    pub(crate) uid: String,
    pub(crate) target: Target,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct About {
    pub(crate) connections: usize,
    /// The zone's local nodes are this machine.
    pub(crate) machine_id: String,
}

/// Asks for a piece of what the other side has offered.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Fetch {
    pub(crate) id: u64,
    pub(crate) digest: Digest,
    pub(crate) index: u64,
}

/// JSON of any size.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Payload {
    Inline(Box<RawValue>),
    /// It is too long to stand in front of a kill, so it is fetched as a file is.
    Offered(Blob),
}

impl Request {
    pub(crate) fn target(&self) -> Option<&Target> {
        match self {
            Self::Probe(login) | Self::IsAhead { login, .. } => Some(&login.target),
            Self::Run { attempt, .. } => attempt.target(),
            Self::Peek(Record { target, .. }) | Self::Examine(target) => Some(target),
            Self::KillStray(stray) => stray.target(),
            Self::Flush => None,
        }
    }
}

pub(crate) fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("a message has only text for keys");
    line.push(b'\n');
    line
}

pub(crate) fn json(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("a message has only text for keys")
}
