//! How many action plugins run at one time.
//!
//! A plugin keeps its fork while it waits for its node, and none can be taken back. So a share of the forks is kept
//! for deployments that have none, and one deployment's slow plugins never stall all others.

use std::num::NonZeroUsize;
use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// One fork in this many is kept back, and at least one.
const KEPT_BACK: usize = 4;

/// The forks of one process of drover.
#[derive(Clone, Debug)]
pub(crate) struct Forks {
    all: Arc<Semaphore>,
    /// Those that deployments may have beyond their first.
    further: Arc<Semaphore>,
}

/// One deployment's way to them.
#[derive(Debug)]
pub struct ForkShare {
    forks: Forks,
    first: Arc<Semaphore>,
}

/// The right to run one plugin.
pub struct ForkPermit {
    _permits: [OwnedSemaphorePermit; 2],
}

impl Forks {
    pub(crate) fn new(count: NonZeroUsize) -> Self {
        let count = count.get().min(Semaphore::MAX_PERMITS);
        let further = (count - 1).saturating_sub(count.div_ceil(KEPT_BACK));
        Self { all: Arc::new(Semaphore::new(count)), further: Arc::new(Semaphore::new(further)) }
    }

    pub(crate) fn share(&self) -> ForkShare {
        ForkShare { forks: self.clone(), first: Arc::new(Semaphore::new(1)) }
    }
}

impl ForkShare {
    pub async fn wait(&self) -> Option<ForkPermit> {
        let own = tokio::select! {
            biased;
            first = Arc::clone(&self.first).acquire_owned() => first,
            further = Arc::clone(&self.forks.further).acquire_owned() => further,
        };
        Some(ForkPermit { _permits: [own.ok()?, Arc::clone(&self.forks.all).acquire_owned().await.ok()?] })
    }

    pub fn take_if_free(&self) -> Option<ForkPermit> {
        let take = |permits: &Arc<Semaphore>| Arc::clone(permits).try_acquire_owned().ok();
        Some(ForkPermit {
            _permits: [take(&self.first).or_else(|| take(&self.forks.further))?, take(&self.forks.all)?],
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_deployment_that_takes_all_it_can_leaves_forks_for_others() {
        for (count, of_the_first, others) in [(1, 1, 0), (2, 1, 1), (32, 24, 8)] {
            let forks = Forks::new(NonZeroUsize::new(count).unwrap());
            let greedy = forks.share();
            let taken = Vec::from_iter(std::iter::from_fn(|| greedy.take_if_free()));
            let left = Vec::from_iter(std::iter::from_fn(|| forks.share().take_if_free()));
            assert_eq!((taken.len(), left.len()), (of_the_first, others));
        }
    }
}
