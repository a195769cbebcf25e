//! Files, stored once by their content and kept while any deployment names them.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use drover_model::{Blob, DeploymentId, Digest};

use crate::error::{Result, StoreError};
use crate::keys::SHARED;
use crate::sealing::{self, Key};
use crate::sql::{Connection, Sql};
use crate::{Store, codec};

impl Store {
    pub async fn blob_piece(&self, digest: Digest, number: u64) -> Result<Bytes> {
        let piece = Sql::new("SELECT body FROM blob_pieces WHERE digest = $1 AND number = $2");
        let piece = self.pool.first::<(Vec<u8>,)>(piece.bind(digest.to_string()).bind(number)).await?;
        let (piece,) = piece.ok_or_else(|| missing(digest))?;
        let key = if sealing::is_sealed(&piece) { self.key_of(SHARED).await? } else { None };
        Ok(codec::decompress(&sealing::open(key.as_deref(), piece)?)?.into())
    }

    pub async fn blob(&self, blob: &Blob) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        for number in 0..blob.piece_count() {
            content.extend(self.blob_piece(blob.digest, number).await?);
        }
        Ok(content)
    }

    /// Those of the files that are not stored.
    pub async fn missing_blobs(&self, digests: &[Digest]) -> Result<Vec<Digest>> {
        let mut missing = Vec::new();
        for some in digests.chunks(500) {
            // A digest is hexadecimal, so it is safe in a statement.
            let listed = Vec::from_iter(some.iter().map(|digest| format!("'{digest}'"))).join(",");
            let stored: Vec<(String,)> = self
                .pool
                .all(
                    Sql::new(format!("SELECT digest FROM blobs WHERE digest IN ({listed})")).planned_afresh(),
                )
                .await?;
            let stored =
                std::collections::HashSet::<_>::from_iter(stored.into_iter().map(|(digest,)| digest));
            missing.extend(some.iter().filter(|digest| !stored.contains(&digest.to_string())));
        }
        Ok(missing)
    }

    pub(crate) async fn key_for_files(&self, is_needed: bool) -> Result<Option<Arc<Key>>> {
        if !is_needed {
            return Ok(None);
        }
        match self.key_of(SHARED).await? {
            None => self.new_key(SHARED, true).await,
            key => Ok(key),
        }
    }

    pub(crate) async fn remove_unused_blobs(&self) -> Result<()> {
        let ended_uses =
            "DELETE FROM blob_uses WHERE NOT EXISTS (SELECT 1 FROM deployments WHERE id = deployment_id)";
        self.pool.execute(Sql::new(ended_uses)).await?;
        let unused = "SELECT digest, uses FROM blobs WHERE NOT EXISTS (SELECT 1 FROM blob_uses WHERE blob_uses.digest = blobs.digest)";
        for (digest, uses) in self.pool.all::<(String, i64)>(Sql::new(unused)).await? {
            let mut transaction = self.pool.transaction().await?;
            let still_unused =
                Sql::new("DELETE FROM blobs WHERE digest = $1 AND uses = $2").bind(&digest).bind(uses);
            if transaction.execute(still_unused).await? == 1 {
                transaction
                    .execute(Sql::new("DELETE FROM blob_pieces WHERE digest = $1").bind(&digest))
                    .await?;
            }
            transaction.commit().await?;
        }
        Ok(())
    }
}

fn missing(digest: Digest) -> StoreError {
    StoreError::Damaged(format!("the file {digest} is missing"))
}

/// Stores those that are new, and keeps all of them for as long as the deployment.
pub(crate) async fn keep(
    transaction: &mut Connection,
    deployment: DeploymentId,
    blobs: &[Blob],
    key: Option<&Key>,
) -> Result<()> {
    // In one order everywhere, so that two transactions cannot deadlock.
    for (digest, blob) in blobs.iter().map(|blob| (blob.digest.to_string(), blob)).collect::<BTreeMap<_, _>>()
    {
        let note =
            Sql::new("INSERT INTO blob_uses (deployment_id, digest) VALUES ($1, $2) ON CONFLICT DO NOTHING");
        if transaction.execute(note.bind(deployment).bind(&digest)).await? == 0 {
            continue;
        }
        let count = Sql::new(
            "INSERT INTO blobs (digest, uses) VALUES ($1, 1) ON CONFLICT (digest) DO UPDATE SET uses = blobs.uses + 1 RETURNING uses",
        );
        if transaction.first(count.bind(&digest)).await? != Some((1_i64,)) {
            continue;
        }
        let content = blob.content.as_ref().ok_or_else(|| missing(blob.digest))?;
        for (number, piece) in content.chunks(Blob::PIECE_BYTES).enumerate() {
            let insert = Sql::new("INSERT INTO blob_pieces (digest, number, body) VALUES ($1, $2, $3)");
            transaction
                .execute(insert.bind(&digest).bind(number).bind(sealing::seal(key, codec::compress(piece))?))
                .await?;
        }
    }
    Ok(())
}
