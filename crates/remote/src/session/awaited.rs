//! Questions that wait for their answers.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::sync::oneshot;

pub(crate) struct Awaited<T> {
    asked: AtomicU64,
    waiting: Mutex<HashMap<u64, oneshot::Sender<T>>>,
}

/// Once it is dropped, its answer is ignored.
pub(crate) struct Question<'a, T> {
    pub(crate) id: u64,
    answer: oneshot::Receiver<T>,
    awaited: &'a Awaited<T>,
}

impl<T> Default for Awaited<T> {
    fn default() -> Self {
        Self { asked: AtomicU64::new(0), waiting: Mutex::default() }
    }
}

impl<T> Awaited<T> {
    pub(crate) fn ask(&self) -> Question<'_, T> {
        let (id, (sender, answer)) = (self.asked.fetch_add(1, Ordering::Relaxed), oneshot::channel());
        self.waiting.lock().insert(id, sender);
        Question { id, answer, awaited: self }
    }

    pub(crate) fn answer(&self, id: u64, answer: T) {
        let sender = self.waiting.lock().remove(&id);
        let _nobody_waits = sender.map(|sender| sender.send(answer));
    }
}

impl<T> Question<'_, T> {
    pub(crate) async fn answer(&mut self) -> T {
        (&mut self.answer).await.expect("its sender stays until it has answered")
    }
}

impl<T> Drop for Question<'_, T> {
    fn drop(&mut self) {
        self.awaited.waiting.lock().remove(&self.id);
    }
}
