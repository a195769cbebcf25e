//! Each deployment has a key of its own, which is stored under a master key.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use drover_model::{DeploymentId, text};
use parking_lot::Mutex;
use uuid::Uuid;

use crate::Store;
use crate::error::{Result, StoreError};
use crate::masters::{Masters, Wrapped, add_master_key};
use crate::sealing::{self, Key};
use crate::shared_keys::SharedKeys;
use crate::sql::Sql;

const MOST_KEYS_KEPT: usize = 4096;

/// Where the master keys are. With any, everything is encrypted.
#[derive(Clone, Debug, Default)]
pub enum Keyring {
    #[default]
    None,
    /// The operator's file.
    Given(PathBuf),
    /// A file that drover makes when it first needs a key.
    OnDemand(PathBuf),
}

#[derive(Default)]
pub(crate) struct Unwrapped {
    /// None for a deployment that had no key when it was looked for.
    own: Mutex<HashMap<DeploymentId, Option<Arc<Key>>>>,
    pub(crate) shared: Mutex<SharedKeys>,
}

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

    /// The keys in this file still open what is under them, and get nothing new.
    #[must_use]
    pub fn with_earlier_keys(self, file: Option<PathBuf>) -> Self {
        Self { earlier_keys: file, ..self }
    }

    /// Text of a deployment's own, such as an attempt's output, as it was before it was stored.
    pub async fn open_text(&self, deployment: DeploymentId, stored: String) -> Result<String> {
        let Some(sealed) = sealing::sealed_in_text(&stored) else { return Ok(stored) };
        let Some(key) = self.key_to_open(deployment, [&sealed]).await? else { return Ok(stored) };
        String::from_utf8(sealing::open(Some(&key), sealed)?).map_err(StoreError::damaged)
    }

    /// The key for what the deployment's owner stores. None if that is stored in clear.
    pub(crate) async fn key_of(&self, deployment: DeploymentId) -> Result<Option<Arc<Key>>> {
        let known = self.unwrapped.own.lock().get(&deployment).cloned();
        match known {
            Some(key) => Ok(key),
            None => self.read_key(deployment).await,
        }
    }

    /// None if none of the bodies is encrypted. A deployment that has ended may have got its key since it was last read.
    pub(crate) async fn key_to_open(
        &self,
        deployment: DeploymentId,
        bodies: impl IntoIterator<Item = &Vec<u8>>,
    ) -> Result<Option<Arc<Key>>> {
        if !bodies.into_iter().any(|body| sealing::is_sealed(body)) {
            return Ok(None);
        }
        match self.key_of(deployment).await? {
            None => self.read_key(deployment).await,
            key => Ok(key),
        }
    }

    pub(crate) async fn read_key(&self, deployment: DeploymentId) -> Result<Option<Arc<Key>>> {
        let find = Sql::new("SELECT owner, master, wrapped FROM data_keys WHERE owner = $1");
        let row: Option<(_, _, _)> = self.pool.first(find.bind(deployment.to_string())).await?;
        let key = row.map(|row| self.masters()?.unwrap(&row.into())).transpose()?;
        let mut known = self.unwrapped.own.lock();
        if known.len() == MOST_KEYS_KEPT {
            known.clear();
        }
        known.insert(deployment, key.clone());
        Ok(key)
    }

    /// A key for the deployment, with the row that has yet to be stored. None if it is to be stored in clear.
    pub(crate) fn new_key(
        &self,
        deployment: DeploymentId,
        is_secret: bool,
    ) -> Result<Option<(Arc<Key>, Wrapped)>> {
        if !is_secret && !self.encrypts() {
            return Ok(None);
        }
        let masters = self.masters_for_writing()?;
        let row = masters.wrap_new(deployment.to_string())?;
        Ok(Some((masters.unwrap(&row)?, row)))
    }

    /// Wraps every key that the file opens under its last master key, and gives how many were under another.
    pub async fn rewrap_keys(&self) -> Result<usize> {
        let (masters, mut moved) = (self.masters_for_writing()?, 0);
        for row in self.wrapped_keys("").await? {
            if let Some(Wrapped { owner, master, wrapped }) = masters.rewrap(&row)? {
                let rewrap = Sql::new("UPDATE data_keys SET master = $2, wrapped = $3 WHERE owner = $1");
                self.pool.execute(rewrap.bind(owner).bind(master).bind(wrapped)).await?;
                moved += 1;
            }
        }
        Ok(moved)
    }

    /// Fails unless the master keys open every stored deployment. Gives how many of those are encrypted.
    pub async fn check_keys(&self) -> Result<i64> {
        self.check_key_file()?;
        let ids = self.pool.all::<(Uuid,)>(Sql::new("SELECT id FROM deployments")).await?;
        let owners = HashSet::<_>::from_iter(ids.into_iter().map(|(id,)| DeploymentId(id).to_string()));
        let mut rows = self.wrapped_keys("").await?;
        rows.retain(|row| owners.contains(&row.owner));
        if rows.is_empty() {
            return Ok(0);
        }
        let (masters, mut closed) = (self.masters()?, BTreeMap::<_, Vec<_>>::new());
        for row in &rows {
            if let Err(lack) = masters.unwrap(row) {
                closed.entry(lack.to_string()).or_default().push(row.owner.as_str());
            }
        }
        let lacks = closed.into_iter().map(|(lack, owners)| {
            format!("{lack} (deployments: {})", text::some_of(owners, text::HOSTS_NAMED))
        });
        match Vec::from_iter(lacks).join("; ") {
            lacks if lacks.is_empty() => Ok(rows.len() as i64),
            lacks => Err(StoreError::Key(lacks)),
        }
    }

    /// Adds a master key to a file that has one, or that drover makes itself. New data goes under it.
    pub fn add_master_key(&self) -> Result<String> {
        self.masters_for_writing()?.current()?;
        add_master_key(self.key_file()?)
    }

    pub fn key_file(&self) -> Result<&PathBuf> {
        match &self.keyring {
            Keyring::Given(file) | Keyring::OnDemand(file) => Ok(file),
            Keyring::None => Err(StoreError::Key(
                "secrets_key_file is not set; `drover key new FILE` makes one".to_owned(),
            )),
        }
    }

    pub(crate) fn encrypts(&self) -> bool {
        !matches!(self.keyring, Keyring::None)
    }

    /// The file is read each time, so that a new key needs no restart.
    pub(crate) fn masters(&self) -> Result<Masters> {
        Masters::read(self.key_file()?, self.earlier_keys.as_deref())
    }

    /// drover's own file is made anew if it is lost, since that must cost only what was under it.
    pub(crate) fn masters_for_writing(&self) -> Result<Masters> {
        let masters = self.masters()?;
        match &self.keyring {
            Keyring::OnDemand(file) if masters.current().is_err() => {
                add_master_key(file).and_then(|_| self.masters())
            }
            _ => Ok(masters),
        }
    }

    pub(crate) async fn wrapped_keys(&self, first_owner: &str) -> Result<Vec<Wrapped>> {
        let all = Sql::new("SELECT owner, master, wrapped FROM data_keys WHERE owner >= $1 ORDER BY owner");
        Ok(self.pool.all::<(_, _, _)>(all.bind(first_owner)).await?.into_iter().map(Wrapped::from).collect())
    }
}
