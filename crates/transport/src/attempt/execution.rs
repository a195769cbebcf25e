//! An attempt that is being carried out.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use drover_access::Account;
use drover_model::{Attempt, Blob, NodeIx, Original, Parcel};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::script::{OrOutcome, failure};
use crate::executor::{Approach, Blobs};
use crate::history::History;
use crate::link::Pool;
use crate::settings::Settings;

pub struct Execution<'a> {
    pub attempt: &'a Attempt,
    pub approach: Approach,
    pub history: Option<&'a History>,
    pub kill: &'a CancellationToken,
    pub pool: &'a Arc<Pool>,
    pub blobs: &'a dyn Blobs,
    /// A node that turned out to be ahead of the journal. The attempt's outcome then means nothing.
    pub ahead: OnceLock<NodeIx>,
}

impl Execution<'_> {
    pub fn settings(&self) -> &Settings {
        &self.pool.settings
    }

    pub async fn piece(&self, parcel: &Parcel, index: u64) -> OrOutcome<Bytes> {
        let target = &self.attempt.plan.node(self.attempt.on).target;
        // A worker does not have the owner's files, so it gets all of them as blobs.
        let piece = match parcel.original.as_ref().filter(|_| target.zone.is_none()) {
            None => self.blobs.piece(parcel.blob.digest, index).await,
            Some(original) => {
                let rights = self.pool.rights(target).await.map_err(|error| failure(error.cause))?;
                read_original(original.clone(), index, rights.account).await
            }
        };
        piece.map_err(|cause| failure(format!("cannot read its file: {cause}")))
    }

    pub fn parameters<T: DeserializeOwned>(&self) -> OrOutcome<T> {
        // The parser's message could quote a value.
        serde_json::from_str(self.attempt.action.parameters.get())
            .map_err(|_| failure("the task's stored parameters do not fit its type"))
    }
}

/// One piece of a file on this machine, with the rights of `account`.
pub async fn read_original(original: Original, index: u64, account: Account) -> Result<Bytes, String> {
    // Allocated on the many threads that block, pieces would each leave their memory there.
    let room = Vec::with_capacity(Blob::PIECE_BYTES);
    let read = move || {
        account
            .act(|| read_piece(&original, index, room))
            .map_err(|error| format!("{}: {error}", original.path.display()))
    };
    tokio::task::spawn_blocking(read).await.unwrap_or_else(|ended| Err(ended.to_string()))
}

fn read_piece(original: &Original, index: u64, mut piece: Vec<u8>) -> io::Result<Bytes> {
    let file = File::open(&original.path)?;
    (&file).seek(SeekFrom::Start(index * Blob::PIECE_BYTES as u64))?;
    (&file).take(Blob::PIECE_BYTES as u64).read_to_end(&mut piece)?;
    match Original::new(original.path.clone(), &file.metadata()?) == *original {
        true => Ok(piece.into()),
        false => Err(io::Error::other("it has changed since the task began")),
    }
}
