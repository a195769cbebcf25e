//! Files held in memory, which travel with a request.

use std::collections::BTreeMap;
use std::path::{Component, Path};

use base64::prelude::{BASE64_STANDARD, Engine};
use drover_model::{Blob, Digest};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{FileKind, Files};
use crate::SourceError;

/// Files by relative path. No path leads out of it.
///
/// In JSON it is an object from paths to contents: text as a string, or else an object. That has `text`, `base64`,
/// `folder`, or the `digest` and the `size` of a file that is stored already, and may have a `mode`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Bundle {
    files: BTreeMap<String, Packed>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packed {
    /// None for a folder.
    pub blob: Option<Blob>,
    pub mode: u32,
}

const USUAL_MODE: u32 = 0o644;

impl Bundle {
    pub fn insert(&mut self, path: impl AsRef<Path>, content: impl Into<Vec<u8>>) -> Result<(), SourceError> {
        self.pack(path.as_ref(), Packed { blob: Some(Blob::new(content.into())), mode: USUAL_MODE })
    }

    pub fn pack(&mut self, path: &Path, packed: Packed) -> Result<(), SourceError> {
        self.files.insert(key(path)?, packed);
        Ok(())
    }

    /// Each folder comes before what is in it.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (&str, &Packed)> {
        self.files.iter().map(|(path, packed)| (path.as_str(), packed))
    }

    pub fn blobs_mut(&mut self) -> impl Iterator<Item = &mut Blob> {
        self.files.values_mut().filter_map(|packed| packed.blob.as_mut())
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
        if let Some(packed) = self.files.get(&key) {
            return Some(if packed.blob.is_some() { FileKind::File } else { FileKind::Folder });
        }
        self.below(&key).next().map(|_| FileKind::Folder)
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, SourceError> {
        let content = self
            .files
            .get(&key(path)?)
            .and_then(|packed| Some(packed.blob.as_ref()?.content.as_ref()?.to_vec()));
        content.ok_or_else(|| SourceError::new("the bundle has no such file").in_file(path))
    }

    /// It stays as it is written, since a bundle does not know whose it will be.
    fn home(&self) -> Option<std::path::PathBuf> {
        Some("~".into())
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
        f.debug_set().entries(self.files.keys()).finish()
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a file's content: text, or {\"base64\": \"...\"}")]
enum Content<Text> {
    Plain(Text),
    Text {
        text: Text,
        mode: Option<u32>,
    },
    Binary {
        base64: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        mode: Option<u32>,
    },
    Stored {
        digest: Digest,
        size: u64,
        mode: Option<u32>,
    },
    Folder {
        folder: bool,
        mode: Option<u32>,
    },
}

impl Packed {
    fn written(&self) -> Content<&str> {
        let mode = Some(self.mode);
        let Some(blob) = &self.blob else { return Content::Folder { folder: true, mode } };
        let Some(bytes) = &blob.content else {
            return Content::Stored { digest: blob.digest, size: blob.size, mode };
        };
        match str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')) {
            Some(text) if self.mode == USUAL_MODE => Content::Plain(text),
            Some(text) => Content::Text { text, mode },
            None => Content::Binary {
                base64: BASE64_STANDARD.encode(bytes),
                mode: mode.filter(|&mode| mode != USUAL_MODE),
            },
        }
    }

    fn read(content: Content<String>) -> Option<Self> {
        let (blob, mode) = match content {
            Content::Plain(text) => (Some(Blob::new(text)), None),
            Content::Text { text, mode } => (Some(Blob::new(text)), mode),
            Content::Binary { base64, mode } => (Some(Blob::new(BASE64_STANDARD.decode(base64).ok()?)), mode),
            Content::Stored { digest, size, mode } => (Some(Blob { digest, size, content: None }), mode),
            Content::Folder { mode, .. } => (None, mode.or(Some(0o755))),
        };
        Some(Self { blob, mode: mode.unwrap_or(USUAL_MODE) & 0o777 })
    }
}

impl Serialize for Bundle {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.files.iter().map(|(path, packed)| (path, packed.written())))
    }
}

impl<'de> Deserialize<'de> for Bundle {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut bundle = Self::default();
        for (path, content) in BTreeMap::<String, Content<String>>::deserialize(deserializer)? {
            let packed = Packed::read(content)
                .ok_or_else(|| de::Error::custom(format!("{path}: the content is not base64")))?;
            bundle.pack(Path::new(&path), packed).map_err(de::Error::custom)?;
        }
        Ok(bundle)
    }
}

// Its JSON is that of a request's `files`.
drover_model::stored_as_it_is!(Bundle);
