//! This process as an owner of deployments.

use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use drover_store::{Owner, Store, StoreError};
use futures_util::{StreamExt, stream};

/// Two renewals in a row can fail before the lease is lost.
const RENEWALS_PER_LEASE: u32 = 4;

/// `command` says to an operator what kind of process this is.
pub fn new_owner(command: &str, lease: Duration) -> Owner {
    Owner::new(format!("drover {command} on {}", this_process()), lease)
}

/// By which an operator can find it.
pub fn this_process() -> String {
    format!("{}, process {}", rustix::system::uname().nodename().to_string_lossy(), std::process::id())
}

/// Renews a lease that has just been taken, for as long as it is polled.
pub(crate) async fn keep_lease(store: &Store, owner: &Owner) -> Infallible {
    let ticks = stream::repeat(owner.lease() / RENEWALS_PER_LEASE).then(tokio::time::sleep);
    let is_failing = AtomicBool::new(false);
    let renew = |()| async {
        let renewed = tokio::time::timeout(owner.lease(), store.renew(owner)).await;
        let renewed = renewed.unwrap_or(Err(StoreError::Silent(owner.lease())));
        if let (false, Err(error)) = (is_failing.swap(renewed.is_err(), Ordering::Relaxed), renewed) {
            tracing::warn!(%error, "the lease was not renewed");
        }
    };
    // Side by side, so that a renewal that hangs does not hold up the next.
    ticks.for_each_concurrent(2, renew).await;
    std::future::pending().await
}
