//! One end of an exchange between an owner and a worker, in which each message arrives once and in order, until it ends.
//!
//! Nothing is sent again. A missing letter or a long silence ends the session instead, so there is one way to recover.

mod awaited;
mod offers;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use drover_model::Digest;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

pub(crate) use self::awaited::Awaited;
pub(crate) use self::offers::{Offer, Source};
use crate::messages::{Contents, line};
use crate::post::{Draft, Lane, Outbox};

/// How often an owner calls the roll, and both sides look for silence.
pub(crate) const BEAT: Duration = Duration::from_millis(500);
const FULL_LETTER_BYTES: usize = 128 << 10;
/// All that the broker holds of files for one side.
const PIECES_AT_ONCE: usize = 4;

pub(crate) struct Session {
    pub(crate) peer: Uuid,
    /// An owner numbers its sessions upwards, so none can be begun again.
    pub(crate) number: u64,
    pub(crate) ended: CancellationToken,
    outbox: Outbox,
    state: Mutex<State>,
    offers: Mutex<HashMap<Digest, Vec<Arc<Source>>>>,
    fetches: Awaited<Result<Bytes, String>>,
    fetch_turns: Semaphore,
}

struct State {
    /// The messages of each letter to come.
    drafts: VecDeque<Vec<u8>>,
    letters_sent: u64,
    letters_received: u64,
    heard_at: Instant,
    patience: Duration,
}

impl Session {
    pub(crate) fn new(peer: Uuid, number: u64, patience: Duration, outbox: &Outbox) -> Arc<Self> {
        let state = State {
            drafts: VecDeque::new(),
            letters_sent: 0,
            letters_received: 0,
            heard_at: Instant::now(),
            patience,
        };
        Arc::new(Self {
            peer,
            number,
            ended: CancellationToken::new(),
            outbox: outbox.clone(),
            state: Mutex::new(state),
            offers: Mutex::default(),
            fetches: Awaited::default(),
            fetch_turns: Semaphore::new(PIECES_AT_ONCE),
        })
    }

    pub(crate) fn set_patience(&self, patience: Duration) {
        self.state.lock().patience = patience;
    }

    pub(crate) fn silence(&self) -> Duration {
        self.state.lock().heard_at.elapsed()
    }

    /// Whether it has ended, as it does now if the other side has been silent for too long.
    pub(crate) fn is_over(&self) -> bool {
        let is_silent = {
            let state = self.state.lock();
            state.heard_at.elapsed() > state.patience
        };
        if is_silent {
            self.ended.cancel();
        }
        self.ended.is_cancelled()
    }

    pub(crate) fn send(self: &Arc<Self>, message: &impl Serialize) {
        let (message, mut state) = (line(message), self.state.lock());
        match state.drafts.back_mut().filter(|draft| draft.len() < FULL_LETTER_BYTES) {
            Some(draft) => draft.extend(message),
            None => {
                state.drafts.push_back(message);
                self.outbox.put(Lane::Orders, Draft::Messages(Arc::clone(self)));
            }
        }
    }

    pub(crate) fn take_draft(&self) -> Option<(Contents, Vec<u8>)> {
        let mut state = self.state.lock();
        let messages = state.drafts.pop_front().filter(|_| !self.ended.is_cancelled())?;
        state.letters_sent += 1;
        Some((Contents::Messages { session: self.number, number: state.letters_sent }, messages))
    }

    /// The messages of its letter with this number, if that is the next. So a process that wakes up from a long freeze
    /// acts on nothing that has waited for it.
    pub(crate) fn accept<M: DeserializeOwned>(&self, number: u64, messages: &[u8]) -> Vec<M> {
        if self.is_over() || number <= self.state.lock().letters_received {
            return Vec::new();
        }
        let read: Result<Vec<M>, _> = serde_json::Deserializer::from_slice(messages).into_iter().collect();
        let mut state = self.state.lock();
        match read {
            Ok(messages) if number == state.letters_received + 1 => {
                (state.letters_received, state.heard_at) = (number, Instant::now());
                return messages;
            }
            Ok(_) => tracing::debug!("a letter is missing, so its session ends"),
            // The parser's own words could quote a secret.
            Err(_) => {
                tracing::warn!("a message cannot be read; both sides must run the same build of drover")
            }
        }
        self.ended.cancel();
        Vec::new()
    }
}
