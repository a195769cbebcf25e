//! Answers the controller's stop requests, each after its target's final report.

use std::convert::Infallible;
use std::time::Duration;

use drover_model::Reporter;
use drover_nailgun::Reports;
use drover_runner::{Sink, patiently};
use drover_store::StoreError;

use crate::handle::Handle;

const POLL: Duration = Duration::from_millis(500);

pub(crate) async fn answer_stops(handle: &Handle, sink: &dyn Sink) -> Infallible {
    loop {
        if let Err(error) = answer_those_due(handle, sink).await {
            tracing::debug!(%error, "stops wait for their answers");
        }
        _ = tokio::time::timeout(POLL, handle.wake_stop_answers.notified()).await;
    }
}

async fn answer_those_due(handle: &Handle, sink: &dyn Sink) -> Result<(), StoreError> {
    for stop in handle.store.take_answerable_stops(&handle.owner).await? {
        if sink.send(&Reports.compose(&stop.recipient, 1, &[Reports.final_part(None)])).await.is_err() {
            break;
        }
        patiently(|| handle.store.mark_answered(&stop)).await?;
    }
    Ok(())
}
