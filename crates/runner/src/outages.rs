//! Waiting out an outage.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use drover_store::StoreError;

/// It is short, because it adds to the length of every outage.
pub(crate) const LONGEST_PAUSE: Duration = Duration::from_millis(500);
pub(crate) const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(50))
    .with_max_delay(LONGEST_PAUSE)
    .without_max_times();

/// Repeats an operation of the store for as long as its failure may pass.
pub async fn patiently<T, F>(operation: impl FnMut() -> F) -> Result<T, StoreError>
where
    F: Future<Output = Result<T, StoreError>>,
{
    let mut first = true;
    let warn_once = |error: &StoreError, _| {
        if std::mem::take(&mut first) {
            tracing::warn!(%error, "waiting for the database");
        }
    };
    operation.retry(BACKOFF).when(StoreError::is_transient).notify(warn_once).await
}
