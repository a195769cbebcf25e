//! Files, stored once by their content and kept while any deployment names them.
//!
//! An encrypted file is named by a keyed digest, so a backup does not let its content be guessed. A file under one key
//! therefore never stands in for one under another, or for one in clear.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use drover_model::{Blob, DeploymentId, Digest};

use crate::error::{Result, StoreError};
use crate::sealing::{self, Key};
use crate::shared_keys::{SHARED, SharedKeys};
use crate::sql::{Connection, Sql};
use crate::{Store, codec};

/// Format 2 named every file by its bare digest, whether it encrypted it or not.
const CLEAR: &str = "clear-";
const KEYED: &str = "keyed-";

/// Files on their way into the store.
#[derive(Default)]
pub(crate) struct NewFiles {
    pub(crate) key: Option<Arc<Key>>,
    pub(crate) blobs: Vec<Blob>,
}

fn name(key: Option<&Key>, digest: Digest) -> String {
    key.map_or_else(|| format!("{CLEAR}{digest}"), |key| format!("{KEYED}{}", key.keyed_digest(&digest.0)))
}

/// The names under which a file may be stored, the likeliest first, each with the key that opens it.
fn names(keys: &SharedKeys, digest: Digest) -> Vec<(String, Option<Arc<Key>>)> {
    let (oldest, later): (Vec<_>, Vec<_>) = keys.open.iter().partition(|(owner, _)| owner == SHARED);
    let others = later.into_iter().map(|(_, key)| Some(Arc::clone(key)));
    let named = [keys.latest.clone()].into_iter().chain(others).chain([None]);
    let bare = (digest.to_string(), oldest.first().map(|(_, key)| Arc::clone(key)));
    named.map(|key| (name(key.as_deref(), digest), key)).chain([bare]).collect()
}

/// None for a keyed name.
fn digest_in(name: &str) -> Option<Digest> {
    serde_json::from_value(name.strip_prefix(CLEAR).unwrap_or(name).into()).ok()
}

impl Store {
    pub async fn blob_piece(&self, digest: Digest, number: u64) -> Result<Bytes> {
        if let Some(piece) = self.find_piece(&self.known_shared_keys(), digest, number).await? {
            return Ok(piece);
        }
        let keys = self.read_shared_keys().await?;
        self.find_piece(&keys, digest, number)
            .await?
            .ok_or_else(|| keys.lack.map_or_else(missing, StoreError::Key))
    }

    async fn find_piece(&self, keys: &SharedKeys, digest: Digest, number: u64) -> Result<Option<Bytes>> {
        for (name, key) in names(keys, digest) {
            let piece = Sql::new("SELECT body FROM blob_pieces WHERE digest = $1 AND number = $2");
            let piece = self.pool.first::<(Vec<u8>,)>(piece.bind(name).bind(number)).await?;
            if let Some((piece,)) = piece.filter(|(piece,)| key.is_some() || !sealing::is_sealed(piece)) {
                return Ok(Some(codec::decompress(&sealing::open(key.as_deref(), piece)?)?.into()));
            }
        }
        Ok(None)
    }

    pub async fn blob(&self, blob: &Blob) -> Result<Vec<u8>> {
        self.content(blob.digest, blob.piece_count()).await
    }

    async fn content(&self, digest: Digest, pieces: u64) -> Result<Vec<u8>> {
        let mut content = Vec::new();
        for number in 0..pieces {
            content.extend(self.blob_piece(digest, number).await?);
        }
        Ok(content)
    }

    /// Those of the files that are not stored as a new one would be.
    pub async fn missing_blobs(&self, digests: &[Digest]) -> Result<Vec<Digest>> {
        self.missing_under(self.shared_key().await?.as_deref(), digests).await
    }

    async fn missing_under(&self, key: Option<&Key>, digests: &[Digest]) -> Result<Vec<Digest>> {
        let mut missing = Vec::new();
        for some in digests.chunks(500) {
            // A name is a word and hexadecimal digits, so it is safe in a statement.
            let listed = Vec::from_iter(some.iter().map(|&digest| format!("'{}'", name(key, digest))));
            let find = Sql::new(format!("SELECT digest FROM blobs WHERE digest IN ({})", listed.join(",")));
            let stored: Vec<(String,)> = self.pool.all(find.planned_afresh()).await?;
            let stored = HashSet::<_>::from_iter(stored.into_iter().map(|(name,)| name));
            missing.extend(some.iter().filter(|&&digest| !stored.contains(&name(key, digest))));
        }
        Ok(missing)
    }

    /// The files of a new deployment. One that it takes over from an earlier deployment is read, if that had it under
    /// another key or in clear.
    pub(crate) async fn files_of_a_plan(&self, blobs: &[Blob]) -> Result<NewFiles> {
        if blobs.is_empty() {
            return Ok(NewFiles::default());
        }
        let (key, mut blobs) = (self.shared_key().await?, blobs.to_vec());
        let named = Vec::from_iter(blobs.iter().filter(|it| it.content.is_none()).map(|it| it.digest));
        let missing = HashSet::<_>::from_iter(self.missing_under(key.as_deref(), &named).await?);
        for blob in blobs.iter_mut().filter(|blob| missing.contains(&blob.digest)) {
            blob.content = Some(self.blob(blob).await?.into());
        }
        Ok(NewFiles { key, blobs })
    }

    /// The files of a commit. A running deployment has its own key at hand, so it outlasts the loss of the key file.
    pub(crate) async fn files_of_a_commit(&self, blobs: &[Blob], is_encrypted: bool) -> Result<NewFiles> {
        if blobs.is_empty() || !is_encrypted {
            return Ok(NewFiles { key: None, blobs: blobs.to_vec() });
        }
        let key = match (self.shared_key().await, self.known_shared_keys().latest) {
            (Err(StoreError::Key(_)), latest @ Some(_)) => latest,
            (key, _) => key?,
        };
        Ok(NewFiles { key, blobs: blobs.to_vec() })
    }

    /// Gives the deployment encrypted files with keyed names in place of any others.
    pub(crate) async fn seal_files(&self, deployment: DeploymentId) -> Result<()> {
        let key = self.shared_key().await?;
        let used = Sql::new(
            "SELECT digest, (SELECT count(*) FROM blob_pieces WHERE blob_pieces.digest = blob_uses.digest)
             FROM blob_uses WHERE deployment_id = $1",
        );
        for (old_name, pieces) in self.pool.all::<(String, i64)>(used.bind(deployment)).await? {
            let Some(digest) = digest_in(&old_name) else { continue };
            let blobs = vec![Blob::new(self.content(digest, pieces.cast_unsigned()).await?)];
            let mut transaction = self.pool.transaction().await?;
            keep(&mut transaction, deployment, &NewFiles { key: key.clone(), blobs }).await?;
            let end_use = Sql::new("DELETE FROM blob_uses WHERE deployment_id = $1 AND digest = $2");
            transaction.execute(end_use.bind(deployment).bind(old_name)).await?;
            transaction.commit().await?;
        }
        Ok(())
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

/// It does not give the digest, since it is stored in clear as a cause.
fn missing() -> StoreError {
    StoreError::damaged("a file is missing")
}

/// Stores those that are new, and keeps all of them for as long as the deployment.
pub(crate) async fn keep(
    transaction: &mut Connection,
    deployment: DeploymentId,
    files: &NewFiles,
) -> Result<()> {
    let key = files.key.as_deref();
    let named = BTreeMap::from_iter(files.blobs.iter().map(|blob| (name(key, blob.digest), blob)));
    crate::blob_rows::keep(transaction, deployment, named, key).await
}
