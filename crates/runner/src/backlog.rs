//! Keeps attempts from fetching results faster than their deployment commits them.

use std::sync::Arc;

use tokio::sync::watch;

const MOST_BYTES: usize = 32 << 20;

/// The bytes of the results that the driver has not taken yet.
#[derive(Clone, Default)]
pub(crate) struct Backlog(Arc<watch::Sender<usize>>);

impl Backlog {
    pub(crate) fn add(&self, bytes: usize) {
        self.change(|total| total + bytes);
    }

    pub(crate) fn remove(&self, bytes: usize) {
        self.change(|total| total - bytes);
    }

    /// Attempts are woken only when the limit is crossed.
    fn change(&self, change: impl FnOnce(usize) -> usize) {
        self.0.send_if_modified(|total| {
            let was_full = *total > MOST_BYTES;
            *total = change(*total);
            was_full != (*total > MOST_BYTES)
        });
    }

    /// `work` stands still while the backlog is full. Its command runs on.
    pub(crate) async fn pace<T>(&self, work: impl Future<Output = T>) -> T {
        let (mut work, mut total) = (std::pin::pin!(work), self.0.subscribe());
        loop {
            let is_full = *total.borrow_and_update() > MOST_BYTES;
            tokio::select! {
                biased;
                _ = total.changed() => {}
                done = &mut work, if !is_full => return done,
            }
        }
    }
}
