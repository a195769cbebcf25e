//! An attempt that is being carried out.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use drover_model::{Attempt, Blob, NodeIx};
use serde::de::DeserializeOwned;
use tokio_util::sync::CancellationToken;

use super::script::{Step, failure};
use crate::executor::{Approach, Blobs};
use crate::history::History;
use crate::link::Pool;
use crate::settings::Settings;

pub(crate) struct Execution<'a> {
    pub(crate) attempt: &'a Attempt,
    pub(crate) approach: Approach,
    pub(crate) history: Option<&'a History>,
    pub(crate) kill: &'a CancellationToken,
    pub(crate) pool: &'a Arc<Pool>,
    pub(crate) blobs: &'a dyn Blobs,
    /// A node that turned out to be ahead of the journal. The attempt's outcome then means nothing.
    pub(crate) ahead: OnceLock<NodeIx>,
}

impl Execution<'_> {
    pub(crate) fn settings(&self) -> &Settings {
        &self.pool.settings
    }

    pub(crate) async fn piece(&self, blob: &Blob, index: u64) -> Step<Bytes> {
        self.blobs
            .piece(blob.digest, index)
            .await
            .map_err(|cause| failure(format!("cannot read its file: {cause}")))
    }

    pub(crate) fn parameters<T: DeserializeOwned>(&self) -> Step<T> {
        // The parser's message could quote a value.
        serde_json::from_str(self.attempt.action.parameters.get())
            .map_err(|_| failure("the task's stored parameters do not fit its type"))
    }
}
