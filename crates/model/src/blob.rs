//! Files, named by their content.

use std::fmt;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// The SHA-256 of a file's content.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "hex")] pub [u8; 32]);

/// A file that is stored once, however many plans and attempts name it.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub digest: Digest,
    pub size: u64,
    /// Only on its way into the store. From then on it is read a piece at a time.
    #[serde(skip)]
    pub content: Option<Bytes>,
}

impl Blob {
    /// The unit in which a blob is stored and sent, and so all that a transfer holds of it at one time.
    pub const PIECE_BYTES: usize = 1 << 20;

    pub fn new(content: impl Into<Bytes>) -> Self {
        let content = content.into();
        Self {
            digest: Digest(Sha256::digest(&content).into()),
            size: content.len() as u64,
            content: Some(content),
        }
    }

    pub fn piece_count(&self) -> u64 {
        self.size.div_ceil(Self::PIECE_BYTES as u64)
    }
}

/// A file that an attempt takes to its node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Parcel {
    #[serde(flatten)]
    pub blob: Blob,
    /// Ansible's checksum. It is known if the file is worth asking whether the node has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sha1: Option<String>,
    /// Set if the file is too large to be stored.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub original: Option<Original>,
}

impl From<Blob> for Parcel {
    fn from(blob: Blob) -> Self {
        Self { blob, sha1: None, original: None }
    }
}

/// One version of a file on drover's own machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Original {
    pub path: PathBuf,
    version: (u64, i64, i64),
}

impl Original {
    pub fn new(path: PathBuf, about: &Metadata) -> Self {
        Self { path, version: (about.len(), about.ctime(), about.ctime_nsec()) }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Leaves the content out, because it may hold secrets.
impl fmt::Debug for Blob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Blob({}, {} bytes)", self.digest, self.size)
    }
}
