//! What can go wrong in the store.

use std::path::PathBuf;
use std::time::Duration;

use drover_model::DeploymentId;

pub type Result<T> = std::result::Result<T, StoreError>;

/// How PostgreSQL's SQLSTATEs begin, and SQLite's primary result codes.
type Codes = (&'static [&'static str], &'static [i32]);

/// A lost connection, a conflict, a shortage, a shutdown, an idle transaction that was ended and a lock that was not
/// granted. For SQLite: busy, locked, out of memory, cannot open and a race for a lock.
const PASSING: Codes = (&["08", "40", "53", "57", "25P03", "55P03"], &[5, 6, 7, 14, 15]);
/// Read-only, a full disk, and an error of the disk.
const UNWRITABLE: Codes = (&["25006", "53100", "58"], &[8, 13, 10]);
const FORBIDDEN: Codes = (&["42501"], &[]);
/// A value that the database cannot hold, that breaks a constraint or that passes a limit. For SQLite: too large, and a
/// constraint.
const BAD_VALUE: Codes = (&["22", "23", "54"], &[18, 19]);

fn has_code(error: &sqlx::Error, (states, results): Codes) -> bool {
    let Some((error, code)) = error.as_database_error().and_then(|error| Some((error, error.code()?))) else {
        return false;
    };
    match error.try_downcast_ref::<sqlx::sqlite::SqliteError>() {
        Some(_) => code.parse().is_ok_and(|code: i32| results.contains(&(code & 0xff))),
        None => states.iter().any(|start| code.starts_with(start)),
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database URL must begin with postgres://, postgresql:// or sqlite:")]
    UnknownScheme,
    /// It quotes no part of the URL but a parameter's name.
    #[error("in the database URL: {0}")]
    Url(String),
    #[error("the database is unfit: {0}")]
    Unfit(String),
    #[error("it cannot be written: {0}")]
    Unwritable(String),
    #[error("cannot use {path}: {cause}")]
    File { path: PathBuf, cause: std::io::Error },
    #[error("cannot bring the database's tables up to date: {0}")]
    Migration(sqlx::migrate::MigrateError),
    #[error("the database does not accept connections")]
    Unreachable,
    #[error("the database did not answer within {} s", .0.as_secs())]
    Silent(Duration),
    #[error("{0}")]
    Database(sqlx::Error),
    #[error("there is no deployment {0}")]
    NoSuchDeployment(DeploymentId),
    #[error("stored data has format {0}, which needs a newer drover")]
    NewerFormat(i64),
    #[error("{0}")]
    Key(String),
    #[error("stored data is damaged: {0}")]
    Damaged(String),
}

impl StoreError {
    /// Whether the same operation may succeed later with nobody's help. Anything unknown is taken for a fault.
    pub fn is_transient(&self) -> bool {
        match self.cause() {
            // That is what a failed check of a certificate comes as.
            Some(sqlx::Error::Io(error)) => error.kind() != std::io::ErrorKind::InvalidData,
            Some(sqlx::Error::WorkerCrashed) => true,
            Some(error) => has_code(error, PASSING) || has_code(error, UNWRITABLE),
            None => matches!(self, Self::Unreachable | Self::Silent(_) | Self::Unwritable(_)),
        }
    }

    /// Whether what was to be stored is at fault, so that no repair of the database or the keys would help.
    pub fn is_caused_by_a_value(&self) -> bool {
        self.cause()
            .is_some_and(|error| matches!(error, sqlx::Error::Encode(_)) || has_code(error, BAD_VALUE))
    }

    pub(crate) fn prevents_writing(&self) -> bool {
        self.cause().is_some_and(|error| has_code(error, UNWRITABLE) || has_code(error, FORBIDDEN))
    }

    pub(crate) fn cause(&self) -> Option<&sqlx::Error> {
        use sqlx::migrate::MigrateError::{Execute, ExecuteMigration};
        match self {
            Self::Database(error) | Self::Migration(Execute(error) | ExecuteMigration(error, _)) => {
                Some(error)
            }
            _ => None,
        }
    }

    pub fn damaged(cause: impl ToString) -> Self {
        Self::Damaged(cause.to_string())
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::PoolTimedOut => Self::Unreachable,
            error => Self::Database(error),
        }
    }
}
