//! Whether the database can keep drover's promises.

use std::time::Duration;

use sqlx::{Connection, Executor, FromRow};

use crate::error::{Result, StoreError};
use crate::sql::{Backends, Sql};
use crate::{Keyring, Store, postgres};

/// The first to have `plan_cache_mode`.
const OLDEST_SERVER: i32 = 12;
const ANSWER_DEADLINE: Duration = Duration::from_secs(15);
/// A write that failed is tried again more often than this, so the fault does not come and go.
const FAULT_MEMORY: Duration = Duration::from_secs(5);
/// A full disk can still take small writes, into room that the files have already.
const TRIAL_BYTES: usize = 1 << 20;

crate::row! {
    #[derive(Clone, Debug, PartialEq, Eq)]
    pub struct ServerFacts {
        pub version: String,
        pub major_version: i32,
        pub encoding: String,
        pub has_tables: bool,
        pub may_create_tables: bool,
        pub is_read_only: bool,
        /// Whether a commit is on disk before it is acknowledged.
        pub is_durable: bool,
        /// A pooler gives several clients one session, in which their prepared statements collide.
        pub shares_sessions: bool,
    }
}

const FACTS: &str = "SELECT split_part(current_setting('server_version'), ' ', 1) AS version,
    current_setting('server_version_num')::integer / 10000 AS major_version,
    current_setting('server_encoding') AS encoding,
    to_regclass('deployments') IS NOT NULL AS has_tables,
    COALESCE(has_schema_privilege(current_schema(), 'CREATE'), false) AS may_create_tables,
    current_setting('transaction_read_only') = 'on' AS is_read_only,
    current_setting('fsync') = 'on' AS is_durable,
    false AS shares_sessions";

impl ServerFacts {
    /// Why drover refuses the server, with the remedy.
    pub fn unfitness(&self) -> Option<String> {
        if self.major_version < OLDEST_SERVER {
            Some(format!("it is PostgreSQL {}, and drover needs {OLDEST_SERVER} or later", self.version))
        // SQL_ASCII converts nothing, so it keeps any text as it was given.
        } else if !matches!(self.encoding.as_str(), "UTF8" | "SQL_ASCII") {
            Some(format!(
                "its encoding is {}, which cannot hold all that tasks print; create it with --encoding=UTF8",
                self.encoding
            ))
        } else {
            let pooled = "a pooler such as PgBouncer shares its sessions; use pool_mode = session, or connect directly";
            self.shares_sessions.then(|| pooled.to_owned())
        }
    }
}

impl Store {
    /// None for SQLite, of which opening it has told all. This prepares no statement, and changes nothing.
    pub async fn server_facts(&self) -> Result<Option<ServerFacts>> {
        let Backends::Postgres { pool, .. } = &self.pool.backends else {
            return Ok(None);
        };
        let mut connections = [postgres::connect(pool).await?, postgres::connect(pool).await?];
        let ask = async {
            let facts = ServerFacts::from_row(&connections[0].fetch_one(FACTS).await?)?;
            let mut sessions = Vec::new();
            for turn in [0, 1, 0] {
                sessions.push(<(i32,)>::from_row(
                    &connections[turn].fetch_one("SELECT pg_backend_pid()").await?,
                )?);
            }
            for connection in connections {
                connection.close().await?;
            }
            Ok(Some(ServerFacts {
                shares_sessions: sessions[0] == sessions[1] || sessions[0] != sessions[2],
                ..facts
            }))
        };
        tokio::time::timeout(ANSWER_DEADLINE, ask).await.map_err(|_| StoreError::Silent(ANSWER_DEADLINE))?
    }

    /// Fails from the moment that any write was refused, until none has been for a while and a trial passes.
    pub async fn check_writable(&self) -> Result<()> {
        let Some((since, cause)) = self.pool.write_fault.lock().clone() else { return Ok(()) };
        if since.elapsed() < FAULT_MEMORY {
            return Err(StoreError::Unwritable(cause));
        }
        self.try_writing().await?;
        self.pool.write_fault.lock().take_if(|(latest, _)| *latest == since);
        Ok(())
    }

    /// Fails if the operator has named a file of master keys, and it has none for what is new.
    pub fn check_key_file(&self) -> Result<()> {
        match self.keyring {
            Keyring::Given(_) => self.masters()?.current().map(drop),
            _ => Ok(()),
        }
    }

    /// Stores a row of some size, and removes it.
    pub async fn try_writing(&self) -> Result<()> {
        let insert = Sql::new(
            "INSERT INTO blob_pieces (digest, number, body) VALUES ('', 0, $1) ON CONFLICT DO NOTHING",
        );
        self.pool.execute(insert.bind(vec![1; TRIAL_BYTES])).await?;
        self.pool.execute(Sql::new("DELETE FROM blob_pieces WHERE digest = ''")).await.map(drop)
    }
}
