//! Where letters wait for whoever carries them.

use std::convert::Infallible;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::{Mutex, mpsc};
use uuid::Uuid;

use crate::messages::{Contents, line};
use crate::seal::{Header, Identity, Refusal, Seal};
use crate::session::Session;

/// One side of a zone, as the carrier of its letters sees it.
#[async_trait]
pub trait Party: Send + Sync {
    fn post(&self) -> &Post;

    /// Takes a letter from either lane. It does not wait.
    fn receive(self: Arc<Self>, letter: &[u8]);

    /// Tells the other side that this one is there.
    fn greet(&self);

    /// Ends the sessions that have fallen silent, and keeps the others alive.
    async fn keep_time(self: Arc<Self>) -> Infallible;

    /// Tells the other side that this one is going, which saves it a wait.
    fn leave(&self);
}

/// Letters of one lane must not wait behind those of the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    Orders,
    Files,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Address {
    Owners,
    Workers,
    One(Uuid),
}

pub struct Letter {
    pub to: Address,
    pub bytes: Vec<u8>,
}

pub(crate) enum Draft {
    Single(Address, Contents, Bytes),
    /// All that the session has to say by the time its letter is called for.
    Messages(Arc<Session>),
}

/// A letter's first line and its rest.
type Opened = Result<(Contents, Bytes), Refusal>;

/// Takes drafts for both lanes.
#[derive(Clone)]
pub(crate) struct Outbox([mpsc::UnboundedSender<Draft>; 2]);

pub struct Post {
    seal: Seal,
    group: Address,
    pub(crate) outbox: Outbox,
    drafts: [Mutex<mpsc::UnboundedReceiver<Draft>>; 2],
}

impl Outbox {
    pub(crate) fn put(&self, lane: Lane, draft: Draft) {
        let _the_post_is_gone = self.0[lane as usize].send(draft);
    }
}

impl Post {
    pub(crate) fn new(identity: Identity, group: Address) -> Self {
        let ((orders, drafted_orders), (files, drafted_files)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let drafts = [drafted_orders, drafted_files].map(Mutex::new);
        Self { seal: Seal::new(identity), group, outbox: Outbox([orders, files]), drafts }
    }

    pub fn identity(&self) -> &Identity {
        &self.seal.identity
    }

    /// The address that it shares with the others of its kind.
    pub fn group(&self) -> Address {
        self.group
    }

    /// A letter is made only now, so a slow carrier gets fewer and fuller ones. Dropping the future loses none.
    pub async fn next_letter(&self, lane: Lane) -> Letter {
        let mut drafts = self.drafts[lane as usize].lock().await;
        loop {
            if let Some(letter) = self.finish(drafts.recv().await.expect("the post has a sender itself")) {
                return letter;
            }
        }
    }

    fn finish(&self, draft: Draft) -> Option<Letter> {
        let (to, contents, rest) = match draft {
            Draft::Single(to, contents, rest) => (to, contents, rest),
            Draft::Messages(session) => {
                let (contents, messages) = session.take_draft()?;
                (Address::One(session.peer), contents, messages.into())
            }
        };
        Some(Letter { to, bytes: self.seal.seal(to, &[&line(&contents), &rest]) })
    }

    pub(crate) fn announce(&self, to: Address, contents: Contents) {
        self.outbox.put(Lane::Orders, Draft::Single(to, contents, Bytes::new()));
    }

    pub(crate) fn open(&self, letter: &[u8]) -> Option<(Header, Opened)> {
        let (header, body) = self.seal.open(letter, self.group)?;
        let body = match body {
            Ok(body) => body,
            Err(refusal) => return Some((header, Err(refusal))),
        };
        let end = body.iter().position(|&byte| byte == b'\n')?;
        Some((header, Ok((serde_json::from_slice(&body[..end]).ok()?, body.slice(end + 1..)))))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Owners => f.write_str("owners"),
            Self::Workers => f.write_str("workers"),
            Self::One(id) => id.fmt(f),
        }
    }
}
