//! A look at the database that changes nothing in it.

use sqlx::{ConnectOptions, Connection};

use crate::Store;
use crate::error::{Result, StoreError};
use crate::open::CONNECT_DEADLINE;
use crate::sql::Pool;

/// What decides whether a PostgreSQL server can keep drover's promises.
#[derive(Clone, Debug, PartialEq, Eq, sqlx::FromRow)]
pub struct ServerFacts {
    pub version: String,
    pub has_tables: bool,
    pub may_create_tables: bool,
    pub is_read_only: bool,
    /// Whether a commit is on disk before it is acknowledged.
    pub is_durable: bool,
}

const FACTS: &str = "SELECT split_part(current_setting('server_version'), ' ', 1) AS version,
    to_regclass('deployments') IS NOT NULL AS has_tables,
    COALESCE(has_schema_privilege(current_schema(), 'CREATE'), false) AS may_create_tables,
    current_setting('transaction_read_only') = 'on' AS is_read_only,
    current_setting('fsync') = 'on' AND current_setting('synchronous_commit') <> 'off' AS is_durable";

impl Store {
    /// None for SQLite, of which opening it has told all.
    pub async fn server_facts(&self) -> Result<Option<ServerFacts>> {
        let Pool::Postgres { pool, .. } = &self.pool else {
            return Ok(None);
        };
        // Directly, because the pool would hide the cause of a failure behind its own time-out.
        let ask = async {
            let mut connection = pool.connect_options().connect().await?;
            let facts = sqlx::query_as(FACTS).fetch_one(&mut connection).await?;
            connection.close().await?;
            Ok(Some(facts))
        };
        tokio::time::timeout(CONNECT_DEADLINE, ask).await.map_err(|_| StoreError::Silent(CONNECT_DEADLINE))?
    }
}
