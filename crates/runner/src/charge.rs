//! One deployment in a supervisor's charge: it is run anew after each failure, until that is plainly of no use.

use std::sync::Arc;
use std::time::Duration;

use drover_store::{Hindrance, Lease, MOST_DEATHS, Owner, Store, StoreError};
use tokio_util::task::AbortOnDropHandle;

use crate::abandon::abandon_if_killed;
use crate::dependencies::{Dependencies, Signals};
use crate::error::RunError;
use crate::outages::patiently;
use crate::probation::Trials;
use crate::runner::{Finish, run};

/// A runner that fails this often with no commit between is set aside.
const MOST_FAILURES: u32 = 3;
const PAUSE_AFTER_A_FAILURE: Duration = Duration::from_secs(2);

pub(crate) struct Charge {
    pub(crate) store: Store,
    pub(crate) owner: Owner,
    pub(crate) dependencies: Arc<Dependencies>,
    pub(crate) lease: Lease,
    pub(crate) signals: Signals,
}

impl Charge {
    /// `deaths` are those of its last owners.
    pub(crate) async fn take_up(&self, trials: &Trials, deaths: u32) -> Finish {
        if deaths == 0 {
            return self.persevere().await;
        }
        if deaths >= MOST_DEATHS {
            let cause = format!(
                "{deaths} daemons in a row have died while they ran it, as they would if it exhausted their memory"
            );
            if let Some(finish) = self.set_aside(cause, Hindrance::Fault).await {
                return finish;
            }
        }
        let probation = trials.begin(&self.store, self.lease, deaths).await;
        let mut running = std::pin::pin!(self.persevere());
        // The runner is a task of its own, and so goes on while the probation's end is stored.
        tokio::select! {
            finish = &mut running => finish,
            () = probation.see_through(self.signals.stage.subscribe()) => running.await,
        }
    }

    async fn persevere(&self) -> Finish {
        let (mut failures, mut failed_at, id) = (0, None, self.lease.deployment);
        loop {
            // In a task of its own, so that a panic counts as a failure.
            let runner = tokio::spawn(run(Arc::clone(&self.dependencies), self.lease, self.signals.clone()));
            let error = match AbortOnDropHandle::new(runner)
                .await
                .unwrap_or_else(|panic| Err(RunError::Panic(panic)))
            {
                Ok(finish) => return finish,
                Err(error) => error,
            };
            let position = patiently(|| self.store.header(id)).await.ok().map(|header| header.position);
            failures = if std::mem::replace(&mut failed_at, position) == position { failures + 1 } else { 1 };
            let (cause, hindrance) = (error.to_string(), error.hindrance(&self.owner));
            tracing::error!(deployment = id.short(), cause, "the runner failed");
            if (matches!(hindrance, Hindrance::JournalIsBehind) || failures >= MOST_FAILURES)
                && let Some(finish) = self.set_aside(cause, hindrance).await
            {
                return finish;
            }
            tokio::time::sleep(PAUSE_AFTER_A_FAILURE).await;
        }
    }

    /// None if the database refuses.
    async fn set_aside(&self, cause: String, hindrance: Hindrance<'_>) -> Option<Finish> {
        let deployment = self.lease.deployment.short();
        match patiently(|| self.store.set_aside(self.lease, &cause, hindrance)).await {
            Ok(true) => {
                if let Err(error) = patiently(|| self.abandon_if_killed()).await {
                    tracing::error!(deployment, %error, "a kill cannot end the deployment");
                }
                Some(Finish::SetAside(cause))
            }
            Ok(false) => Some(Finish::Deposed),
            Err(error) => {
                tracing::error!(deployment, %error, "the deployment cannot be set aside");
                None
            }
        }
    }

    /// No runner is left to obey a kill, so it ends the deployment without its results.
    async fn abandon_if_killed(&self) -> Result<(), StoreError> {
        let (id, reporter) = (self.lease.deployment, &*self.dependencies.reporter);
        abandon_if_killed(&self.store, reporter, id, |header| header.set_aside.is_some()).await
    }
}
