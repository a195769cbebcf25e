//! Files and long texts, which the side that needs them fetches a piece at a time.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use drover_access::Account;
use drover_model::{Blob, Digest, Original};
use drover_transport::Blobs;
use drover_transport::attempt::read_original;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::Session;
use crate::messages::{Contents, Fetch, Payload};
use crate::post::{Address, Draft, Lane};

const MAX_INLINE_BYTES: usize = 64 << 10;
/// It doubles, so a slow link carries few pieces twice.
const FIRST_WAIT_FOR_A_PIECE: Duration = Duration::from_secs(10);

pub(crate) enum Source {
    Memory(Bytes),
    Stored(Arc<dyn Blobs>),
    Original(Original, Account),
}

/// While it lives, the other side may fetch the file. It can fetch no other.
pub(crate) struct Offer {
    session: Arc<Session>,
    digest: Digest,
    source: Arc<Source>,
}

impl Session {
    pub(crate) fn offer(self: &Arc<Self>, digest: Digest, source: Source) -> Offer {
        let source = Arc::new(source);
        self.offers.lock().entry(digest).or_default().push(Arc::clone(&source));
        Offer { session: Arc::clone(self), digest, source }
    }

    pub(crate) fn payload(self: &Arc<Self>, json: &RawValue) -> (Payload, Option<Offer>) {
        if json.get().len() <= MAX_INLINE_BYTES {
            return (Payload::Inline(json.to_owned()), None);
        }
        let content = Bytes::copy_from_slice(json.get().as_bytes());
        let blob = Blob { content: None, ..Blob::new(content.clone()) };
        let offer = self.offer(blob.digest, Source::Memory(content));
        (Payload::Offered(blob), Some(offer))
    }

    /// What is no longer offered gets no answer, since the call that wanted it is about to be dropped.
    pub(crate) fn serve(self: &Arc<Self>, Fetch { id, digest, index }: Fetch) {
        let source = self.offers.lock().get(&digest).and_then(|sources| sources.last().cloned());
        let (Some(source), session) = (source, Arc::clone(self)) else { return };
        tokio::spawn(async move {
            let piece = source.piece(digest, index).await;
            let contents =
                Contents::Piece { session: session.number, fetch: id, failure: piece.clone().err() };
            let to = Address::One(session.peer);
            session.outbox.put(Lane::Files, Draft::Single(to, contents, piece.unwrap_or_default()));
        });
    }

    pub(crate) fn deliver(&self, fetch: u64, failure: Option<String>, piece: Bytes) {
        self.fetches.answer(fetch, failure.map_or(Ok(piece), Err));
    }

    /// The caller watches for the session's end. `message` is how this side asks.
    pub(crate) async fn fetch<M: Serialize>(
        self: &Arc<Self>,
        message: fn(Fetch) -> M,
        digest: Digest,
        index: u64,
    ) -> Result<Bytes, String> {
        let _turn = self.fetch_turns.acquire().await;
        let (mut question, mut wait) = (self.fetches.ask(), FIRST_WAIT_FOR_A_PIECE);
        loop {
            self.send(&message(Fetch { id: question.id, digest, index }));
            match tokio::time::timeout(wait, question.answer()).await {
                Ok(piece) => return piece,
                Err(_) => wait *= 2,
            }
        }
    }
}

impl Payload {
    pub(crate) async fn read<T: DeserializeOwned, Piece: Future<Output = Result<Bytes, String>>>(
        &self,
        fetch: impl Fn(Digest, u64) -> Piece,
    ) -> Result<T, String> {
        let read = match self {
            Self::Inline(json) => serde_json::from_str(json.get()),
            Self::Offered(blob) => {
                let mut json = Vec::new();
                for index in 0..blob.piece_count() {
                    json.extend_from_slice(&fetch(blob.digest, index).await?);
                }
                serde_json::from_slice(&json)
            }
        };
        // The parser's own words could quote a secret.
        read.map_err(|_| "a message between the owner and its worker cannot be read".to_owned())
    }
}

impl Source {
    async fn piece(&self, digest: Digest, index: u64) -> Result<Bytes, String> {
        match self {
            Self::Memory(content) => {
                let piece = usize::try_from(index)
                    .ok()
                    .and_then(|index| content.chunks(Blob::PIECE_BYTES).nth(index));
                Ok(content.slice_ref(piece.unwrap_or_default()))
            }
            Self::Stored(blobs) => blobs.piece(digest, index).await,
            Self::Original(original, account) => {
                read_original(original.clone(), index, account.clone()).await
            }
        }
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        let mut offers = self.session.offers.lock();
        let sources = offers.entry(self.digest).or_default();
        sources.retain(|source| !Arc::ptr_eq(source, &self.source));
        if sources.is_empty() {
            offers.remove(&self.digest);
        }
    }
}
