//! The tokens that the API accepts.

use std::collections::{BTreeMap, HashMap};
use std::fs::DirBuilder;
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::{Duration, Instant};

use drover_api::{Caller, Role};
use drover_planner::{TokenError, TokenSettings, local_token_file};
use jiff::Timestamp;
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use uuid::Uuid;

/// Who the audit trail says that the holder of the local token is.
const LOCAL_NAME: &str = "local";

/// How soon a token's file is seen to have changed.
const REREAD_AFTER: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Tokens {
    all: Vec<Token>,
    /// Positions in `all` by the digest of their secret, so the time that a look-up takes tells nothing about any token.
    read: Mutex<(Instant, HashMap<[u8; 32], usize>)>,
}

#[derive(Debug)]
pub(super) struct Token {
    pub(super) holder: Caller,
    pub(super) expires: Option<Timestamp>,
    settings: TokenSettings,
}

impl Tokens {
    pub(super) fn configured(configured: &BTreeMap<String, TokenSettings>) -> Result<Self, TokenError> {
        let token = |(name, settings): (&String, &TokenSettings)| {
            Ok(Token {
                holder: settings.holder(name)?,
                expires: settings.expiry(name)?,
                settings: settings.clone(),
            })
        };
        let all: Vec<_> = configured.iter().map(token).collect::<Result<_, TokenError>>()?;
        let (digests, faults) = read(&all);
        faults.into_iter().next().map_or(Ok(Self { all, read: Mutex::new((Instant::now(), digests)) }), Err)
    }

    /// One operator's token, in a file of the state folder that is made if need be.
    pub(super) fn local(state_dir: &Path) -> Result<Self, TokenError> {
        let path = local_token_file(state_dir);
        create_if_missing(state_dir, &path)
            .map_err(|cause| TokenError::File { path: path.clone(), cause })?;
        tracing::info!(file = %path.display(), "no tokens are configured, so the API takes the one in this file");
        let settings =
            TokenSettings { role: Role::Operator, secret_file: Some(path), ..TokenSettings::default() };
        Self::configured(&[(LOCAL_NAME.to_owned(), settings)].into())
    }

    pub(super) fn find(&self, secret: &str) -> Option<&Token> {
        let mut known = self.read.lock();
        if known.0.elapsed() >= REREAD_AFTER {
            let (digests, faults) = read(&self.all);
            for fault in faults.iter().filter(|_| digests != known.1) {
                tracing::warn!(%fault, "a token is refused until this is mended");
            }
            *known = (Instant::now(), digests);
        }
        known.1.get(&digest(secret)).map(|&position| &self.all[position])
    }
}

/// A token whose file is gone, or whose secret is another's too, lets nobody in.
fn read(all: &[Token]) -> (HashMap<[u8; 32], usize>, Vec<TokenError>) {
    let (mut digests, mut shared, mut faults) = (HashMap::new(), Vec::new(), Vec::new());
    for (position, Token { holder, settings, .. }) in all.iter().enumerate() {
        match settings.secret(&holder.name).map(|secret| digest(secret.expose_secret())) {
            Ok(digest) => {
                if let Some(other) = digests.insert(digest, position) {
                    faults.push(TokenError::Shared(all[other].holder.name.clone(), holder.name.clone()));
                    shared.push(digest);
                }
            }
            Err(fault) => faults.push(fault),
        }
    }
    digests.retain(|digest, _| !shared.contains(digest));
    (digests, faults)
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
        let token = drover_planner::read_token(&file).unwrap();
        assert!(all.iter().all(|tokens| tokens.find(token.expose_secret()).is_some()));
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(folder.read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_token_file_may_be_saved_by_any_editor() {
        let home = tempfile::tempdir().unwrap();
        let file = home.path().join("ci.token");
        std::fs::write(&file, format!("\u{feff}{SECRET} \r\n")).unwrap();
        let tokens = load(serde_json::json!({"ci": {"role": "viewer", "secret_file": file}})).unwrap();
        assert_eq!(tokens.find(SECRET).map(|token| token.holder.role), Some(Role::Viewer));
    }

    #[test]
    fn unusable_tokens_are_refused_by_name() {
        let token = |secret: &str| serde_json::json!({"role": "operator", "secret": secret});
        let cases = [
            (serde_json::json!({"a": token("short")}), "tokens.a.secret must be 16 or more"),
            (serde_json::json!({"a": {"role": "viewer"}}), "tokens.a needs either"),
            (serde_json::json!({"a": {"role": "launcher"}}), "tokens.a.jobs: a launcher needs"),
            (serde_json::json!({"a": {"role": "operator", "jobs": ["a/b"]}}), "tokens.a.jobs: an operator"),
            (serde_json::json!({"a": {"jobs": ["shop"]}}), "tokens.a.jobs: expected patterns"),
            (serde_json::json!({"a": {"expires": "2027-01-31 12:00"}}), "tokens.a.expires: expected"),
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
