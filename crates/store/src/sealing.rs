//! Encrypts what may hold secrets. Each deployment has a key of its own, and files and parked messages share one.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use base64::prelude::{BASE64_STANDARD, Engine};
use drover_model::DeploymentId;

use crate::error::{Result, StoreError};
use crate::sql::Sql;
use crate::{Store, masters};

/// No compressed body begins like this, since that would be its size.
const MARK: [u8; 4] = [0xff; 4];
const TEXT_MARK: &str = "sealed:";
pub(crate) const SHARED: &str = "shared";
const MOST_KEYS_KEPT: usize = 4096;

pub(crate) struct Key(LessSafeKey);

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

pub(crate) fn random<const N: usize>() -> Result<[u8; N]> {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes)
        .map(|()| bytes)
        .map_err(|_| StoreError::Key("this machine gives no random numbers".to_owned()))
}

impl Key {
    pub(crate) fn new(bytes: &[u8]) -> Option<Self> {
        UnboundKey::new(&AES_256_GCM, bytes).ok().map(LessSafeKey::new).map(Self)
    }

    fn seal(&self, mut body: Vec<u8>) -> Result<Vec<u8>> {
        let nonce = random::<NONCE_LEN>()?;
        self.0
            .seal_in_place_append_tag(Nonce::assume_unique_for_key(nonce), Aad::empty(), &mut body)
            .map_err(StoreError::damaged)?;
        Ok([&MARK[..], &nonce, &body].concat())
    }

    fn open(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, body) = sealed.strip_prefix(&MARK)?.split_first_chunk()?;
        let mut body = body.to_vec();
        let length =
            self.0.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::empty(), &mut body).ok()?.len();
        body.truncate(length);
        Some(body)
    }
}

pub(crate) fn is_sealed(body: &[u8]) -> bool {
    body.starts_with(&MARK)
}

/// Without a key it stays as it is.
pub(crate) fn seal(key: Option<&Key>, body: Vec<u8>) -> Result<Vec<u8>> {
    match key {
        Some(key) => key.seal(body),
        None => Ok(body),
    }
}

pub(crate) fn open(key: Option<&Key>, body: Vec<u8>) -> Result<Vec<u8>> {
    if is_sealed(&body) {
        key.and_then(|key| key.open(&body)).ok_or_else(|| StoreError::damaged("it cannot be decrypted"))
    } else {
        Ok(body)
    }
}

pub(crate) fn seal_text(key: Option<&Key>, text: &str) -> Result<String> {
    key.map_or_else(
        || Ok(text.to_owned()),
        |key| Ok(TEXT_MARK.to_owned() + &BASE64_STANDARD.encode(key.seal(text.into())?)),
    )
}

impl Store {
    #[must_use]
    pub fn with_keyring(self, keyring: Keyring) -> Self {
        Self { keyring, ..self }
    }

    /// Text of a deployment's own, such as an attempt's output, as it was before it was stored.
    pub async fn open_text(&self, deployment: DeploymentId, stored: String) -> Result<String> {
        let sealed = stored
            .strip_prefix(TEXT_MARK)
            .and_then(|sealed| BASE64_STANDARD.decode(sealed).ok())
            .filter(|sealed| is_sealed(sealed));
        let Some(sealed) = sealed else { return Ok(stored) };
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
        let known = || self.unwrapped.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(key) = known().get(owner) {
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
        let mut known = known();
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
        self.unwrapped.0.lock().unwrap_or_else(PoisonError::into_inner).remove(owner);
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
        let samples = "SELECT master, wrapped, (SELECT count(*) FROM data_keys) FROM data_keys WHERE owner IN (SELECT min(owner) FROM data_keys GROUP BY master)";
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

    async fn current_master(&self) -> Result<(String, Key)> {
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
