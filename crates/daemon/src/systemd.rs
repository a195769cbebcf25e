//! What systemd is told. Outside it there is no socket to notify, and none of this does anything.

use std::convert::Infallible;
use std::future::pending;
use std::time::Duration;

use sd_notify::{NotifyState, notify};

use crate::health::Health;

/// systemd ends a service that takes 90 s to start, and a daemon is of use while one of its links is down.
const START_DEADLINE: Duration = Duration::from_secs(10);

pub(crate) async fn keep_informed(health: &Health) -> Infallible {
    let start = async {
        _ = tokio::time::timeout(START_DEADLINE, health.ready()).await;
        _ = notify(&[NotifyState::Ready]);
        health.ready().await;
        tracing::info!("ready");
    };
    tokio::join!(show_status(health), feed_watchdog(), start).0
}

pub(crate) fn announce_stop() {
    _ = notify(&[NotifyState::Stopping]);
}

async fn show_status(health: &Health) -> Infallible {
    let mut changes = health.changes();
    loop {
        let faults = health.faults().join("; ").replace('\n', " ");
        _ = notify(&[NotifyState::Status(if faults.is_empty() { "ready" } else { &faults })]);
        _ = changes.changed().await;
    }
}

async fn feed_watchdog() -> Infallible {
    let Some(patience) = sd_notify::watchdog_enabled() else { return pending().await };
    loop {
        _ = notify(&[NotifyState::Watchdog]);
        tokio::time::sleep(patience / 2).await;
    }
}
