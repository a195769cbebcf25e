//! Tells the runners which zones have a worker.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use drover_model::ServedZones;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

/// For this long after its start, a process takes no silent zone for an empty one.
const TIME_TO_ANSWER: Duration = Duration::from_secs(2);

pub(super) struct Served {
    pub(super) news: watch::Sender<ServedZones>,
    zones: Mutex<BTreeSet<Arc<str>>>,
    zone_count: usize,
    began: Instant,
}

impl Served {
    pub(super) fn new(zone_count: usize) -> Self {
        let at_first =
            if zone_count == 0 { ServedZones::Only(BTreeSet::new()) } else { ServedZones::Unknown };
        Self {
            news: watch::Sender::new(at_first),
            zones: Mutex::default(),
            zone_count,
            began: Instant::now(),
        }
    }

    pub(super) fn note(&self, zone: &Arc<str>, has_worker: bool) {
        let mut zones = self.zones.lock();
        _ = if has_worker { zones.insert(Arc::clone(zone)) } else { zones.remove(zone) };
        let is_known = zones.len() == self.zone_count || self.began.elapsed() >= TIME_TO_ANSWER;
        self.news.send_if_modified(|told| {
            let present = ServedZones::Only(zones.clone());
            (is_known || *told != ServedZones::Unknown) && std::mem::replace(told, present) != *told
        });
    }
}
