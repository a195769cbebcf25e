//! Each deployment has a key of its own, and files and parked messages share one. They are stored under a master key.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use drover_model::DeploymentId;
use parking_lot::Mutex;

use crate::error::{Result, StoreError};
use crate::sealing::{Key, is_sealed, open, random, sealed_in_text};
use crate::sql::Sql;
use crate::{Store, masters};

pub(crate) const SHARED: &str = "shared";
const MOST_KEYS_KEPT: usize = 4096;

/// Where the master keys are.
#[derive(Clone, Debug, Default)]
pub enum Keyring {
    #[default]
    None,
    /// The operator's file. Everything is encrypted.
    Given(PathBuf),
    /// A file that is made when the first secret comes. Only deployments with secrets are encrypted.
    OnDemand(PathBuf),
}

/// The keys that have been unwrapped, and the deployments that are known to have none.
#[derive(Clone, Default)]
pub(crate) struct Unwrapped(Arc<Mutex<HashMap<String, Option<Arc<Key>>>>>);

impl std::fmt::Debug for Unwrapped {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Unwrapped").finish_non_exhaustive()
    }
}

impl Store {
    #[must_use]
    pub fn with_keyring(self, keyring: Keyring) -> Self {
        Self { keyring, ..self }
    }

    /// Text of a deployment's own, such as an attempt's output, as it was before it was stored.
    pub async fn open_text(&self, deployment: DeploymentId, stored: String) -> Result<String> {
        let Some(sealed) = sealed_in_text(&stored) else { return Ok(stored) };
        let Some(key) = self.key_of(&deployment.to_string()).await? else { return Ok(stored) };
        String::from_utf8(open(Some(&key), sealed)?).map_err(StoreError::damaged)
    }

    /// A parked message's body, as it arrived.
    pub async fn open_parked(&self, stored: Vec<u8>) -> Result<Vec<u8>> {
        let key = if is_sealed(&stored) { self.key_of(SHARED).await? } else { None };
        Ok(key.and_then(|key| key.open(&stored)).unwrap_or(stored))
    }

    /// None if `owner` is stored in clear.
    pub(crate) async fn key_of(&self, owner: &str) -> Result<Option<Arc<Key>>> {
        if let Some(key) = self.unwrapped.0.lock().get(owner) {
            return Ok(key.clone());
        }
        let row = self
            .pool
            .first::<(String, Vec<u8>)>(
                Sql::new("SELECT master, wrapped FROM data_keys WHERE owner = $1").bind(owner),
            )
            .await?;
        let key = row
            .map(|(master, wrapped)| self.unwrap(&master, &wrapped))
            .transpose()?
            .and_then(|bytes| Key::new(&bytes))
            .map(Arc::new);
        let mut known = self.unwrapped.0.lock();
        if known.len() == MOST_KEYS_KEPT {
            known.clear();
        }
        known.extend((key.is_some() || owner != SHARED).then(|| (owner.to_owned(), key.clone())));
        Ok(key)
    }

    /// The key for something new, if that is to be encrypted.
    pub(crate) async fn new_key(&self, owner: &str, is_secret: bool) -> Result<Option<Arc<Key>>> {
        if !is_secret && !matches!(self.keyring, Keyring::Given(_)) {
            return Ok(None);
        }
        let (name, master) = self.current_master().await?;
        let insert = Sql::new(
            "INSERT INTO data_keys (owner, master, wrapped) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        );
        self.pool.execute(insert.bind(owner).bind(name).bind(master.seal(random::<32>()?.into())?)).await?;
        self.unwrapped.0.lock().remove(owner);
        self.key_of(owner).await
    }

    /// Wraps every key under the last master key, and gives how many were under another.
    pub async fn rewrap_keys(&self) -> Result<usize> {
        let (name, master) = self.current_master().await?;
        let rows: Vec<(String, String, Vec<u8>)> = self
            .pool
            .all(Sql::new("SELECT owner, master, wrapped FROM data_keys WHERE master <> $1").bind(&name))
            .await?;
        for (owner, old, wrapped) in &rows {
            let rewrap = Sql::new("UPDATE data_keys SET master = $2, wrapped = $3 WHERE owner = $1");
            self.pool
                .execute(rewrap.bind(owner).bind(&name).bind(master.seal(self.unwrap(old, wrapped)?)?))
                .await?;
        }
        Ok(rows.len())
    }

    /// Fails unless the file opens all that is stored. Gives how many keys that is.
    pub async fn check_keys(&self) -> Result<i64> {
        let samples = "SELECT master, wrapped, (SELECT count(*) FROM data_keys) FROM data_keys
            WHERE owner IN (SELECT min(owner) FROM data_keys GROUP BY master)";
        let samples: Vec<(String, Vec<u8>, i64)> = self.pool.all(Sql::new(samples)).await?;
        if let Keyring::Given(_) = self.keyring {
            self.current_master().await?;
        }
        samples.iter().try_fold(0, |_, (master, wrapped, count)| self.unwrap(master, wrapped).map(|_| *count))
    }

    pub fn key_file(&self) -> Result<&PathBuf> {
        match &self.keyring {
            Keyring::Given(file) | Keyring::OnDemand(file) => Ok(file),
            Keyring::None => Err(StoreError::Key(
                "secrets_key_file is not set; `drover key new FILE` makes one".to_owned(),
            )),
        }
    }

    /// The file is read each time, so that a new key needs no restart.
    fn unwrap(&self, master: &str, wrapped: &[u8]) -> Result<Vec<u8>> {
        let file = self.key_file()?;
        let problem = match masters::read(file)?
            .map(|keys| keys.into_iter().rfind(|(name, _)| name == master).map(|(_, key)| key.open(wrapped)))
        {
            Some(Some(Some(key))) => return Ok(key),
            Some(Some(None)) => "has another key of that name",
            Some(None) => "lacks that key",
            None => "is missing",
        };
        Err(StoreError::Key(format!(
            "stored data is encrypted under the master key {master}, and {} {problem}",
            file.display()
        )))
    }

    pub(crate) async fn current_master(&self) -> Result<(String, Key)> {
        let file = self.key_file()?;
        // A file that has gone missing must be put back, and not be made anew.
        if matches!(self.keyring, Keyring::OnDemand(_))
            && !file.exists()
            && self.pool.first::<(String,)>(Sql::new("SELECT owner FROM data_keys LIMIT 1")).await?.is_none()
        {
            masters::add_master_key(file)?;
        }
        let missing = || {
            StoreError::Key(format!(
                "the file of master keys, {}, is missing or empty; put it back, or see `drover key new`",
                file.display()
            ))
        };
        masters::read(file)?.and_then(|mut keys| keys.pop()).ok_or_else(missing)
    }
}
