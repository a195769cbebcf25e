//! The loop that drives one deployment: decide, commit, act.
//!
//! `drover run` and `drover serve` are this same runner in different [`Surroundings`].

mod driver;
mod flights;
mod lease;
mod logging;
mod patience;
mod replica;
mod scribe;
mod sender;
mod storage;
mod strays;
mod surroundings;

use std::sync::Arc;

use drover_model::IllegalEvent;
use drover_store::{Lease, StoreError};
pub use lease::{keep_lease, new_owner};
pub use patience::patiently;
pub use replica::Replica;
pub use storage::Storage;
pub use strays::put_down_strays;
pub use surroundings::{
    Clock, INPUTS_PER_TURN, Nowhere, Observer, SendError, Sink, Surroundings, SystemClock,
};
use tokio::sync::watch;
use tokio::task::JoinError;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::driver::Driver;
use crate::sender::Sender;

/// How a runner's work on a deployment came to an end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Finish {
    /// The deployment has ended, and its reports are sent.
    Settled,
    /// It was asked to leave. Running tasks were left running.
    HandedOver,
    /// Another owner has taken the deployment.
    Deposed,
}

/// The deployment is as the journal has it, and can be run again from there.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Illegal(#[from] IllegalEvent),
    #[error(transparent)]
    Damaged(#[from] drover_playbook::DamagedPlan),
    #[error(transparent)]
    Panic(#[from] JoinError),
}

/// How the owner's process reaches a runner.
#[derive(Clone, Debug)]
pub struct Signals {
    /// How many commands the deployment is known to have. This only makes them prompt: a commit finds any other.
    pub commands: watch::Receiver<u32>,
    /// Asks the runner to leave at the next moment that costs no repeated report.
    pub hand_over: CancellationToken,
}

/// Runs a deployment from wherever its journal stands. Dropping the future is as safe as a crash.
#[tracing::instrument(name = "deployment", skip_all, fields(deployment = %lease.deployment.short()))]
pub async fn run(
    surroundings: Arc<Surroundings>,
    lease: Lease,
    signals: Signals,
) -> Result<Finish, RunError> {
    let store = &*surroundings.store;
    let recipient = patiently(|| store.header(lease.deployment)).await?.recipient;
    let (has_ended, news) = watch::channel(false);
    let sender = recipient.map(|recipient| {
        let hand_over = signals.hand_over.clone();
        let sender = Sender { surroundings: Arc::clone(&surroundings), lease, recipient, news, hand_over };
        AbortOnDropHandle::new(tokio::spawn(sender.run().in_current_span()))
    });
    let driver =
        Driver::new(Arc::clone(&surroundings), lease, signals, sender.is_some().then_some(has_ended));
    let finish = match (driver.await?.run().await?, sender) {
        (Some(Finish::Deposed), _) => Finish::Deposed,
        (_, Some(sender)) => sender.await??,
        (cut_short, None) => cut_short.unwrap_or(Finish::Settled),
    };
    if finish == Finish::Settled {
        patiently(|| store.settle(lease)).await?;
    }
    Ok(finish)
}
