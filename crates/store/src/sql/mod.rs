//! One way to talk to both databases, so that each operation is written once.
//!
//! Statements are in the SQL that both share. `(SELECT now FROM clock)` is the database's time in microseconds.

mod connection;
mod named;
mod rows;

use std::borrow::Cow;

pub(crate) use connection::{Backends, Connection};
pub use connection::{Pool, Row};
use drover_model::{DeploymentId, Timestamp};
pub use named::Joined;
pub(crate) use rows::{GuardedWrite, Rows, RowsOf};
use uuid::Uuid;

/// A statement and its arguments, `$1` onwards.
pub struct Sql<'a> {
    text: Cow<'static, str>,
    arguments: Vec<Argument<'a>>,
    keeps_plan: bool,
}

/// A null keeps its type, because PostgreSQL fixes a prepared statement's types at its first use.
#[derive(Clone, PartialEq, Eq)]
pub enum Argument<'a> {
    Integer(Option<i64>),
    Text(Option<Cow<'a, str>>),
    Bytes(Cow<'a, [u8]>),
    Flag(bool),
    Id(Option<Uuid>),
}

impl<'a> Sql<'a> {
    /// Users' text goes in through [`bind`](Self::bind), never into `text`.
    pub fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self { text: text.into(), arguments: Vec::new(), keeps_plan: true }
    }

    pub fn bind(mut self, argument: impl Into<Argument<'a>>) -> Self {
        self.arguments.push(argument.into());
        self
    }

    /// For joins on tables that go from empty to large in an instant, where a kept plan can be quadratic.
    pub fn planned_afresh(self) -> Self {
        Self { keeps_plan: false, ..self }
    }
}

/// PostgreSQL refuses NUL in text.
fn storable(text: Cow<'_, str>) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text }
}

macro_rules! arguments {
    ($($type:ty => $variant:ident($convert:expr),)*) => {$(
        impl<'a> From<$type> for Argument<'a> {
            fn from(value: $type) -> Self {
                Some(value).into()
            }
        }

        impl<'a> From<Option<$type>> for Argument<'a> {
            fn from(value: Option<$type>) -> Self {
                Self::$variant(value.map($convert))
            }
        }
    )*};
}

arguments! {
    i64 => Integer(i64::from),
    i32 => Integer(i64::from),
    u32 => Integer(i64::from),
    u8 => Integer(i64::from),
    u64 => Integer(u64::cast_signed),
    usize => Integer(|count| count as i64),
    Timestamp => Integer(|at| at.0),
    &'a str => Text(|text| storable(text.into())),
    &'a String => Text(|text| storable(text.into())),
    String => Text(|text| storable(text.into())),
    Cow<'a, str> => Text(storable),
    Uuid => Id(Uuid::from),
    DeploymentId => Id(|id| id.0),
}

impl From<bool> for Argument<'_> {
    fn from(flag: bool) -> Self {
        Self::Flag(flag)
    }
}

impl<'a> From<&'a [u8]> for Argument<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl From<Vec<u8>> for Argument<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes.into())
    }
}
