//! The tokens that the API accepts.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use drover_api::{Caller, Role};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use uuid::Uuid;

/// Nothing limits the rate of guesses, so a token must be too long to guess.
const MIN_TOKEN_LENGTH: usize = 16;
/// Who the audit trail says that the holder of the local token is.
const LOCAL_NAME: &str = "local";

/// A `[tokens.NAME]` table in the settings.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenSettings {
    #[serde(default)]
    pub role: Role,
    pub secret: Option<SecretString>,
    pub secret_file: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("cannot use the token file {path}: {cause}")]
    File { path: PathBuf, cause: io::Error },
    #[error("tokens.{0} needs either secret or secret_file")]
    Source(String),
    #[error("{0} must be {MIN_TOKEN_LENGTH} or more printable ASCII characters, without spaces")]
    Weak(String),
    #[error("tokens.{0} and tokens.{1} have the same secret")]
    Shared(String, String),
}

/// Callers by the digest of their token, so the time that a look-up takes tells nothing about any token.
#[derive(Debug)]
pub(super) struct Tokens(HashMap<[u8; 32], Caller>);

impl Tokens {
    pub(super) fn configured(configured: &BTreeMap<String, TokenSettings>) -> Result<Self, TokenError> {
        let mut callers = HashMap::new();
        for (name, token) in configured {
            let secret = match (&token.secret, &token.secret_file) {
                (Some(secret), None) => checked(secret.expose_secret(), format!("tokens.{name}.secret"))?,
                (None, Some(path)) => read_token(path)?,
                _ => return Err(TokenError::Source(name.clone())),
            };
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

pub fn local_token_file(state_dir: &Path) -> PathBuf {
    state_dir.join("token")
}

pub fn read_token(path: &Path) -> Result<SecretString, TokenError> {
    let text = fs::read_to_string(path).map_err(|cause| TokenError::File { path: path.to_owned(), cause })?;
    checked(text.trim_start_matches('\u{feff}'), format!("the token in {}", path.display()))
}

fn checked(secret: &str, source: String) -> Result<SecretString, TokenError> {
    let secret = secret.trim();
    let is_fit = secret.len() >= MIN_TOKEN_LENGTH && secret.bytes().all(|byte| byte.is_ascii_graphic());
    if is_fit { Ok(secret.into()) } else { Err(TokenError::Weak(source)) }
}

fn digest(token: &str) -> [u8; 32] {
    Sha256::digest(token).into()
}

/// A link appears whole or not at all, and never replaces a file, so daemons that start together agree.
fn create_if_missing(folder: &Path, path: &Path) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let draft = path.with_extension(Uuid::new_v4().to_string());
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    writeln!(file, "{}", Uuid::new_v4().simple())?;
    file.sync_all()?;
    let linked = fs::hard_link(&draft, path);
    fs::remove_file(&draft)?;
    linked.or_else(|error| if error.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(error) })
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
        fs::write(&file, format!("\u{feff}{SECRET} \r\n")).unwrap();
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
