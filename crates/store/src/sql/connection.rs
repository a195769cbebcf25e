//! Runs statements on either database.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgRow;
use sqlx::query::Query;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Database, FromRow, PgPool, Postgres, Sqlite, SqlitePool};

use super::{Argument, Sql};
use crate::error::{Result, StoreError};

/// Far longer than any statement needs. It ends the wait on a link that has gone silent.
const STATEMENT_DEADLINE: Duration = Duration::from_secs(60);
const OTHER_DATABASE: &str = "a query is built for one database only after asking which this is";

/// The last error that kept a statement from writing, and its time.
type WriteFault = Arc<Mutex<Option<(Instant, String)>>>;

#[derive(Clone, Debug)]
pub struct Pool {
    pub(crate) backends: Backends,
    pub(crate) write_fault: WriteFault,
}

#[derive(Clone, Debug)]
pub(crate) enum Backends {
    /// `commits` are kept to connections of their own, which have planned them already.
    Postgres { pool: PgPool, commits: PgPool, idle_transaction_limit: Duration },
    /// The `writer` has one connection. Writes queue for it in order, and its cache of pages stays valid.
    Sqlite { pool: SqlitePool, writer: SqlitePool },
}

pub(crate) struct Connection {
    backend: Backend,
    in_transaction: bool,
    progress: Progress,
}

struct Progress {
    in_statement: bool,
    write_fault: WriteFault,
}

enum Backend {
    Postgres(PoolConnection<Postgres>),
    Sqlite(PoolConnection<Sqlite>),
}

/// What both databases can read a row into: a tuple, or a struct of [`row!`](crate::row).
pub trait Row: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow> {}

impl<T: for<'r> FromRow<'r, PgRow> + for<'r> FromRow<'r, SqliteRow>> Row for T {}

pub(super) type BoundQuery<DB> = Query<'static, DB, <DB as Database>::Arguments>;

macro_rules! binder {
    ($name:ident, $database:ty) => {
        pub(super) fn $name(sql: Sql<'_>) -> BoundQuery<$database> {
            let query = sqlx::query(AssertSqlSafe(sql.text)).persistent(sql.keeps_plan);
            sql.arguments.iter().fold(query, |query, argument| match argument {
                Argument::Integer(value) => query.bind(value),
                Argument::Text(value) => query.bind(value.as_deref()),
                Argument::Bytes(value) => query.bind(&**value),
                Argument::Flag(value) => query.bind(value),
                Argument::Id(value) => query.bind(value),
            })
        }
    };
}

binder!(for_postgres, Postgres);
binder!(for_sqlite, Sqlite);

impl Pool {
    fn wrap(&self, backend: Backend) -> Connection {
        let progress = Progress { in_statement: false, write_fault: Arc::clone(&self.write_fault) };
        Connection { backend, in_transaction: false, progress }
    }

    pub(crate) async fn connection(&self) -> Result<Connection> {
        let backend = match &self.backends {
            Backends::Postgres { pool, .. } => Backend::Postgres(pool.acquire().await?),
            Backends::Sqlite { pool, .. } => Backend::Sqlite(pool.acquire().await?),
        };
        Ok(self.wrap(backend))
    }

    pub(crate) async fn writer(&self) -> Result<Connection> {
        match &self.backends {
            Backends::Postgres { .. } => self.connection().await,
            Backends::Sqlite { writer, .. } => Ok(self.wrap(Backend::Sqlite(writer.acquire().await?))),
        }
    }

    /// None on SQLite.
    pub(super) async fn committer(&self) -> Result<Option<Connection>> {
        let Backends::Postgres { commits, .. } = &self.backends else { return Ok(None) };
        Ok(Some(self.wrap(Backend::Postgres(commits.acquire().await?))))
    }

    /// A connection inside a transaction. Dropping it without a [`commit`](Connection::commit) rolls back.
    pub(crate) async fn transaction(&self) -> Result<Connection> {
        let mut connection = self.writer().await?;
        connection.in_transaction = true;
        match &self.backends {
            // A frozen process must not keep its locks for longer than its lease.
            Backends::Postgres { idle_transaction_limit, .. } => {
                connection.execute(Sql::new("BEGIN ISOLATION LEVEL READ COMMITTED")).await?;
                let limit = Sql::new("SELECT set_config('idle_in_transaction_session_timeout', $1, TRUE)");
                connection.execute(limit.bind(idle_transaction_limit.as_millis().to_string())).await?
            }
            Backends::Sqlite { .. } => connection.execute(Sql::new("BEGIN IMMEDIATE")).await?,
        };
        Ok(connection)
    }

    pub fn is_postgres(&self) -> bool {
        matches!(self.backends, Backends::Postgres { .. })
    }

    pub(crate) async fn execute(&self, sql: Sql<'_>) -> Result<u64> {
        self.writer().await?.execute(sql).await
    }

    pub async fn all<T: Row>(&self, sql: Sql<'_>) -> Result<Vec<T>> {
        self.connection().await?.all(sql).await
    }

    pub(crate) async fn first<T: Row>(&self, sql: Sql<'_>) -> Result<Option<T>> {
        self.connection().await?.first(sql).await
    }
}

impl Connection {
    /// Returns how many rows the statement changed or gave.
    pub(crate) async fn execute(&mut self, sql: Sql<'_>) -> Result<u64> {
        match self.is_postgres() {
            true => self.execute_on_postgres(for_postgres(sql)).await,
            false => self.execute_on_sqlite(for_sqlite(sql)).await,
        }
    }

    pub(super) async fn execute_on_sqlite(&mut self, query: BoundQuery<Sqlite>) -> Result<u64> {
        let Backend::Sqlite(connection) = &mut self.backend else { unreachable!("{OTHER_DATABASE}") };
        Ok(self.progress.timed(query.execute(&mut **connection)).await?.rows_affected())
    }

    pub(super) async fn execute_on_postgres(&mut self, query: BoundQuery<Postgres>) -> Result<u64> {
        let Backend::Postgres(connection) = &mut self.backend else { unreachable!("{OTHER_DATABASE}") };
        Ok(self.progress.timed(query.execute(&mut **connection)).await?.rows_affected())
    }

    pub(crate) async fn all<T: Row>(&mut self, sql: Sql<'_>) -> Result<Vec<T>> {
        match &mut self.backend {
            Backend::Postgres(connection) => {
                let rows = self.progress.timed(for_postgres(sql).fetch_all(&mut **connection)).await?;
                rows.iter().map(|row| Ok(T::from_row(row)?)).collect()
            }
            Backend::Sqlite(connection) => {
                let rows = self.progress.timed(for_sqlite(sql).fetch_all(&mut **connection)).await?;
                rows.iter().map(|row| Ok(T::from_row(row)?)).collect()
            }
        }
    }

    pub(crate) async fn first<T: Row>(&mut self, sql: Sql<'_>) -> Result<Option<T>> {
        Ok(self.all(sql).await?.into_iter().next())
    }

    /// Waits for the other transactions that have locked `name`. SQLite's writers already take turns.
    pub(crate) async fn lock(&mut self, name: &str) -> Result<()> {
        if self.is_postgres() {
            self.execute(Sql::new("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))").bind(name))
                .await?;
        }
        Ok(())
    }

    pub(crate) async fn commit(mut self) -> Result<()> {
        self.execute(Sql::new("COMMIT")).await?;
        self.in_transaction = false;
        Ok(())
    }

    pub(super) fn is_postgres(&self) -> bool {
        matches!(self.backend, Backend::Postgres(_))
    }
}

/// A connection that was left in the middle of something is closed, which also rolls it back.
impl Drop for Connection {
    fn drop(&mut self) {
        match &mut self.backend {
            _ if !self.in_transaction && !self.progress.in_statement => {}
            Backend::Postgres(connection) => connection.close_on_drop(),
            Backend::Sqlite(connection) => connection.close_on_drop(),
        }
    }
}

impl Progress {
    async fn timed<T>(&mut self, statement: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
        self.in_statement = true;
        let answer = tokio::time::timeout(STATEMENT_DEADLINE, statement).await;
        self.in_statement = !matches!(answer, Ok(Ok(_)));
        answer.map_err(|_| StoreError::Silent(STATEMENT_DEADLINE))?.map_err(StoreError::from).inspect_err(
            |error| {
                if error.prevents_writing() {
                    *self.write_fault.lock() = Some((Instant::now(), error.to_string()));
                }
            },
        )
    }
}
