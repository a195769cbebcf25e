//! Keeps all runners of a process told of the guards as they are now.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use drover_guard::Guards;
use drover_store::StoreError;
use tokio::sync::{Mutex, watch};

use crate::dependencies::GuardSource;

/// How soon a change of the inventory, or of another daemon's guards, is noticed if nobody asks.
const POLL: Duration = Duration::from_secs(1);

pub struct GuardFeed {
    /// Locked, so that an older reading never replaces a newer one.
    source: Mutex<Arc<dyn GuardSource>>,
    news: watch::Sender<Arc<Guards>>,
}

impl GuardFeed {
    pub(crate) fn new(source: Arc<dyn GuardSource>, news: watch::Sender<Arc<Guards>>) -> Self {
        Self { source: Mutex::new(source), news }
    }

    /// For the moments at which people expect their last edit to count: an admission, and a command.
    pub(crate) async fn refresh(&self) -> Result<(), StoreError> {
        let source = self.source.lock().await;
        let guards = source.guards().await?;
        self.news
            .send_if_modified(|known| !Arc::ptr_eq(&std::mem::replace(known, Arc::clone(&guards)), &guards));
        Ok(())
    }

    pub(crate) async fn poll(self: Arc<Self>) -> Infallible {
        loop {
            tokio::time::sleep(POLL).await;
            // The next poll tries again, and a runner that needs the answer meets the error itself.
            _ = self.refresh().await;
        }
    }
}
