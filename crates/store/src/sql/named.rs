//! Rows that are read by the names of their columns.

use sqlx::FromRow;

/// Defines a struct with a field for each of these columns.
#[macro_export]
macro_rules! row {
    ($(#[$about:meta])* $seen:vis struct $name:ident { $($(#[$remark:meta])* $open:vis $column:ident: $kind:ty,)* }) => {
        $(#[$about])* $seen struct $name { $($(#[$remark])* $open $column: $kind,)* }
        $crate::row!($name from sqlx::postgres::PgRow: $($column)*);
        $crate::row!($name from sqlx::sqlite::SqliteRow: $($column)*);
    };
    ($name:ident from $row:ty: $($column:ident)*) => {
        impl sqlx::FromRow<'_, $row> for $name {
            fn from_row(row: &$row) -> sqlx::Result<Self> {
                Ok(Self { $($column: sqlx::Row::try_get(row, stringify!($column))?,)* })
            }
        }
    };
}

/// Two such structs from one row.
pub struct Joined<A, B>(pub A, pub B);

impl<'r, R: sqlx::Row, A: FromRow<'r, R>, B: FromRow<'r, R>> FromRow<'r, R> for Joined<A, B> {
    fn from_row(row: &'r R) -> sqlx::Result<Self> {
        Ok(Self(A::from_row(row)?, B::from_row(row)?))
    }
}
