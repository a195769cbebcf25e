//! Connecting, and bringing the tables up to date.

use std::fs::{DirBuilder, File};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqlitePoolOptions, SqliteSynchronous};
use sqlx::{ConnectOptions, Connection, Executor};
use tokio::sync::Mutex;

use crate::error::{Result, StoreError};
use crate::sql::{Backends, Pool, Sql};
use crate::{migrations, postgres};

const SQLITE_READERS: u32 = 3;
/// A large deployment changes the same pages of `nodes` and of an index again and again. These let it do so in
/// memory, and let one checkpoint cover many changes.
const SQLITE_CACHE_KIB: u32 = 64 << 10;
const SQLITE_WAL_PAGES: u32 = 8192;
const SQLITE_WRITER_DEADLINE: Duration = Duration::from_secs(30);
const CLOSE_DEADLINE: Duration = Duration::from_secs(10);
const MIGRATION_SESSION: &str = "SET lock_timeout = '10s'";

/// A handle on the database. Clones share its connections.
#[derive(Clone, Debug)]
pub struct Store {
    pub(crate) pool: Pool,
    /// A frozen process can hold the lock on claims for a lease. Only one connection of this one waits for it.
    pub(crate) claims_gate: Arc<Mutex<()>>,
    pub(crate) subscriptions: Arc<[crate::Subscription]>,
    pub(crate) keyring: crate::Keyring,
    pub(crate) earlier_keys: Option<std::path::PathBuf>,
    pub(crate) unwrapped: Arc<crate::keys::Unwrapped>,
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
            Some(("postgres" | "postgresql", _)) => postgres::pools(url, password, lease).map(Self::of),
            Some(("sqlite", _)) => Self::open_file(url.parse::<SqliteConnectOptions>()?.get_filename()).await,
            _ => Err(StoreError::UnknownScheme),
        }
    }

    /// Refuses a server that is unfit, and brings its tables up to date. A file's are from the moment that it is opened.
    pub async fn migrate(&self) -> Result<()> {
        let Backends::Postgres { pool, .. } = &self.pool.backends else {
            return Ok(());
        };
        if let Some(unfitness) = self.server_facts().await?.and_then(|facts| facts.unfitness()) {
            return Err(StoreError::Unfit(unfitness));
        }
        let mut connection = postgres::connect(pool).await?;
        // A migration waits for the statements under way, and all later ones wait for it.
        connection.execute(MIGRATION_SESSION).await?;
        let migrator = migrations::postgres();
        migrator.run_direct(None, &mut connection, false).await.map_err(StoreError::Migration)?;
        Ok(connection.close().await?)
    }

    /// Leaves a SQLite database whole in its one file, so that a copy of that loses nothing. Write nothing after it.
    pub async fn close(&self) -> Result<()> {
        if self.is_local() {
            let checkpoint = self.pool.execute(Sql::new("PRAGMA wal_checkpoint(TRUNCATE)"));
            tokio::time::timeout(CLOSE_DEADLINE, checkpoint)
                .await
                .map_err(|_| StoreError::Silent(CLOSE_DEADLINE))??;
        }
        Ok(())
    }

    /// For those who only read.
    pub fn pool(&self) -> &Pool {
        &self.pool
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
            // What an earlier release stored in clear must leave the file when it expires, or is encrypted.
            .pragma("secure_delete", "ON")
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
        migrations::sqlite().run(&writer).await.map_err(StoreError::Migration)?;
        Ok(Self::of(Backends::Sqlite { pool: pool(SQLITE_READERS).connect_lazy_with(options), writer }))
    }

    fn of(backends: Backends) -> Self {
        Self {
            pool: Pool { backends, write_fault: Arc::default() },
            claims_gate: Arc::default(),
            subscriptions: Arc::default(),
            keyring: Default::default(),
            earlier_keys: None,
            unwrapped: Default::default(),
        }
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
