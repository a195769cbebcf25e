//! The files that attempts take to their nodes: small ones through the store, and large ones from where they are.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use drover_jinja as jinja;
use drover_model::{Blob, Digest, Original, Parcel};
use drover_project::vault;
use sha1::{Digest as _, Sha1};
use sha2::Sha256;

use crate::files::version;
use crate::task::Evaluation;

/// Below this, sending a file is quicker than asking whether the node has it.
pub(super) const MIN_COMPARED_BYTES: u64 = 64 << 10;
/// A file is held in memory on its way into the store.
const MAX_STORED_BYTES: u64 = 32 << 20;

impl Evaluation<'_> {
    /// All hosts share one reading of it.
    pub(super) fn parcel(&self, path: &Path) -> jinja::Result<Parcel> {
        let project = &self.world.project;
        let version = version(project, path)?;
        let (_, (size, _)) = version;
        if size < MIN_COMPARED_BYTES {
            return self.blob(path).map(Parcel::from);
        }
        let survey = || {
            project
                .rights
                .account
                .act(|| survey(Path::new(&project.absolute(path))))
                .map_err(|error| format!("cannot read {}: {error}", path.display()).into())
        };
        let surveyed = self.interpreter.shared.files.large.find(version, survey)?;
        if surveyed.sha1.is_none() {
            self.blob(path).map(Parcel::from)
        } else if self.interpreter.stored.contains(&surveyed.blob.digest) {
            Ok(Parcel { original: None, ..surveyed })
        } else if size <= MAX_STORED_BYTES {
            let blob = self.blob(path)?;
            Ok(Parcel { sha1: surveyed.sha1.filter(|_| blob.digest == surveyed.blob.digest), ..blob.into() })
        } else {
            Ok(surveyed)
        }
    }
}

/// A file in Vault gets no checksum, since it is not what is sent.
fn survey(path: &Path) -> io::Result<Parcel> {
    let file = File::open(path)?;
    let about = file.metadata()?;
    let (mut content, mut sha1, mut sha256) =
        (BufReader::with_capacity(Blob::PIECE_BYTES, file), Sha1::new(), Sha256::new());
    let is_sealed = vault::is_sealed(content.fill_buf()?);
    while let piece @ [_, ..] = content.fill_buf()? {
        sha1.update(piece);
        sha256.update(piece);
        let length = piece.len();
        content.consume(length);
    }
    Ok(Parcel {
        blob: Blob { digest: Digest(sha256.finalize().into()), size: about.len(), content: None },
        sha1: (!is_sealed).then(|| hex::encode(sha1.finalize())),
        original: Some(Original::new(path.to_owned(), &about)),
    })
}
