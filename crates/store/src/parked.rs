//! Messages that are kept for the operator, because nobody can be answered.

use crate::Store;
use crate::error::Result;
use crate::sql::Sql;

const STOP_BACKLOG_PARKED: &str = "stop backlog parked";

impl Store {
    pub async fn park(&self, queue: &str, cause: &str, body: &[u8]) -> Result<()> {
        let park = Sql::new(
            "INSERT INTO parked (queue, cause, body, received_at) VALUES ($1, $2, $3, (SELECT now FROM clock))",
        );
        let key = self.key_for_files(self.key_file().is_ok()).await?;
        self.pool
            .execute(park.bind(queue).bind(cause).bind(crate::sealing::seal(key.as_deref(), body.to_vec())?))
            .await
            .map(drop)
    }

    /// Whether some daemon has emptied the stop queue of what piled up before this database was first used.
    pub async fn stop_backlog_is_parked(&self) -> Result<bool> {
        let find = Sql::new("SELECT reached_at FROM milestones WHERE name = $1").bind(STOP_BACKLOG_PARKED);
        Ok(self.pool.first::<(i64,)>(find).await?.is_some())
    }

    pub async fn mark_stop_backlog_parked(&self) -> Result<()> {
        let mark = Sql::new(
            "INSERT INTO milestones (name, reached_at) VALUES ($1, (SELECT now FROM clock)) ON CONFLICT DO NOTHING",
        );
        self.pool.execute(mark.bind(STOP_BACKLOG_PARKED)).await.map(drop)
    }
}
