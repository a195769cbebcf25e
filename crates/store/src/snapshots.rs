//! Each deployment's latest snapshot of its engine. It only saves time, since the journal has all that it does.

use std::sync::LazyLock;

use aws_lc_rs::digest::{Context, SHA256};
use drover_model::{Blob, DeploymentId, Digest};

use crate::error::{Result, StoreError};
use crate::journal::off_the_async_threads;
use crate::sql::Sql;
use crate::{Lease, Store, codec, sealing};

/// Two builds with one version number may still differ in their types or their rules.
static THIS_BUILD: LazyLock<std::io::Result<Digest>> =
    LazyLock::new(|| std::fs::read("/proc/self/exe").map(|program| Blob::new(program).digest));

/// It is another for a damaged body, and in another build.
fn checksum(body: &[u8]) -> Result<String> {
    let mut sum = Context::new(&SHA256);
    sum.update(&THIS_BUILD.as_ref().map_err(StoreError::damaged)?.0);
    sum.update(body);
    Ok(hex::encode(sum.finish()))
}

impl Store {
    /// `state` is that after the commit `position`. Only the deployment's owner replaces the last one.
    pub async fn keep_snapshot(&self, lease: Lease, position: u64, state: Vec<u8>) -> Result<()> {
        let key = self.key_of(lease.deployment).await?;
        let (checksum, body) = off_the_async_threads(move || {
            let body = sealing::seal(key.as_deref(), codec::compress(&state))?;
            Ok((checksum(&body)?, body))
        })
        .await?;
        let keep = Sql::new(
            "INSERT INTO engine_snapshots (deployment_id, position, checksum, body)
             SELECT id, $3, $4, $5 FROM deployments WHERE id = $1 AND epoch = $2 AND position >= $3
             ON CONFLICT (deployment_id) DO UPDATE
             SET position = excluded.position, checksum = excluded.checksum, body = excluded.body",
        );
        let keep = keep.bind(lease.deployment).bind(lease.epoch).bind(position).bind(checksum).bind(body);
        self.pool.execute(keep).await.map(drop)
    }

    /// None if there is none, or if it is damaged or of another build.
    pub async fn snapshot(&self, deployment: DeploymentId) -> Result<Option<Vec<u8>>> {
        let find = Sql::new(
            "SELECT checksum, body FROM engine_snapshots
             WHERE deployment_id = $1 AND position <= (SELECT position FROM deployments WHERE id = $1)",
        );
        let Some((written, body)) = self.pool.first::<(String, Vec<u8>)>(find.bind(deployment)).await? else {
            return Ok(None);
        };
        let key = self.key_to_open(deployment, [&body]).await?;
        off_the_async_threads(move || {
            let is_usable = checksum(&body)? == written;
            is_usable.then(|| codec::decompress(&sealing::open(key.as_deref(), body)?)).transpose()
        })
        .await
    }
}
