//! The file of master keys. Each line is a name and a key, and the last one is current.

use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::error::{Result, StoreError};
use crate::sealing::{Key, random};

/// Adds a key, to a file that it makes if there is none, and gives its name.
pub fn add_master_key(file: &Path) -> Result<String> {
    let (name, key) =
        (format!("key-{:08x}", u32::from_le_bytes(random()?)), BASE64_STANDARD.encode(random::<32>()?));
    let add = || {
        let mut opened = OpenOptions::new().create(true).append(true).mode(0o600).open(file)?;
        opened.write_all(format!("\n{name} {key}\n").as_bytes())?;
        opened.sync_all()?;
        std::fs::File::open(std::path::absolute(file)?.parent().unwrap_or(file))?.sync_all()
    };
    add().map(|()| name).map_err(|cause| StoreError::File { path: file.to_owned(), cause })
}

/// None if there is no such file.
pub(crate) fn read(file: &Path) -> Result<Option<Vec<(String, Key)>>> {
    let text = match std::fs::read_to_string(file) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        text => text.map_err(|cause| StoreError::File { path: file.to_owned(), cause })?,
    };
    let lines = (1..)
        .zip(text.trim_start_matches('\u{feff}').lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let entry = |(number, line): (u32, &str)| {
        let entry = line.split_once(char::is_whitespace).and_then(|(name, key)| {
            Some((name.to_owned(), Key::new(&BASE64_STANDARD.decode(key.trim()).ok()?)?))
        });
        entry.ok_or_else(|| {
            StoreError::Key(format!(
                "{}:{number}: expected a name, and then 32 bytes in Base64",
                file.display()
            ))
        })
    };
    lines.map(entry).collect::<Result<_>>().map(Some)
}
