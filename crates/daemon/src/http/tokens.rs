//! The tokens that the API accepts.

use std::collections::{BTreeMap, HashMap};
use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use drover_api::{Caller, Role};
use drover_planner::{TokenError, TokenSettings, local_token_file, read_token};
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use uuid::Uuid;

/// Who the audit trail says that the holder of the local token is.
const LOCAL_NAME: &str = "local";

/// Callers by the digest of their token, so the time that a look-up takes tells nothing about any token.
#[derive(Debug)]
pub(super) struct Tokens(HashMap<[u8; 32], Caller>);

impl Tokens {
    pub(super) fn configured(configured: &BTreeMap<String, TokenSettings>) -> Result<Self, TokenError> {
        let mut callers = HashMap::new();
        for (name, token) in configured {
            let secret = token.secret(name)?;
            let caller = Caller { name: name.clone(), role: token.role };
            if let Some(other) = callers.insert(digest(secret.expose_secret()), caller) {
                return Err(TokenError::Shared(other.name, name.clone()));
            }
        }
        Ok(Self(callers))
    }

    /// One operator's token, in a file of the state folder that is made if need be.
    pub(super) fn local(state_dir: &Path) -> Result<Self, TokenError> {
        let path = local_token_file(state_dir);
        create_if_missing(state_dir, &path)
            .map_err(|cause| TokenError::File { path: path.clone(), cause })?;
        tracing::info!(file = %path.display(), "no tokens are configured, so the API takes the one in this file");
        let caller = Caller { name: LOCAL_NAME.to_owned(), role: Role::Operator };
        Ok(Self([(digest(read_token(&path)?.expose_secret()), caller)].into()))
    }

    pub(super) fn holder_of(&self, token: &str) -> Option<&Caller> {
        self.0.get(&digest(token))
    }
}

fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

/// The file appears whole or not at all, and never replaces another, so daemons that start together agree.
fn create_if_missing(folder: &Path, path: &Path) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut draft = NamedTempFile::new_in(folder)?;
    writeln!(draft, "{}", Uuid::new_v4().simple())?;
    draft.as_file().sync_all()?;
    match draft.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    const SECRET: &str = "0123456789abcdef";

    fn load(settings: serde_json::Value) -> Result<Tokens, TokenError> {
        Tokens::configured(&serde_json::from_value(settings).unwrap())
    }

    #[test]
    fn daemons_that_start_together_share_one_private_token() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("state");
        let all: Vec<_> = std::thread::scope(|scope| {
            let starts: Vec<_> = (0..8).map(|_| scope.spawn(|| Tokens::local(&folder))).collect();
            starts.into_iter().map(|start| start.join().unwrap().unwrap()).collect()
        });
        let file = local_token_file(&folder);
        let token = read_token(&file).unwrap();
        assert!(all.iter().all(|tokens| tokens.holder_of(token.expose_secret()).is_some()));
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(folder.read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_token_file_may_be_saved_by_any_editor() {
        let home = tempfile::tempdir().unwrap();
        let file = home.path().join("ci.token");
        std::fs::write(&file, format!("\u{feff}{SECRET} \r\n")).unwrap();
        let tokens = load(serde_json::json!({"ci": {"role": "viewer", "secret_file": file}})).unwrap();
        assert_eq!(tokens.holder_of(SECRET), Some(&Caller { name: "ci".into(), role: Role::Viewer }));
    }

    #[test]
    fn unusable_tokens_are_refused_by_name() {
        let token = |secret: &str| serde_json::json!({"role": "operator", "secret": secret});
        let cases = [
            (serde_json::json!({"a": token("short")}), "tokens.a.secret must be 16 or more"),
            (serde_json::json!({"a": {"role": "viewer"}}), "tokens.a needs either"),
            (
                serde_json::json!({"a": token(SECRET), "b": token(SECRET)}),
                "tokens.a and tokens.b have the same",
            ),
        ];
        for (settings, complaint) in cases {
            let error = load(settings).unwrap_err().to_string();
            assert!(error.starts_with(complaint), "{error}");
        }
    }
}
