//! The schemas, as the steps that lead to them.

use sqlx::SqlStr;
use sqlx::migrate::{Migration, MigrationType, Migrator};

macro_rules! migrator {
    ($database:literal) => {
        of([
            ("initial", include_str!(concat!("../../../migrations/", $database, "/0001_initial.sql"))),
            ("format 2", include_str!(concat!("../../../migrations/", $database, "/0002_format_2.sql"))),
            ("outside", include_str!(concat!("../../../migrations/", $database, "/0003_outside.sql"))),
            ("secrets", include_str!(concat!("../../../migrations/", $database, "/0003_secrets.sql"))),
        ])
    };
}

pub(crate) fn postgres() -> Migrator {
    migrator!("postgres")
}

pub(crate) fn sqlite() -> Migrator {
    migrator!("sqlite")
}

fn of(steps: impl IntoIterator<Item = (&'static str, &'static str)>) -> Migrator {
    let migration = |(version, (name, sql)): (i64, (&'static str, _))| {
        Migration::new(version, name.into(), MigrationType::Simple, SqlStr::from_static(sql), false)
    };
    let mut migrator = Migrator::with_migrations((1..).zip(steps).map(migration).collect());
    // A later release's migrations only add, so this one can start again during a rolling upgrade.
    migrator.set_ignore_missing(true);
    migrator
}
