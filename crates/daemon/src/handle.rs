//! What the queue and the HTTP API can ask of the daemon.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use drover_model::{ActionKind, DeploymentId};
use drover_planner::Planner;
use drover_store::{Accepted, NewDeployment, Owner, StopRequest, Store, StoreError};
use prometheus_client::metrics::counter::Counter;
use tokio::sync::Notify;

use crate::health::Health;

pub(crate) struct Handle {
    pub(crate) store: Store,
    pub(crate) owner: Owner,
    pub(crate) planner: Arc<Planner>,
    pub(crate) notifier: drover_notify::Notifier,
    pub(crate) health: Health,
    pub(crate) tallies: Tallies,
    /// Whether the database's tables are up to date.
    pub(crate) is_migrated: AtomicBool,
    /// These save waiting for the next poll, which finds what other daemons have stored.
    pub(crate) wake_supervisor: Arc<Notify>,
    pub(crate) wake_stop_answers: Notify,
}

/// What this daemon has done, for its metrics.
#[derive(Default)]
pub(crate) struct Tallies {
    pub(crate) launches: Counter,
    pub(crate) skips: Counter,
    pub(crate) refused_sign_ins: Counter,
}

impl Handle {
    /// Stores a list of deployments, and starts them here.
    pub(crate) async fn accept(&self, list: &[NewDeployment]) -> Result<Vec<Accepted>, StoreError> {
        let accepted = self.store.accept(&self.owner, list).await?;
        self.wake_supervisor.notify_one();
        for (new, Accepted { id, is_new }) in list.iter().zip(&accepted) {
            let (deployment, task_uuid) = (DeploymentId::short(*id), &new.task_uuid);
            if *is_new
                && new.plan.plan().terms.job.is_some()
                && matches!(new.action, ActionKind::Launch | ActionKind::Submit)
            {
                self.tallies.launches.inc();
            }
            let (actor, overrides) =
                (new.plan.plan().terms.submitter.as_deref(), new.plan.plan().terms.overrides.join(", "));
            match &new.refusal {
                _ if !is_new => tracing::info!(deployment, task_uuid, "request was already stored"),
                Some(refusal) => tracing::warn!(deployment, task_uuid, refusal, "request refused"),
                None if !overrides.is_empty() => {
                    tracing::warn!(
                        deployment,
                        task_uuid,
                        actor,
                        overrides,
                        "request accepted, overriding guards"
                    )
                }
                None => tracing::info!(deployment, task_uuid, actor, "request accepted"),
            }
        }
        Ok(accepted)
    }

    pub(crate) async fn request_stop(&self, stop: &StopRequest) -> Result<(), StoreError> {
        self.store.request_stop(stop).await?;
        self.wake_supervisor.notify_one();
        self.wake_stop_answers.notify_one();
        tracing::info!(task_uuid = stop.target, "stop stored");
        Ok(())
    }
}
