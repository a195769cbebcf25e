//! What can go wrong in the store.

use std::path::PathBuf;
use std::time::Duration;

use drover_model::DeploymentId;

pub(crate) type Result<T> = std::result::Result<T, StoreError>;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the database URL must begin with postgres://, postgresql:// or sqlite:")]
    UnknownScheme,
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
    #[error("stored data is damaged: {0}")]
    Damaged(String),
}

impl StoreError {
    /// Whether the same operation may succeed later. If not, the fault is in the data or the settings.
    pub fn is_transient(&self) -> bool {
        use sqlx::migrate::MigrateError::{Execute, ExecuteMigration};
        match self {
            Self::Unreachable | Self::Silent(_) => true,
            Self::Database(error) | Self::Migration(Execute(error) | ExecuteMigration(error, _)) => {
                match error {
                    // SQLSTATE classes: 22 is bad data, 54 a limit exceeded. SQLite's codes are shorter.
                    sqlx::Error::Database(error) => {
                        !error.code().is_some_and(|code| code.len() == 5 && matches!(&code[..2], "22" | "54"))
                    }
                    sqlx::Error::Configuration(_)
                    | sqlx::Error::Encode(_)
                    | sqlx::Error::ColumnDecode { .. } => false,
                    _ => true,
                }
            }
            _ => false,
        }
    }

    pub(crate) fn damaged(cause: impl ToString) -> Self {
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
