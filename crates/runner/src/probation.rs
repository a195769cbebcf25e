//! Finds the deployment that kills its owners, among all that were with them when they died.
//!
//! A death counts against all of the owner's deployments, and one that then makes progress is cleared. Those that are
//! one death short of the limit are tried one at a time, so that the last is counted against only one of them.

use std::time::Duration;

use drover_store::{Lease, MOST_DEATHS, Store};
use tokio::sync::{Mutex, MutexGuard, watch};

use crate::dependencies::StartupStage;
use crate::outages::patiently;

/// A deployment whose tasks are all still running is cleared once its owner has lived with it for this long.
const PROBATION: Duration = Duration::from_secs(15);

/// A process has one.
#[derive(Default)]
pub(crate) struct Trials(Mutex<()>);

pub(crate) struct Probation<'a> {
    store: &'a Store,
    lease: Lease,
    _turn: Option<MutexGuard<'a, ()>>,
}

impl Trials {
    /// Waits until the deployment may be taken up.
    pub(crate) async fn begin<'a>(&'a self, store: &'a Store, lease: Lease, deaths: u32) -> Probation<'a> {
        let mut turn = None;
        if deaths + 1 >= MOST_DEATHS {
            turn = Some(self.0.lock().await);
            set_deaths(store, lease, MOST_DEATHS).await;
        }
        Probation { store, lease, _turn: turn }
    }
}

impl Probation<'_> {
    pub(crate) async fn see_through(self, mut stage: watch::Receiver<StartupStage>) {
        _ = stage.wait_for(|&stage| stage >= StartupStage::Loaded).await.map(drop);
        let is_safe = async { stage.wait_for(|&stage| stage == StartupStage::Safe).await.map(drop) };
        _ = tokio::time::timeout(PROBATION, is_safe).await;
        set_deaths(self.store, self.lease, 0).await;
    }
}

async fn set_deaths(store: &Store, lease: Lease, deaths: u32) {
    if let Err(error) = patiently(|| store.set_deaths(lease, deaths)).await {
        tracing::warn!(deployment = lease.deployment.short(), %error, "its owners' deaths cannot be counted");
    }
}
