//! An engine's state as bytes, from which a replay can begin instead of at the journal's start.
//!
//! Only the build that wrote a snapshot reads it, and the journal holds all that it does. So it is no
//! [format](crate::stored): the working types are serialized as they are, and can still change freely.

use std::io;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Plan;

/// What all hosts share in memory may be written once for each of them.
const MAX_BYTES: usize = 256 << 20;

/// The messages of the library could quote a secret, so none is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SnapshotError {
    #[error("the state has more than {} MiB, or a value that is no data", MAX_BYTES >> 20)]
    Unwritable,
    #[error("it does not fit the deployment")]
    Unreadable,
}

/// Takes the parts of a snapshot, one after another.
#[derive(Default)]
pub struct SnapshotWriter(Vec<u8>);

/// Gives them back in the same order.
pub struct SnapshotReader<'a>(&'a [u8]);

impl SnapshotWriter {
    pub fn put(&mut self, part: &impl Serialize) -> Result<(), SnapshotError> {
        rmp_serde::encode::write(self, part).map_err(|_| SnapshotError::Unwritable)
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0
    }
}

impl io::Write for SnapshotWriter {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl<'a> SnapshotReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn take<T: DeserializeOwned>(&mut self) -> Result<T, SnapshotError> {
        rmp_serde::from_read(&mut self.0).map_err(|_| SnapshotError::Unreadable)
    }
}

/// A snapshot leaves the plan out, which is stored already. This stands in its place until the reader puts it back.
pub fn absent_plan() -> Arc<Plan> {
    Arc::new(Plan::empty())
}

/// JSON that is kept as text, which only `serde_json` can serialize by itself.
pub(crate) mod raw_json {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};
    use serde_json::value::RawValue;

    pub(crate) fn serialize<S: Serializer>(json: &RawValue, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(json.get())
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>, T: From<Box<RawValue>>>(
        deserializer: D,
    ) -> Result<T, D::Error> {
        RawValue::from_string(String::deserialize(deserializer)?).map(T::from).map_err(D::Error::custom)
    }
}
