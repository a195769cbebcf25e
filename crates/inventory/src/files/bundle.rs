//! Files held in memory, which travel with a request.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{FileKind, Files};
use crate::SourceError;

/// Files by relative path. No path leads out of it.
///
/// In JSON it is an object from paths to contents: text as a string, anything else as `{"base64": "..."}`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Bundle {
    files: BTreeMap<String, Vec<u8>>,
}

impl Bundle {
    pub fn insert(&mut self, path: impl AsRef<Path>, content: impl Into<Vec<u8>>) -> Result<(), SourceError> {
        self.files.insert(key(path.as_ref())?, content.into());
        Ok(())
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    /// The paths below a folder, relative to it.
    fn below(&self, folder: &str) -> impl Iterator<Item = &str> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        self.files.range(prefix.clone()..).map_while(move |(path, _)| path.strip_prefix(&prefix))
    }
}

/// The one spelling of a path: no `.` or `..`, and single slashes.
fn key(path: &Path) -> Result<String, SourceError> {
    let outside = || SourceError::new("this path leads out of the bundle").in_file(path);
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.push(name.to_string_lossy()),
            Component::CurDir => {}
            Component::ParentDir => _ = names.pop().ok_or_else(outside)?,
            Component::RootDir | Component::Prefix(_) => return Err(outside()),
        }
    }
    Ok(names.join("/"))
}

impl Files for Bundle {
    fn kind(&self, path: &Path) -> Option<FileKind> {
        let key = key(path).ok()?;
        if self.files.contains_key(&key) {
            return Some(FileKind::File);
        }
        self.below(&key).next().map(|_| FileKind::Folder)
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, SourceError> {
        let content = self.files.get(&key(path)?).cloned();
        content.ok_or_else(|| SourceError::new("the bundle has no such file").in_file(path))
    }

    fn list(&self, folder: &Path) -> Result<Vec<String>, SourceError> {
        let folder = key(folder)?;
        let mut names: Vec<_> = self.below(&folder).filter_map(|path| path.split('/').next()).collect();
        names.sort_unstable();
        names.dedup();
        Ok(names.into_iter().map(str::to_owned).collect())
    }
}

/// Leaves the contents out, so that no log can show them.
impl std::fmt::Debug for Bundle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_set().entries(self.paths()).finish()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a file's content: text, or {\"base64\": \"...\"}")]
enum Content<Text> {
    Text(Text),
    Binary { base64: String },
}

impl Serialize for Bundle {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.files.iter().map(|(path, bytes)| match str::from_utf8(bytes) {
            Ok(text) if !text.contains('\0') => (path, Content::Text(text)),
            _ => (path, Content::Binary { base64: BASE64_STANDARD.encode(bytes) }),
        }))
    }
}

impl<'de> Deserialize<'de> for Bundle {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut bundle = Self::default();
        for (path, content) in BTreeMap::<String, Content<String>>::deserialize(deserializer)? {
            let bytes = match content {
                Content::Text(text) => text.into_bytes(),
                Content::Binary { base64 } => BASE64_STANDARD
                    .decode(base64)
                    .map_err(|_| de::Error::custom(format!("{path}: the content is not base64")))?,
            };
            bundle.insert(path, bytes).map_err(de::Error::custom)?;
        }
        Ok(bundle)
    }
}
