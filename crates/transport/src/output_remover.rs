//! Removes the output of committed attempts from their nodes, in batches, because each removal costs a process.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::link::{PATIENCE, Pool, Route};

const GATHERING: Duration = Duration::from_secs(2);
const FLUSH_LIMIT: Duration = Duration::from_secs(3);
/// Keeps one call short, for the connection serves nobody else meanwhile.
const IDS_PER_CALL: usize = 64;

pub struct OutputRemover {
    pool: Arc<Pool>,
    batches: Arc<Mutex<HashMap<Route, Vec<String>>>>,
    round: Mutex<Round>,
}

/// The batches that began since the last flush.
#[derive(Default)]
struct Round {
    hurry: CancellationToken,
    /// Each batch holds a receiver until it is done.
    unfinished: watch::Sender<()>,
}

impl OutputRemover {
    pub fn new(pool: Arc<Pool>) -> Self {
        Self { pool, batches: Arc::default(), round: Mutex::default() }
    }

    pub fn forget(&self, route: Route, id: String) {
        let mut batches = self.batches.lock();
        if let Some(batch) = batches.get_mut(&route) {
            return batch.push(id);
        }
        batches.insert(route.clone(), vec![id]);
        let (pool, batches) = (self.pool.clone(), self.batches.clone());
        let round = self.round.lock();
        let (hurry, unfinished) = (round.hurry.clone(), round.unfinished.subscribe());
        tokio::spawn(async move {
            let _hurried = timeout(GATHERING, hurry.cancelled()).await;
            remove(&pool, &batches, &route).await;
            drop(unfinished);
        });
    }

    /// Removes at once what has been gathered for the route.
    pub(crate) async fn hurry(&self, route: &Route) {
        remove(&self.pool, &self.batches, route).await;
    }

    pub async fn flush(&self) {
        let Round { hurry, unfinished } = std::mem::take(&mut *self.round.lock());
        hurry.cancel();
        let _left_to_finish_alone = timeout(FLUSH_LIMIT, unfinished.closed()).await;
    }
}

async fn remove(pool: &Arc<Pool>, batches: &Mutex<HashMap<Route, Vec<String>>>, route: &Route) {
    // What cannot be removed now is left to the node's daily sweep. It is not worth another failed login.
    let is_wanted =
        batches.lock().contains_key(route) && !pool.is_failing(route) && !pool.shutdown.is_cancelled();
    let link = if is_wanted { pool.lend(route).await.ok() } else { None };
    let ids = batches.lock().remove(route).unwrap_or_default();
    if let Some(link) = link {
        for ids in ids.chunks(IDS_PER_CALL) {
            let _left_to_the_sweep = link.ask(&format!("forget {}", ids.join(" ")), PATIENCE).await;
        }
    }
}
