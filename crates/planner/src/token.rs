//! Tokens for the API, as daemons and their clients find them in the settings.

use std::path::{Path, PathBuf};
use std::{fs, io};

use drover_api::{Caller, Grant, Role};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

/// Nothing limits the rate of guesses, so a token must be too long to guess.
const MIN_TOKEN_LENGTH: usize = 16;

/// A `[tokens.NAME]` table in the settings.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TokenSettings {
    #[serde(default)]
    pub role: Role,
    pub jobs: Option<Vec<String>>,
    /// A date, from whose start in UTC it is refused, or a time with its offset.
    pub expires: Option<String>,
    /// The name under which its holder also signs in.
    pub person: Option<String>,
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
    #[error("{0}: {1}")]
    Invalid(String, &'static str),
}

/// `key` is that of the table which has the two.
pub(crate) fn grant(key: &str, role: Role, jobs: Option<&[String]>) -> Result<Grant, TokenError> {
    let problem = match (role, jobs) {
        (Role::Launcher, None) => "a launcher needs the jobs that it may launch, such as [\"shop/*\"]",
        (Role::Operator, Some(_)) => {
            "an operator can run any code, so no list of jobs would bind it; make it a launcher"
        }
        (_, Some(jobs)) if jobs.is_empty() || jobs.iter().any(|job| job != "*" && !job.contains('/')) => {
            "expected patterns such as \"shop/release\" or \"shop/*\""
        }
        _ => return Ok(Grant { role, jobs: jobs.map(<[_]>::to_vec) }),
    };
    Err(TokenError::Invalid(format!("{key}.jobs"), problem))
}

impl TokenSettings {
    pub fn holder(&self, name: &str) -> Result<Caller, TokenError> {
        let grant = grant(&format!("tokens.{name}"), self.role, self.jobs.as_deref())?;
        Ok(Caller::new(name.to_owned(), vec![grant], self.person.clone()).expect("it has a grant"))
    }

    pub fn expiry(&self, name: &str) -> Result<Option<Timestamp>, TokenError> {
        let wrong = |_| {
            TokenError::Invalid(
                format!("tokens.{name}.expires"),
                "expected a date, or a time with its offset",
            )
        };
        let read = |text: &String| text.parse().or_else(|_| format!("{text}T00:00Z").parse()).map_err(wrong);
        self.expires.as_ref().map(read).transpose()
    }

    pub fn secret(&self, name: &str) -> Result<SecretString, TokenError> {
        match (&self.secret, &self.secret_file) {
            (Some(secret), None) => checked(secret.expose_secret(), format!("tokens.{name}.secret")),
            (None, Some(path)) => read_token(path),
            _ => Err(TokenError::Source(name.to_owned())),
        }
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
