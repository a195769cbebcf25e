//! What is costly to build and cheap to bring up to date, kept for the deployments that people are looking at.

use std::sync::{Arc, Weak};
use std::time::Duration;

use drover_model::DeploymentId;
use moka::future::Cache;
use moka::policy::EvictionPolicy;
use tokio::sync::{Mutex, OwnedMutexGuard};

const KEPT_FOR: Duration = Duration::from_secs(120);

type Values<T> = Cache<DeploymentId, Arc<Mutex<T>>>;

pub(super) struct Kept<T>(Arc<Values<T>>);

impl<T: Default + Send + 'static> Kept<T> {
    pub(super) fn new(most: u64) -> Self {
        let values = Cache::builder().max_capacity(most).time_to_idle(KEPT_FOR);
        let values = Arc::new(values.eviction_policy(EvictionPolicy::lru()).build());
        tokio::spawn(sweep(Arc::downgrade(&values)));
        Self(values)
    }

    /// The deployment's value, for one caller at a time, so that many who ask at once build it once.
    pub(super) async fn of(&self, id: DeploymentId) -> OwnedMutexGuard<T> {
        let value = self.0.get_with(id, async { Arc::default() }).await;
        self.0.run_pending_tasks().await;
        value.lock_owned().await
    }
}

/// The cache frees nothing while nobody uses it.
async fn sweep<T: Send + 'static>(values: Weak<Values<T>>) {
    while let Some(values) = values.upgrade() {
        values.run_pending_tasks().await;
        drop(values);
        tokio::time::sleep(KEPT_FOR).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_value_that_was_used_longest_ago_makes_room() {
        let kept = Kept::<bool>::new(4);
        let [used_again, forgotten] = [DeploymentId::random(), DeploymentId::random()];
        for id in
            [used_again, forgotten, used_again].into_iter().chain((1..4).map(|_| DeploymentId::random()))
        {
            *kept.of(id).await = true;
        }
        assert!(*kept.of(used_again).await);
        assert!(!*kept.of(forgotten).await);
    }
}
