//! Messages that are kept for the operator, because nobody can be answered.

use crate::error::{Result, StoreError};
use crate::sql::Sql;
use crate::{Store, sealing};

const STOP_BACKLOG_PARKED: &str = "stop backlog parked";

impl Store {
    pub async fn park(&self, queue: &str, cause: &str, body: &[u8]) -> Result<()> {
        let park = Sql::new(
            "INSERT INTO parked (queue, cause, body, received_at) VALUES ($1, $2, $3, (SELECT now FROM clock))",
        );
        let body = sealing::seal(self.shared_key().await?.as_deref(), body.to_vec())?;
        self.pool.execute(park.bind(queue).bind(cause).bind(body)).await.map(drop)
    }

    /// A parked message's body, as it arrived.
    pub async fn open_parked(&self, stored: Vec<u8>) -> Result<Vec<u8>> {
        if !sealing::is_sealed(&stored) {
            return Ok(stored);
        }
        let keys = self.read_shared_keys().await?;
        match (keys.open.iter().find_map(|(_, key)| key.open(&stored)), keys.lack) {
            (Some(body), _) => Ok(body),
            (None, Some(lack)) => Err(StoreError::Key(lack)),
            // A message may arrive looking like an encrypted one.
            (None, None) => Ok(stored),
        }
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
