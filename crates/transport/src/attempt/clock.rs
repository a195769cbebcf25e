//! A deployment's own time, by which its deadlines are set.

use std::time::SystemTime;

use drover_model::Timestamp;
use tokio::time::Instant;

tokio::task_local! {
    static CLOCK: SteadyClock;
}

/// It runs on evenly from the moment that it was set to, whatever is done to the wall clock.
#[derive(Clone, Copy, Debug)]
pub struct SteadyClock {
    origin: Timestamp,
    set_at: Instant,
}

impl SteadyClock {
    pub fn set_to(origin: Timestamp) -> Self {
        Self { origin, set_at: Instant::now() }
    }

    pub fn now(self) -> Timestamp {
        self.origin + self.set_at.elapsed()
    }

    /// The attempts in `work` go by this clock. Any other goes by the wall clock.
    pub fn govern<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        CLOCK.scope(self, work)
    }
}

pub fn now() -> Timestamp {
    CLOCK.try_with(|clock| clock.now()).unwrap_or_else(|_| SystemTime::now().into())
}

pub async fn reach(moment: Option<Timestamp>) {
    let Some(moment) = moment else { return std::future::pending().await };
    while now() < moment {
        tokio::time::sleep(moment.since(now())).await;
    }
}
