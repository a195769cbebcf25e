//! The file of master keys. Each line is a name and a key, and the last one is current.

use std::fs::{DirBuilder, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::error::{Result, StoreError};
use crate::sealing::{Key, random};
use crate::sql::Sql;

/// A row of `data_keys`.
pub(crate) struct Wrapped {
    pub(crate) owner: String,
    pub(crate) master: String,
    pub(crate) wrapped: Vec<u8>,
}

impl From<(String, String, Vec<u8>)> for Wrapped {
    fn from((owner, master, wrapped): (String, String, Vec<u8>)) -> Self {
        Self { owner, master, wrapped }
    }
}

impl Wrapped {
    /// A key that its owner has already stays.
    pub(crate) fn insert(&self) -> Sql<'static> {
        Sql::new("INSERT INTO data_keys (owner, master, wrapped) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING")
            .bind(self.owner.clone())
            .bind(self.master.clone())
            .bind(self.wrapped.clone())
    }
}

/// The master keys, as they were when they were read.
pub(crate) struct Masters {
    file: PathBuf,
    /// None if the file is missing.
    keys: Option<Vec<(String, Key)>>,
    earlier: Vec<(String, Key)>,
}

impl Masters {
    pub(crate) fn read(file: &Path, earlier: Option<&Path>) -> Result<Self> {
        let earlier = earlier.map(read).transpose()?.flatten().unwrap_or_default();
        Ok(Self { file: file.to_owned(), keys: read(file)?, earlier })
    }

    pub(crate) fn file(&self) -> &Path {
        &self.file
    }

    pub(crate) fn current(&self) -> Result<&(String, Key)> {
        self.keys.iter().flatten().next_back().ok_or_else(|| {
            StoreError::Key(format!(
                "the file of master keys, {}, is missing or empty; put it back, or see `drover key new`",
                self.file.display()
            ))
        })
    }

    pub(crate) fn wrap_new(&self, owner: String) -> Result<Wrapped> {
        self.wrap(owner, random::<32>()?.into())
    }

    /// None if it is under the current key already, or under one that is not here.
    pub(crate) fn rewrap(&self, row: &Wrapped) -> Result<Option<Wrapped>> {
        let (name, current) = self.current()?;
        let is_current = row.master == *name && current.open(&row.wrapped).is_some();
        let bytes = self.open(row).ok().filter(|_| !is_current);
        bytes.map(|bytes| self.wrap(row.owner.clone(), bytes)).transpose()
    }

    pub(crate) fn unwrap(&self, row: &Wrapped) -> Result<Arc<Key>> {
        Key::new(&self.open(row)?)
            .map(Arc::new)
            .ok_or_else(|| StoreError::damaged("a key has the wrong size"))
    }

    fn wrap(&self, owner: String, bytes: Vec<u8>) -> Result<Wrapped> {
        let (name, master) = self.current()?;
        Ok(Wrapped { owner, master: name.clone(), wrapped: master.seal(bytes)? })
    }

    fn open(&self, Wrapped { master, wrapped, .. }: &Wrapped) -> Result<Vec<u8>> {
        let named = || self.keys.iter().flatten().chain(&self.earlier).filter(|(name, _)| name == master);
        named().find_map(|(_, key)| key.open(wrapped)).ok_or_else(|| {
            let problem = match (&self.keys, named().next()) {
                (None, _) => "is missing",
                (_, None) => "lacks that key",
                (_, Some(_)) => "has another key of that name",
            };
            StoreError::Key(format!(
                "stored data is encrypted under the master key {master}, and {} {problem}",
                self.file.display()
            ))
        })
    }
}

/// Adds a key, to a file that it makes if there is none, and gives its name.
pub fn add_master_key(file: &Path) -> Result<String> {
    let (name, key) =
        (format!("key-{:08x}", u32::from_le_bytes(random()?)), BASE64_STANDARD.encode(random::<32>()?));
    let add = || {
        let path = std::path::absolute(file)?;
        let folder = path.parent().unwrap_or(&path);
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut opened = OpenOptions::new().create(true).append(true).mode(0o600).open(file)?;
        opened.write_all(format!("\n{name} {key}\n").as_bytes())?;
        opened.sync_all()?;
        std::fs::File::open(folder)?.sync_all()
    };
    add().map(|()| name).map_err(|cause| StoreError::File { path: file.to_owned(), cause })
}

/// The keys of any file that [`add_master_key`] has made, in order.
pub fn read_key_file(file: &Path) -> Result<Vec<[u8; 32]>> {
    Ok(entries(file)?.into_iter().map(|(_, key)| key).collect())
}

/// None if there is no such file.
fn read(file: &Path) -> Result<Option<Vec<(String, Key)>>> {
    match entries(file) {
        Err(StoreError::File { cause, .. }) if cause.kind() == ErrorKind::NotFound => Ok(None),
        entries => {
            Ok(Some(entries?.into_iter().filter_map(|(name, key)| Some((name, Key::new(&key)?))).collect()))
        }
    }
}

fn entries(file: &Path) -> Result<Vec<(String, [u8; 32])>> {
    let text =
        std::fs::read_to_string(file).map_err(|cause| StoreError::File { path: file.to_owned(), cause })?;
    let lines = (1..)
        .zip(text.trim_start_matches('\u{feff}').lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let entry = |(number, line): (u32, &str)| {
        let entry = line.split_once(char::is_whitespace).and_then(|(name, key)| {
            Some((name.to_owned(), BASE64_STANDARD.decode(key.trim()).ok()?.try_into().ok()?))
        });
        entry.ok_or_else(|| {
            StoreError::Key(format!(
                "{}:{number}: expected a name, and then 32 bytes in Base64",
                file.display()
            ))
        })
    };
    lines.map(entry).collect()
}
