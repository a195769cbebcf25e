//! The wall clock, by which deadlines are set.

use std::time::{Duration, SystemTime};

use drover_model::Timestamp;

pub(crate) fn now() -> Timestamp {
    SystemTime::now().into()
}

/// Follows the wall clock, which may jump, or run on while this machine sleeps.
pub(crate) async fn reach(moment: Option<Timestamp>) {
    let Some(moment) = moment else { return std::future::pending().await };
    while now() < moment {
        tokio::time::sleep(moment.since(now()).min(Duration::from_secs(30))).await;
    }
}
