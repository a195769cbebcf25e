//! Encrypts what was stored before there was a key, or by a release that left more in clear.
//!
//! Each row tells for itself whether it is encrypted, so this may be cut off anywhere, and readers go on meanwhile.

use drover_model::DeploymentId;
use uuid::Uuid;

use crate::causes::{ENCRYPTED, Reasons};
use crate::commit::raise_reader;
use crate::error::{Result, StoreError};
use crate::sealing::{self, Key};
use crate::sql::Sql;
use crate::{Store, codec};

/// Keeps a transaction short, since commits wait behind it on SQLite.
const ROWS_AT_ONCE: u32 = 32;

impl Store {
    /// How many deployments are not wholly encrypted, though new ones are.
    pub async fn count_unsealed(&self) -> Result<i64> {
        let count =
            Sql::new("SELECT count(*) FROM deployments WHERE NOT is_sealed AND $1").bind(self.encrypts());
        Ok(self.pool.first(count).await?.map_or(0, |(count,)| count))
    }

    /// Encrypts the parked messages and the deployments that have ended, and gives how many deployments that was. One
    /// that cannot be read is left as it is.
    pub async fn seal_earlier_data(&self) -> Result<usize> {
        let ended = Sql::new("SELECT id FROM deployments WHERE settled AND NOT is_sealed ORDER BY arrival");
        let mut count = 0;
        for (id,) in self.pool.all::<(Uuid,)>(ended).await? {
            match self.seal_deployment(DeploymentId(id)).await {
                Ok(()) => count += 1,
                Err(
                    StoreError::Key(_)
                    | StoreError::Damaged(_)
                    | StoreError::NewerFormat(_)
                    | StoreError::NoSuchDeployment(_),
                ) => {}
                Err(error) => return Err(error),
            }
        }
        self.remove_unused_blobs().await?;
        self.seal_parked().await.map(|()| count)
    }

    async fn seal_deployment(&self, id: DeploymentId) -> Result<()> {
        let is_playbook = self.plan(id).await?.playbook().is_some();
        self.pool.execute(raise_reader(id)).await?;
        self.pool.execute(self.masters_for_writing()?.wrap_new(id.to_string())?.insert()).await?;
        let key = self.read_key(id).await?.ok_or(StoreError::NoSuchDeployment(id))?;
        self.seal_bodies(id, &key, "plans", "body_format").await?;
        self.seal_bodies(id, &key, "journal", "position").await?;
        self.pool.execute(Sql::new("DELETE FROM engine_snapshots WHERE deployment_id = $1").bind(id)).await?;
        self.seal_outputs(id, &key).await?;
        if is_playbook {
            self.seal_causes(id, &key, "attempts").await?;
            self.seal_causes(id, &key, "nodes").await?;
            self.seal_reasons(id, &key).await?;
        }
        self.seal_files(id).await?;
        self.pool
            .execute(Sql::new("UPDATE deployments SET is_sealed = TRUE WHERE id = $1").bind(id))
            .await
            .map(drop)
    }

    /// `number` is a column that tells the deployment's rows apart.
    async fn seal_bodies(&self, id: DeploymentId, key: &Key, table: &str, number: &str) -> Result<()> {
        let mut last = -1;
        loop {
            let page = Sql::new(format!(
                "SELECT {number}, body FROM {table} WHERE deployment_id = $1 AND {number} > $2 ORDER BY 1 LIMIT $3"
            ));
            let rows: Vec<(i64, Vec<u8>)> =
                self.pool.all(page.bind(id).bind(last).bind(ROWS_AT_ONCE)).await?;
            let Some(&(end, _)) = rows.last() else { return Ok(()) };
            let update = |(row, body)| {
                let update =
                    format!("UPDATE {table} SET body = $3 WHERE deployment_id = $1 AND {number} = $2");
                Ok(Sql::new(update).bind(id).bind(row).bind(key.seal(body)?))
            };
            let clear = rows.into_iter().filter(|(_, body)| !sealing::is_sealed(body));
            self.execute_together(clear.map(update).collect::<Result<_>>()?).await?;
            last = end;
        }
    }

    async fn seal_outputs(&self, id: DeploymentId, key: &Key) -> Result<()> {
        let mut last = -1;
        loop {
            let page = Sql::new(
                "SELECT number, output FROM outputs WHERE deployment_id = $1 AND number > $2 ORDER BY 1 LIMIT $3",
            );
            let rows: Vec<(i64, String)> = self.pool.all(page.bind(id).bind(last).bind(ROWS_AT_ONCE)).await?;
            let Some(&(end, _)) = rows.last() else { return Ok(()) };
            let update = |(number, output): (i64, String)| {
                let update =
                    Sql::new("UPDATE outputs SET output = $3 WHERE deployment_id = $1 AND number = $2");
                Ok(update.bind(id).bind(number).bind(sealing::seal_text(Some(key), &output)?))
            };
            let clear = rows.into_iter().filter(|(_, output)| sealing::sealed_in_text(output).is_none());
            self.execute_together(clear.map(update).collect::<Result<_>>()?).await?;
            last = end;
        }
    }

    async fn seal_causes(&self, id: DeploymentId, key: &Key, table: &str) -> Result<()> {
        let in_clear = "deployment_id = $1 AND sealed_cause IS NULL";
        let causes =
            Sql::new(format!("SELECT DISTINCT cause FROM {table} WHERE {in_clear} AND cause IS NOT NULL"));
        for (cause,) in self.pool.all::<(String,)>(causes.bind(id)).await? {
            let update =
                format!("UPDATE {table} SET cause = $3, sealed_cause = $4 WHERE {in_clear} AND cause = $2");
            let sealed = sealing::seal_text(Some(key), &cause)?;
            self.pool.execute(Sql::new(update).bind(id).bind(cause).bind(ENCRYPTED).bind(sealed)).await?;
        }
        Ok(())
    }

    async fn seal_reasons(&self, id: DeploymentId, key: &Key) -> Result<()> {
        let read = Sql::new("SELECT reason, holds FROM deployments WHERE id = $1 AND sealed_reasons IS NULL");
        let row: Option<(Option<String>, Option<String>)> = self.pool.first(read.bind(id)).await?;
        let Some((reason, holds)) = row else { return Ok(()) };
        let has_failed = reason.is_some();
        let stored =
            Reasons { reason, holds: codec::from_json(holds.as_deref())? }.stored(Some(key), has_failed)?;
        let update =
            Sql::new("UPDATE deployments SET reason = $2, holds = $3, sealed_reasons = $4 WHERE id = $1");
        let holds = codec::to_json(&stored.clear.holds)?;
        self.pool
            .execute(update.bind(id).bind(stored.clear.reason).bind(holds).bind(stored.sealed))
            .await
            .map(drop)
    }

    async fn seal_parked(&self) -> Result<()> {
        let (key, mut last) = (self.shared_key().await?, 0);
        let next = "SELECT id, body FROM parked WHERE id > $1 ORDER BY id LIMIT 1";
        while let Some((id, body)) = self.pool.first::<(i64, Vec<u8>)>(Sql::new(next).bind(last)).await? {
            if !sealing::is_sealed(&body) {
                let update = Sql::new("UPDATE parked SET body = $2 WHERE id = $1");
                self.pool.execute(update.bind(id).bind(sealing::seal(key.as_deref(), body)?)).await?;
            }
            last = id;
        }
        Ok(())
    }

    async fn execute_together(&self, statements: Vec<Sql<'_>>) -> Result<()> {
        let mut transaction = self.pool.transaction().await?;
        for statement in statements {
            transaction.execute(statement).await?;
        }
        transaction.commit().await
    }
}
