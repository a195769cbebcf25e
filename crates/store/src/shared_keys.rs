//! The keys that files and parked messages share.
//!
//! Each master key begins one of its own, so new data never depends on a master key that is lost or retired. None is
//! ever removed, since another process may be writing under it.

use std::sync::Arc;

use crate::Store;
use crate::error::{Result, StoreError};
use crate::sealing::Key;

/// The owner of the only one that format 2 had. The later ones' begin so, and sort after every deployment's id.
pub(crate) const SHARED: &str = "shared";

/// Those that this process has unwrapped.
#[derive(Clone, Default)]
pub(crate) struct SharedKeys {
    /// Each with its owner.
    pub(crate) open: Vec<(String, Arc<Key>)>,
    /// The last that was taken for new data.
    pub(crate) latest: Option<Arc<Key>>,
    /// Why another does not open, if there is such a one.
    pub(crate) lack: Option<String>,
}

impl Store {
    /// The key for new data. None if that is stored in clear.
    pub(crate) async fn shared_key(&self) -> Result<Option<Arc<Key>>> {
        if !self.encrypts() {
            return Ok(None);
        }
        let masters = self.masters_for_writing()?;
        // The master's name will not do, since an operator may give a new key that of a lost one.
        let owner = format!("{SHARED}-{}", masters.current()?.1.keyed_digest(SHARED.as_bytes()));
        let find = |keys: SharedKeys| keys.open.into_iter().find(|(known, _)| *known == owner);
        let mut found = find(self.known_shared_keys());
        if found.is_none() {
            self.pool.execute(masters.wrap_new(owner.clone())?.insert()).await?;
            found = find(self.read_shared_keys().await?);
        }
        let (_, key) = found.ok_or_else(|| {
            StoreError::Key(format!(
                "the key for files has been moved under a master key that {} lacks",
                masters.file().display()
            ))
        })?;
        Ok(Some(Arc::clone(self.unwrapped.shared.lock().latest.insert(key))))
    }

    pub(crate) fn known_shared_keys(&self) -> SharedKeys {
        self.unwrapped.shared.lock().clone()
    }

    pub(crate) async fn read_shared_keys(&self) -> Result<SharedKeys> {
        let rows = self.wrapped_keys(SHARED).await?;
        let mut keys = self.unwrapped.shared.lock();
        keys.lack = None;
        for row in rows {
            if keys.open.iter().all(|(owner, _)| *owner != row.owner) {
                match self.masters().and_then(|masters| masters.unwrap(&row)) {
                    Ok(key) => keys.open.push((row.owner, key)),
                    Err(lack) => keys.lack = Some(lack.to_string()),
                }
            }
        }
        Ok(keys.clone())
    }
}
