//! What is costly to build and cheap to bring up to date, kept for the deployments that people are looking at.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use drover_model::DeploymentId;
use tokio::sync::OwnedMutexGuard;

/// A replica of a large deployment takes hundreds of megabytes.
const MOST_KEPT: usize = 4;
const KEPT_FOR: Duration = Duration::from_secs(120);

pub(super) struct Kept<T>(Arc<Mutex<VecDeque<Entry<T>>>>);

struct Entry<T> {
    id: DeploymentId,
    used_at: Instant,
    value: Arc<tokio::sync::Mutex<T>>,
}

impl<T: Default + Send + 'static> Kept<T> {
    pub(super) fn new() -> Self {
        let entries = Arc::new(Mutex::new(VecDeque::<Entry<T>>::new()));
        let swept = Arc::downgrade(&entries);
        tokio::spawn(async move {
            while let Some(()) =
                swept.upgrade().map(|all| lock(&all).retain(|it| it.used_at.elapsed() < KEPT_FOR))
            {
                tokio::time::sleep(KEPT_FOR).await;
            }
        });
        Self(entries)
    }

    /// The deployment's value, for one caller at a time, so that many who ask at once build it once.
    pub(super) async fn of(&self, id: DeploymentId) -> OwnedMutexGuard<T> {
        let value = {
            let mut entries = lock(&self.0);
            let known =
                entries.iter().position(|entry| entry.id == id).and_then(|index| entries.remove(index));
            let value = known.map_or_else(Arc::default, |entry| entry.value);
            entries.push_front(Entry { id, used_at: Instant::now(), value: Arc::clone(&value) });
            entries.truncate(MOST_KEPT);
            value
        };
        value.lock_owned().await
    }
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_value_that_was_used_longest_ago_makes_room() {
        let kept = Kept::<bool>::new();
        let [used_again, forgotten] = [DeploymentId::random(), DeploymentId::random()];
        for id in [used_again, forgotten, used_again]
            .into_iter()
            .chain((1..MOST_KEPT).map(|_| DeploymentId::random()))
        {
            *kept.of(id).await = true;
        }
        assert!(*kept.of(used_again).await);
        assert!(!*kept.of(forgotten).await);
    }
}
