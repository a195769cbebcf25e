//! What an installation last said of itself. Asking takes most of a second, and many runs need nothing else of it.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use drover_access::Account;
use drover_model::{Blob, Digest, is_secret_name};
use serde::{Deserialize, Serialize};

use crate::helper::About;

const RELEVANT_VARIABLES: [&str; 3] = ["ANSIBLE", "HOME", "PYTHON"];

/// The helper's answer, with the files and folders that it depends on.
#[derive(Serialize, Deserialize)]
pub(crate) struct Statement {
    pub(crate) about: About,
    sources: Vec<PathBuf>,
}

pub(crate) fn cache_folder(account: &Account) -> Option<PathBuf> {
    let cache = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = cache.filter(|_| account.name().is_none());
    Some(cache.or_else(|| Some(account.home()?.join(".cache")))?.join("drover"))
}

pub(crate) struct Memo {
    file: PathBuf,
    /// All but files that the answer depends on.
    circumstances: String,
}

impl Memo {
    pub(crate) fn new(
        account: &Account,
        python: &Path,
        folder: &Path,
        environment: &BTreeMap<String, String>,
    ) -> Option<Self> {
        let file = cache_folder(account)?.join("ansible.json");
        let is_relevant = |name: &str| RELEVANT_VARIABLES.iter().any(|start| name.starts_with(start));
        let inherited = std::env::vars_os().filter(|(name, _)| is_relevant(&name.to_string_lossy()));
        // No password bears on the answer, and the digest would let one be guessed.
        let inherited =
            BTreeMap::from_iter(inherited.filter(|(name, _)| !is_secret_name(&name.to_string_lossy())));
        let environment = Vec::from_iter(environment.iter().filter(|(name, _)| !is_secret_name(name)));
        let folder = std::path::absolute(folder).ok()?;
        let circumstances =
            format!("{:?}", (env!("CARGO_PKG_VERSION"), python, folder, inherited, environment));
        Some(Self { file, circumstances })
    }

    pub(crate) fn recall(&self) -> Option<About> {
        let (digest, statement): (Digest, Statement) =
            serde_json::from_slice(&std::fs::read(&self.file).ok()?).ok()?;
        (digest == self.digest(&statement)).then_some(statement.about)
    }

    /// A memo that cannot be written only costs the next run time.
    pub(crate) fn keep(&self, statement: &Statement) -> Option<()> {
        let folder = self.file.parent()?;
        std::fs::create_dir_all(folder).ok()?;
        let draft = tempfile::NamedTempFile::new_in(folder).ok()?;
        serde_json::to_writer(&draft, &(self.digest(statement), statement)).ok()?;
        draft.persist(&self.file).ok().map(drop)
    }

    /// Only this is stored of the variables.
    fn digest(&self, statement: &Statement) -> Digest {
        let version = |path: &PathBuf| {
            path.metadata().ok().map(|about| (about.ino(), about.ctime(), about.ctime_nsec()))
        };
        let versions = Vec::from_iter(statement.sources.iter().map(version));
        Blob::new(format!("{} {versions:?}", self.circumstances)).digest
    }
}
