//! Stored files on their way to nodes.

use async_trait::async_trait;
use bytes::Bytes;
use drover_exec::Blobs;
use drover_model::Digest;
use drover_store::Store;
use moka::future::Cache;
use moka::policy::EvictionPolicy;

use crate::outages::patiently;

const CACHE_BYTES: u64 = 32 << 20;

/// Nodes that get the same file at about the same time share each piece, which is read once.
pub struct StoredBlobs {
    store: Store,
    pieces: Cache<(Digest, u64), Bytes>,
}

impl StoredBlobs {
    pub fn new(store: Store) -> Self {
        let pieces = Cache::builder().max_capacity(CACHE_BYTES).eviction_policy(EvictionPolicy::lru());
        Self { store, pieces: pieces.weigher(|_, piece: &Bytes| piece.len() as u32).build() }
    }
}

#[async_trait]
impl Blobs for StoredBlobs {
    async fn piece(&self, digest: Digest, index: u64) -> Result<Bytes, String> {
        let read = patiently(|| self.store.blob_piece(digest, index));
        self.pieces.try_get_with((digest, index), read).await.map_err(|error| error.to_string())
    }
}
