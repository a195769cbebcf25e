//! Lets one call at a time follow an attempt. Two would share a connection, and take each other's news.

use std::collections::HashSet;

use drover_model::AttemptId;
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub(super) struct Turns {
    taken: Mutex<HashSet<AttemptId>>,
    freed: Notify,
}

pub(super) struct Turn<'a>(&'a Turns, AttemptId);

impl Turns {
    /// After a takeover, this waits until the earlier owner has left or fallen silent.
    pub(super) async fn take(&self, attempt: AttemptId) -> Turn<'_> {
        loop {
            let freed = self.freed.notified();
            if self.taken.lock().insert(attempt) {
                return Turn(self, attempt);
            }
            freed.await;
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.taken.lock().remove(&self.1);
        self.0.freed.notify_waiters();
    }
}
