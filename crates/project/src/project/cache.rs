//! What all hosts ask for at once is worked out once.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use drover_jinja::{self as jinja, WouldBlock};
use parking_lot::Mutex;

type Slot<Found> = Arc<OnceLock<jinja::Result<Found>>>;

pub struct Cache<Key, Found>(Mutex<HashMap<Key, Slot<Found>>>);

impl<Key, Found> Default for Cache<Key, Found> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<Key: Clone + Eq + Hash, Found: Clone> Cache<Key, Found> {
    /// As [`find`](Self::find), but it blocks only if `require_io` lets it.
    pub fn find_if_allowed(
        &self,
        key: Key,
        require_io: impl FnOnce() -> Result<(), WouldBlock>,
        work: impl FnOnce() -> jinja::Result<Found>,
    ) -> jinja::Result<Found> {
        let known = self.0.lock().get(&key).and_then(|slot| slot.get()?.clone().ok());
        known.map_or_else(|| require_io().map_err(Into::into).and_then(|()| self.find(key, work)), Ok)
    }

    /// Those who ask meanwhile wait for the same answer. A failure is not kept for any who come later.
    pub fn find(&self, key: Key, work: impl FnOnce() -> jinja::Result<Found>) -> jinja::Result<Found> {
        let slot = Arc::clone(self.0.lock().entry(key.clone()).or_default());
        slot.get_or_init(work).clone().inspect_err(|_| self.forget(&key))
    }

    pub fn forget(&self, key: &Key) {
        self.0.lock().remove(key);
    }
}
