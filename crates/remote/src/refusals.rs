//! The senders whose letters are not opened.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;
use uuid::Uuid;

use crate::seal::{Header, Refusal};

/// Anybody who can publish in the zone can make up senders.
const MOST_SENDERS: usize = 64;
const REMEMBERED_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Refusals(Mutex<BTreeMap<Uuid, Refused>>);

#[derive(Clone)]
pub(crate) struct Refused {
    pub(crate) header: Header,
    pub(crate) why: Refusal,
    pub(crate) heard_at: Instant,
}

impl Refusals {
    /// Logs each sender once. `kind` says what it is.
    pub(crate) fn note(&self, zone: &str, kind: &str, header: Header, why: Refusal) {
        let mut refused = self.0.lock();
        refused.retain(|_, known| known.heard_at.elapsed() < REMEMBERED_FOR);
        if !refused.contains_key(&header.from) {
            if refused.len() >= MOST_SENDERS {
                return;
            }
            tracing::warn!(zone, name = header.name, "{kind} is refused: {why}");
        }
        refused.insert(header.from, Refused { header, why, heard_at: Instant::now() });
    }

    pub(crate) fn recent(&self) -> Vec<Refused> {
        self.0.lock().values().filter(|known| known.heard_at.elapsed() < REMEMBERED_FOR).cloned().collect()
    }
}
