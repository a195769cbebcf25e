//! The files that a worker has fetched, so that each crosses the broker once, however many nodes get it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use drover_access::{Account, Scratch};
use drover_model::{Blob, Digest};
use drover_transport::Blobs;
use moka::future::Cache;
use moka::policy::EvictionPolicy;
use tempfile::{NamedTempFile, TempPath};
use tokio::sync::OnceCell;

use crate::messages::Reply;
use crate::session::Session;

const MOST_BYTES_ON_DISK: u64 = 16 << 30;
const MOST_BYTES_IN_MEMORY: u64 = 256 << 20;
const KEPT_UNUSED_FOR: Duration = Duration::from_secs(600);

tokio::task_local! {
    static OWNER: Arc<Session>;
}

/// The files that `work` needs come from the owner at the other end of the session.
pub(super) fn fetching_from<F: Future>(
    session: &Arc<Session>,
    work: F,
) -> impl Future<Output = F::Output> + use<F> {
    OWNER.scope(Arc::clone(session), work)
}

pub struct FetchedFiles {
    pieces: Cache<(Digest, u64), Piece>,
    folder: OnceCell<Scratch>,
}

#[derive(Clone)]
enum Piece {
    /// A small file, or the end of a large one.
    InMemory(Bytes),
    OnDisk(Arc<TempPath>),
}

impl Default for FetchedFiles {
    fn default() -> Self {
        let weight = |_: &_, piece: &Piece| match piece {
            Piece::InMemory(bytes) => {
                (bytes.len() as u64 * (MOST_BYTES_ON_DISK / MOST_BYTES_IN_MEMORY)) as u32
            }
            Piece::OnDisk(_) => Blob::PIECE_BYTES as u32,
        };
        let pieces =
            Cache::builder().max_capacity(MOST_BYTES_ON_DISK).weigher(weight).time_to_idle(KEPT_UNUSED_FOR);
        Self { pieces: pieces.eviction_policy(EvictionPolicy::lru()).build(), folder: OnceCell::new() }
    }
}

impl FetchedFiles {
    /// Removes what has not been used for a while.
    pub(super) async fn tidy(&self) {
        self.pieces.run_pending_tasks().await;
    }

    async fn fetch(&self, digest: Digest, index: u64) -> Result<Piece, String> {
        let bytes = OWNER.with(Arc::clone).fetch(Reply::Fetch, digest, index).await?;
        match bytes.len() < Blob::PIECE_BYTES {
            true => Ok(Piece::InMemory(bytes)),
            false => self.store(bytes).await.map_err(|error| format!("its worker cannot keep it: {error}")),
        }
    }

    async fn store(&self, bytes: Bytes) -> io::Result<Piece> {
        let folder = self.folder.get_or_try_init(async || Scratch::new(&Account::default())).await?;
        let path = NamedTempFile::new_in(folder.path())?.into_temp_path();
        tokio::fs::write(&path, bytes).await?;
        Ok(Piece::OnDisk(Arc::new(path)))
    }
}

#[async_trait]
impl Blobs for FetchedFiles {
    async fn piece(&self, digest: Digest, index: u64) -> Result<Bytes, String> {
        match self
            .pieces
            .try_get_with((digest, index), self.fetch(digest, index))
            .await
            .map_err(Arc::unwrap_or_clone)?
        {
            Piece::InMemory(bytes) => Ok(bytes),
            Piece::OnDisk(path) => {
                let read = tokio::fs::read(&*path).await;
                read.map(Bytes::from).map_err(|error| format!("its worker has lost it: {error}"))
            }
        }
    }
}
