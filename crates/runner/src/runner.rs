//! One owner's work on one deployment: a driver for its tasks, and a sender for its reports.

use std::sync::Arc;

use drover_store::Lease;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::dependencies::{Dependencies, Signals};
use crate::driver::{Departure, Driver};
use crate::error::RunError;
use crate::outages::patiently;
use crate::sender::Sender;

/// How a runner's work on a deployment came to an end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Finish {
    /// The deployment has ended, and its reports are sent.
    Settled,
    /// It was asked to leave. Running tasks were left running.
    HandedOver,
    /// Another owner has taken the deployment.
    Deposed,
    /// It cannot be run, for this cause, and waits for an operator.
    SetAside(String),
}

/// Runs a deployment from wherever its journal stands. Dropping the future is as safe as a crash.
#[tracing::instrument(name = "deployment", skip_all, fields(deployment = %lease.deployment.short()))]
pub async fn run(
    dependencies: Arc<Dependencies>,
    lease: Lease,
    signals: Signals,
) -> Result<Finish, RunError> {
    let header = patiently(|| dependencies.store.header(lease.deployment)).await?;
    let (outbox, news) = watch::channel(header.abandoned);
    let sender = header.recipient.clone().map(|recipient| {
        let hand_over = signals.hand_over.clone();
        let sender = Sender { dependencies: Arc::clone(&dependencies), lease, recipient, news, hand_over };
        AbortOnDropHandle::new(tokio::spawn(sender.run().in_current_span()))
    });
    let driving = async {
        if header.abandoned {
            return Ok(Departure::Ended);
        }
        let outbox = header.recipient.is_some().then_some(outbox);
        Driver::new(Arc::clone(&dependencies), lease, &header, signals, outbox).await?.run().await
    };
    // A sender that fails must not leave tasks to go on unreported, nor wait for their end to say so.
    let sending = async { Ok(if let Some(sender) = sender { sender.await?? } else { true }) };
    let tidy_driving = async {
        let departure = driving.await?;
        // Nobody looks at a settled deployment again, so what it has on its nodes must go first.
        dependencies.executor.flush().await;
        Ok::<_, RunError>(departure)
    };
    match tokio::try_join!(tidy_driving, sending)? {
        (Departure::Ended, true) => patiently(|| dependencies.store.settle(lease)).await?,
        (Departure::Deposed, _) => return Ok(Finish::Deposed),
        _ => return Ok(Finish::HandedOver),
    }
    Ok(Finish::Settled)
}
