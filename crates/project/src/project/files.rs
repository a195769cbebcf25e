//! Reads a project's files, and opens those that Vault has encrypted.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use drover_inventory::tagged::{VAULT, is_template};
use drover_inventory::yaml::{self, Kind, Lenient, Node};
use drover_inventory::{FileKind, Files, HashBehaviour, SourceError, SourceErrorKind};
use drover_model::{Secret, text};

use super::{Project, tidy};
use crate::releases::Change;
use crate::vault::{self, Unopened};

/// Of a longer file from Vault nothing is masked. Its diffs are never shown.
const MAX_MASKED_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct ReadLog {
    /// The files that were read, and the folders of roles.
    pub paths: BTreeSet<PathBuf>,
    /// For snippets. It has none that was encrypted.
    pub texts: HashMap<PathBuf, String>,
    pub repeated_keys: Vec<SourceError>,
}

impl Project {
    pub fn first_file(&self, candidates: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
        candidates
            .into_iter()
            .map(|path| self.relative(&path))
            .find(|path| self.kind(path) == Some(FileKind::File))
    }

    /// The content, and whether it was encrypted.
    fn opened(&self, path: &Path) -> Result<(Vec<u8>, bool), SourceError> {
        let content = self.raw.read(path)?;
        self.read_log.lock().paths.insert(tidy(path));
        if !vault::is_sealed(&content) {
            return Ok((content, false));
        }
        let unopened = |problem: Unopened| {
            let kind = match problem {
                Unopened::NoPassword => SourceErrorKind::NoPassword,
                Unopened::Damaged => SourceErrorKind::Mistake,
            };
            SourceError::new(problem.to_string()).of_kind(kind).in_file(path)
        };
        match vault::open(&content, &self.vault) {
            Err(Unopened::NoPassword) if self.leaves_vault_to_a_daemon => Ok((Vec::new(), true)),
            opened => Ok((opened.map_err(unopened)?, true)),
        }
    }

    /// Takes note of what came out of Vault: the values, if it is a file of variables, and otherwise all of it.
    pub fn note_opened(&self, content: &str) {
        match yaml::parse_leniently(content).map(|read| read.root) {
            Ok(root) if root.as_map().is_some() => self.note_values(&root),
            _ => self.note_secrets((content.len() <= MAX_MASKED_BYTES).then(|| Secret(content.to_owned()))),
        }
    }

    fn note_values(&self, root: &Node) {
        let (mut unread, mut values) = (vec![root], Vec::new());
        while let Some(node) = unread.pop() {
            match &node.kind {
                Kind::Map(entries) => unread.extend(entries.iter().map(|entry| &entry.value)),
                Kind::List(items) => unread.extend(items.iter()),
                Kind::Text(text) if is_template(text) => {}
                Kind::Text(text) | Kind::Tagged(_, text) | Kind::Opened(text, _) => {
                    values.push(Secret(text.to_string()))
                }
                Kind::Number(number) => values.push(Secret(number.to_string())),
                Kind::Null | Kind::Bool(_) => {}
            }
        }
        self.note_secrets(values);
    }

    /// A document, with the mistakes that could be read past.
    pub fn document(&self, path: &Path) -> Result<(Node, Vec<SourceError>), SourceError> {
        let placed = |error: SourceError| error.in_file(path);
        let (content, was_sealed) = self.opened(path)?;
        let text = drover_inventory::decode(&content).map_err(placed)?;
        if !was_sealed {
            self.read_log.lock().texts.insert(path.to_owned(), text.to_string());
        }
        let Lenient { root, mistakes, repeats } = yaml::parse_leniently(&text).map_err(placed)?;
        self.read_log.lock().repeated_keys.extend(repeats.into_iter().map(placed));
        if was_sealed && root.as_map().is_some() {
            self.note_values(&root);
        }
        let root =
            if text.contains("!vault") { root.with_texts(&mut |text| self.unsealed(text)) } else { root };
        Ok((root, mistakes.into_iter().map(placed).collect()))
    }

    /// One that no password opens is an error only where it is used.
    fn unsealed(&self, kind: &Kind) -> Kind {
        let Kind::Tagged(VAULT, sealed) = kind else { return kind.clone() };
        let Ok(opened) = vault::open(sealed.as_bytes(), &self.vault).map(|bytes| text::from_bytes(&bytes))
        else {
            return kind.clone();
        };
        self.note_secrets([Secret(opened.clone())]);
        // Only ansible-core's filters and tests can tell that it is from Vault.
        let release = self.helper.as_ref().and_then(|helper| helper.known()?.release());
        match release >= Some(Change::TaggedValues.release()) {
            true => Kind::Opened(opened.into(), sealed.clone()),
            false => Kind::harmless(&opened),
        }
    }
}

impl Files for Project {
    fn kind(&self, path: &Path) -> Option<FileKind> {
        self.raw.kind(path)
    }

    fn read(&self, path: &Path) -> Result<Vec<u8>, SourceError> {
        let (content, was_sealed) = self.opened(path)?;
        if was_sealed && let Ok(text) = str::from_utf8(&content) {
            self.note_opened(text);
        }
        Ok(content)
    }

    fn text(&self, path: &Path) -> Result<String, SourceError> {
        let (content, was_sealed) = self.opened(path)?;
        let text = drover_inventory::decode(&content).map_err(|error| error.in_file(path))?.into_owned();
        if was_sealed {
            // An inventory in INI has its values behind these.
            let values = text
                .split_whitespace()
                .filter_map(|word| Some(word.split_once('=')?.1.trim_matches(['"', '\''])));
            self.note_secrets(values.map(|value| Secret(value.to_owned())));
        } else {
            self.read_log.lock().texts.insert(path.to_owned(), text.clone());
        }
        Ok(text)
    }

    fn list(&self, folder: &Path) -> Result<Vec<String>, SourceError> {
        self.raw.list(folder)
    }

    fn version(&self, path: &Path) -> Option<(u64, i128)> {
        self.raw.version(path)
    }

    fn home(&self) -> Option<PathBuf> {
        self.raw.home()
    }

    fn hash_behaviour(&self) -> HashBehaviour {
        self.hash_behaviour
    }

    fn yaml(&self, path: &Path) -> Result<Node, SourceError> {
        let (root, mistakes) = self.document(path)?;
        mistakes.into_iter().next().map_or(Ok(root), Err)
    }
}
