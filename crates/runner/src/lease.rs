//! This process as an owner of deployments.

use std::convert::Infallible;
use std::time::Duration;

use drover_store::{Owner, Store};

/// Three renewals in a row can fail before the lease is lost.
const RENEWALS_PER_LEASE: u32 = 4;

/// `command` says to an operator what kind of process this is.
pub fn new_owner(command: &str, lease: Duration) -> Owner {
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    Owner::new(format!("drover {command} on {machine}, process {}", std::process::id()), lease)
}

/// Renews a lease that has just been taken, for as long as it is polled.
pub async fn keep_lease(store: &Store, owner: &Owner) -> Infallible {
    loop {
        tokio::time::sleep(owner.lease() / RENEWALS_PER_LEASE).await;
        // A renewal that hangs must not hold up the next.
        if !matches!(tokio::time::timeout(owner.lease(), store.renew(owner)).await, Ok(Ok(()))) {
            tracing::debug!("the lease was not renewed");
        }
    }
}
