//! Answers the controller's stop requests, each after the final reports of its targets.

use std::convert::Infallible;
use std::time::Duration;

use drover_model::Reporter;
use drover_nailgun::Reports;
use drover_runner::Sink;
use drover_store::{LastReport, StopRequest, StoreError};

use crate::handle::Handle;

const POLL: Duration = Duration::from_millis(500);
/// Nailgun sends a message for each request that a stop ends, one right after the other, and wants one answer.
const GATHERING: Duration = Duration::from_secs(2);

pub(crate) async fn answer_stops(handle: &Handle, sink: &dyn Sink) -> Infallible {
    loop {
        if let Err(error) = answer_those_due(handle, sink).await {
            tracing::debug!(%error, "stops wait for their answers");
        }
        _ = tokio::time::timeout(POLL, handle.wake_stop_answers.notified()).await;
    }
}

async fn answer_those_due(handle: &Handle, sink: &dyn Sink) -> Result<(), StoreError> {
    for StopRequest { recipient, target, .. } in
        handle.store.take_answerable_stops(&handle.owner, GATHERING).await?
    {
        let answer = Reports.compose(&recipient, 1, &[Reports.final_part(None)]);
        let name = LastReport::StopAnswer { target, task_uuid: recipient.task_uuid };
        if sink.send_last(&answer, name.clone()).await.is_err() {
            break;
        }
        handle.store.mark_last_sent(&name).await?;
    }
    Ok(())
}
