//! Sends a deployment's reports in order, one at a time.

use std::sync::Arc;
use std::time::Duration;

use backon::BackoffBuilder;
use drover_model::{PartKind, Recipient};
use drover_store::{LastReport, Lease, StoreError};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::dependencies::Dependencies;
use crate::outages::{BACKOFF, patiently};

/// Nailgun needs about this long for a report however small, so sending more often only builds it a backlog.
const GAP_BETWEEN_REPORTS: Duration = Duration::from_millis(25);

pub(crate) struct Sender {
    pub(crate) dependencies: Arc<Dependencies>,
    pub(crate) lease: Lease,
    pub(crate) recipient: Recipient,
    /// Changes when the outbox has grown, and is true once the final report is in it.
    pub(crate) news: watch::Receiver<bool>,
    pub(crate) hand_over: CancellationToken,
}

impl Sender {
    /// True once all is sent, and false if it has left before.
    pub(crate) async fn run(mut self) -> Result<bool, StoreError> {
        let Dependencies { store, reporter, sink, .. } = &*self.dependencies;
        let mut pauses = None;
        let deployment = self.lease.deployment;
        while !self.hand_over.is_cancelled() {
            let has_ended = *self.news.borrow_and_update();
            // Asked anew for every try, because that is what checks the lease.
            let Some(report) = patiently(|| store.next_report(self.lease)).await? else {
                if has_ended {
                    return Ok(true);
                }
                if self.news.changed().await.is_err() {
                    break;
                }
                continue;
            };
            let body = reporter.compose(&self.recipient, report.seq, &report.parts);
            let sent = match report.parts[0].kind {
                PartKind::Final => {
                    sink.send_last(&body, LastReport::Final { deployment, seq: report.seq }).await
                }
                PartKind::Opening | PartKind::Entries => sink.send(&body).await,
            };
            if let Err(error) = sent {
                let pauses = pauses.get_or_insert_with(|| {
                    tracing::warn!(%error, "reports wait in the outbox");
                    BACKOFF.build()
                });
                tokio::time::sleep(pauses.next().unwrap_or_default()).await;
                continue;
            }
            pauses = None;
            patiently(|| store.mark_sent(deployment, report.seq)).await?;
            if !report.has_backlog && report.parts[0].kind == PartKind::Entries {
                _ = tokio::time::timeout(GAP_BETWEEN_REPORTS, self.news.wait_for(|&has_ended| has_ended))
                    .await;
            }
        }
        Ok(false)
    }
}
