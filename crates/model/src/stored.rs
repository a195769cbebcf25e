//! Conversions between the working types and the types that a format stores.
//!
//! No working type is serialized into a plan or a journal, so each can change freely. The formats live where data is
//! written: in `drover-store`, `drover-playbook` and `drover-inventory`. The macros here convert types that have the
//! same shape, and stop compiling when a working type gains a field or a variant that a format does not account for.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::playbook::Status;
use crate::{
    CommandKind, DeploymentId, Digest, GroupIx, HoldKind, NodeIx, NodeState, Rehearsal, Secret, TaskIx,
    TaskStatus, Timestamp, Verdict,
};

/// A stored type that can be written.
pub trait FromWorking<W> {
    fn from_working(working: &W) -> Self;
}

/// A stored type that can be read.
pub trait IntoWorking<W> {
    fn into_working(self) -> W;
}

/// Implements [`IntoWorking`] for each `struct Stored as Working { fields }` and `enum Stored as Working { variants }`.
/// Behind a semicolon come the working fields that are not stored, each with the value that it is read with. Before
/// it, brackets hold what has another name today: `[stored => working]`.
#[macro_export]
macro_rules! read_as {
    (@struct $stored:ident $working:path {
        $($field:ident),* $([$($old:ident => $new:ident),*])? $(; $($absent:ident: $value:expr),*)?
    }) => {
        impl $crate::stored::IntoWorking<$working> for $stored {
            fn into_working(self) -> $working {
                type Working = $working;
                let Self { $($field,)* $($($old),*)? } = self;
                Working {
                    $($field: $crate::stored::IntoWorking::into_working($field),)*
                    $($($new: $crate::stored::IntoWorking::into_working($old),)*)?
                    $($($absent: $value),*)?
                }
            }
        }
    };
    (@enum $stored:ident $working:path {
        $($variant:ident $(($inner:ident))? $({ $($field:ident),* $(; $($absent:ident: $value:expr),*)? })?),*
        $([$($old:ident => $new:ident),*])?
    }) => {
        impl $crate::stored::IntoWorking<$working> for $stored {
            fn into_working(self) -> $working {
                type Working = $working;
                match self {
                    $(Self::$variant $(($inner))? $({ $($field),* })? => Working::$variant
                        $(($crate::stored::IntoWorking::into_working($inner)))?
                        $({ $($field: $crate::stored::IntoWorking::into_working($field),)* $($($absent: $value),*)? })?,)*
                    $($(Self::$old(inner) => Working::$new($crate::stored::IntoWorking::into_working(inner)),)*)?
                }
            }
        }
    };
    ($($kind:tt $stored:ident as $working:path { $($parts:tt)* })*) => {
        $($crate::read_as!(@$kind $stored $working { $($parts)* });)*
    };
}

/// As [`read_as!`], and implements [`FromWorking`] too.
#[macro_export]
macro_rules! read_and_write_as {
    (@struct $stored:ident $working:path {
        $($field:ident),* $([$($old:ident => $new:ident),*])? $(; $($absent:ident: $value:expr),*)?
    }) => {
        impl $crate::stored::FromWorking<$working> for $stored {
            fn from_working(working: &$working) -> Self {
                type Working = $working;
                let Working { $($field,)* $($($new,)*)? $($($absent: _),*)? } = working;
                Self {
                    $($field: $crate::stored::FromWorking::from_working($field),)*
                    $($($old: $crate::stored::FromWorking::from_working($new)),*)?
                }
            }
        }
    };
    (@enum $stored:ident $working:path {
        $($variant:ident $(($inner:ident))? $({ $($field:ident),* $(; $($absent:ident: $value:expr),*)? })?),*
    }) => {
        impl $crate::stored::FromWorking<$working> for $stored {
            fn from_working(working: &$working) -> Self {
                type Working = $working;
                match working {
                    $(Working::$variant $(($inner))? $({ $($field,)* $($($absent: _),*)? })? => Self::$variant
                        $(($crate::stored::FromWorking::from_working($inner)))?
                        $({ $($field: $crate::stored::FromWorking::from_working($field)),* })?,)*
                }
            }
        }
    };
    ($($kind:tt $stored:ident as $working:path { $($parts:tt)* })*) => {
        $($crate::read_as!(@$kind $stored $working { $($parts)* });)*
        $($crate::read_and_write_as!(@$kind $stored $working { $($parts)* });)*
    };
}

/// For types whose serialized form cannot change, because it is JSON's own or users rely on it.
#[macro_export]
macro_rules! stored_as_it_is {
    ($($plain:ty),* $(,)?) => {$(
        impl $crate::stored::FromWorking<$plain> for $plain {
            fn from_working(working: &Self) -> Self {
                Clone::clone(working)
            }
        }

        impl $crate::stored::IntoWorking<$plain> for $plain {
            fn into_working(self) -> Self {
                self
            }
        }
    )*};
}

stored_as_it_is!(bool, u16, u32, u64, usize, i32, i64, NonZeroU32, Duration, String, Arc<str>, PathBuf);
stored_as_it_is!(Value, Map<String, Value>, Arc<Map<String, Value>>, Box<RawValue>, Arc<RawValue>);
stored_as_it_is!(CommandKind, HoldKind, NodeState, Rehearsal, Status, TaskStatus, Verdict);

macro_rules! stored_as_its_content {
    ($($working:ident($content:ty)),*) => {$(
        impl FromWorking<$working> for $content {
            fn from_working(working: &$working) -> Self {
                Clone::clone(&working.0)
            }
        }

        impl IntoWorking<$working> for $content {
            fn into_working(self) -> $working {
                $working(self)
            }
        }
    )*};
}

stored_as_its_content!(NodeIx(u32), GroupIx(u32), TaskIx(u32), Timestamp(i64), Secret(String));
stored_as_its_content!(DeploymentId(uuid::Uuid), Digest([u8; 32]));

/// A pointer leaves no trace in what is stored.
macro_rules! stored_without_its_pointer {
    ($($pointer:ident),*) => {$(
        impl<S: FromWorking<W>, W> FromWorking<$pointer<W>> for S {
            fn from_working(working: &$pointer<W>) -> Self {
                S::from_working(&**working)
            }
        }

        impl<S: IntoWorking<W>, W> IntoWorking<$pointer<W>> for S {
            fn into_working(self) -> $pointer<W> {
                $pointer::new(IntoWorking::<W>::into_working(self))
            }
        }
    )*};
}

stored_without_its_pointer!(Arc, Box);

macro_rules! stored_as_a_list {
    ($($working:ty $(where W: $bound:path $(, $more:path)?)?);*) => {$(
        impl<S: FromWorking<W>, W $(: $bound $(+ $more)?)?> FromWorking<$working> for Vec<S> {
            fn from_working(working: &$working) -> Self {
                working.iter().map(S::from_working).collect()
            }
        }

        impl<S: IntoWorking<W>, W $(: $bound $(+ $more)?)?> IntoWorking<$working> for Vec<S> {
            fn into_working(self) -> $working {
                self.into_iter().map(S::into_working).collect()
            }
        }
    )*};
}

stored_as_a_list!(Vec<W>; rpds::VectorSync<W>; BTreeSet<W> where W: Ord; IndexSet<W> where W: Hash, Eq);

macro_rules! stored_as_a_map {
    ($($map:ident),*) => {$(
        impl<K: Clone + Hash + Ord, S: FromWorking<W>, W> FromWorking<$map<K, W>> for $map<K, S> {
            fn from_working(working: &$map<K, W>) -> Self {
                working.iter().map(|(key, value)| (key.clone(), S::from_working(value))).collect()
            }
        }

        impl<K: Hash + Ord, S: IntoWorking<W>, W> IntoWorking<$map<K, W>> for $map<K, S> {
            fn into_working(self) -> $map<K, W> {
                self.into_iter().map(|(key, value)| (key, value.into_working())).collect()
            }
        }
    )*};
}

stored_as_a_map!(BTreeMap, IndexMap);

impl<S: FromWorking<W>, W> FromWorking<Option<W>> for Option<S> {
    fn from_working(working: &Option<W>) -> Self {
        working.as_ref().map(S::from_working)
    }
}

impl<S: IntoWorking<W>, W> IntoWorking<Option<W>> for Option<S> {
    fn into_working(self) -> Option<W> {
        self.map(S::into_working)
    }
}

impl<S: FromWorking<W>, W, const N: usize> FromWorking<[W; N]> for [S; N] {
    fn from_working(working: &[W; N]) -> Self {
        working.each_ref().map(S::from_working)
    }
}

impl<S: IntoWorking<W>, W, const N: usize> IntoWorking<[W; N]> for [S; N] {
    fn into_working(self) -> [W; N] {
        self.map(S::into_working)
    }
}

impl<S: FromWorking<W>, T: FromWorking<X>, W, X> FromWorking<(W, X)> for (S, T) {
    fn from_working((first, second): &(W, X)) -> Self {
        (S::from_working(first), T::from_working(second))
    }
}

impl<S: IntoWorking<W>, T: IntoWorking<X>, W, X> IntoWorking<(W, X)> for (S, T) {
    fn into_working(self) -> (W, X) {
        (self.0.into_working(), self.1.into_working())
    }
}
