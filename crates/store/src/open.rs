//! Connecting, and bringing the tables up to date.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::postgres::{PgConnectOptions, PgPoolOptions};
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, Executor};
use tokio::sync::Mutex;

use crate::error::{Result, StoreError};
use crate::sql::Pool;

/// For commits, and as many again for all else.
const POSTGRES_CONNECTIONS: u32 = 8;
const SQLITE_READERS: u32 = 3;
/// A large deployment changes the same pages of `nodes` and of an index again and again. These let it do so in
/// memory, and let one checkpoint cover many changes.
const SQLITE_CACHE_KIB: u32 = 64 << 10;
const SQLITE_WAL_PAGES: u32 = 8192;
pub(crate) const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const SQLITE_WRITER_DEADLINE: Duration = Duration::from_secs(30);
/// A connection that has just worked is not worth a round trip to test.
const TRUSTED_IDLE_TIME: Duration = Duration::from_secs(1);

/// A handle on the database. Clones share its connections.
#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) pool: Pool,
    /// A frozen process can hold the lock on claims for a lease. Only one connection of this one waits for it.
    pub(crate) claims_gate: Arc<Mutex<()>>,
}

impl Store {
    /// Whether all who use the database are on this machine.
    pub fn is_local(&self) -> bool {
        !self.pool.is_postgres()
    }

    /// Opens a `postgres://` or `sqlite:` URL, without needing the server to be up. Call [`migrate`](Self::migrate)
    /// next. `lease` bounds how long a frozen process can hold a lock.
    pub async fn open(url: &str, password: Option<&str>, lease: Duration) -> Result<Self> {
        match url.split_once(':') {
            Some(("postgres" | "postgresql", _)) => Ok(Self::for_postgres(url.parse()?, password, lease)),
            Some(("sqlite", _)) => Self::open_file(url.parse::<SqliteConnectOptions>()?.get_filename()).await,
            _ => Err(StoreError::UnknownScheme),
        }
    }

    /// Brings a server's tables up to date. A file's are from the moment that it is opened.
    pub async fn migrate(&self) -> Result<()> {
        let Pool::Postgres { pool, .. } = &self.pool else {
            return Ok(());
        };
        // Directly, because the pool would hide the cause of a failure behind its own time-out.
        let connected = tokio::time::timeout(CONNECT_DEADLINE, pool.connect_options().connect()).await;
        let mut connection = connected.map_err(|_| StoreError::Silent(CONNECT_DEADLINE))??;
        let migrator = sqlx::migrate!("../../migrations/postgres");
        migrator.run_direct(None, &mut connection, false).await.map_err(StoreError::Migration)?;
        Ok(connection.close().await?)
    }

    fn for_postgres(options: PgConnectOptions, password: Option<&str>, lease: Duration) -> Self {
        let options =
            password.into_iter().fold(options, PgConnectOptions::password).disable_statement_logging();
        let pool = PgPoolOptions::new()
            .max_connections(POSTGRES_CONNECTIONS)
            .acquire_timeout(CONNECT_DEADLINE)
            .test_before_acquire(false)
            .before_acquire(|connection, about| {
                Box::pin(
                    async move { Ok(about.idle_for < TRUSTED_IDLE_TIME || connection.ping().await.is_ok()) },
                )
            });
        // A commit has one sensible plan, and would otherwise be planned anew for its first few sets of rows.
        let commits = pool.clone().after_connect(|connection, _| {
            Box::pin(async { connection.execute("SET plan_cache_mode = force_generic_plan").await.map(drop) })
        });
        let [pool, commits] = [pool, commits].map(|pool| pool.connect_lazy_with(options.clone()));
        Self::of(Pool::Postgres { pool, commits, idle_transaction_limit: lease })
    }

    /// Opens a SQLite database, and creates it and its folder, for the user alone, if they are missing.
    pub async fn open_file(path: &Path) -> Result<Self> {
        let _setup_lock =
            prepare_file(path).map_err(|cause| StoreError::File { path: path.to_owned(), cause })?;
        let options = SqliteConnectOptions::new()
            .filename(path)
            .journal_mode(SqliteJournalMode::Wal)
            .synchronous(SqliteSynchronous::Full)
            .busy_timeout(SQLITE_WRITER_DEADLINE)
            .statement_cache_capacity(512)
            .pragma("wal_autocheckpoint", SQLITE_WAL_PAGES.to_string())
            .disable_statement_logging();
        let pool = |size| {
            SqlitePoolOptions::new()
                .max_connections(size)
                .acquire_timeout(SQLITE_WRITER_DEADLINE)
                .test_before_acquire(false)
        };
        let writer = pool(1)
            .connect_with(options.clone().pragma("cache_size", format!("-{SQLITE_CACHE_KIB}")))
            .await?;
        sqlx::migrate!("../../migrations/sqlite").run(&writer).await.map_err(StoreError::Migration)?;
        Ok(Self::of(Pool::Sqlite { pool: pool(SQLITE_READERS).connect_lazy_with(options), writer }))
    }

    fn of(pool: Pool) -> Self {
        Self { pool, claims_gate: Arc::default() }
    }
}

/// Returns a lock that keeps other processes from migrating at the same time, which sqlx does not do for SQLite.
fn prepare_file(path: &Path) -> std::io::Result<File> {
    let private_file = |path: &Path| File::options().append(true).create(true).mode(0o600).open(path);
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    }
    let lock = private_file(&path.with_added_extension("lock"))?;
    lock.lock()?;
    // Closing any descriptor of a file drops this process's POSIX locks on it, so leave an existing one alone.
    if !path.exists() {
        private_file(path)?;
    }
    Ok(lock)
}
