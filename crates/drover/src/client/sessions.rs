//! What `drover login` stores: one file for each daemon, which only its user can read.

use std::fs::{self, DirBuilder, File};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use drover_api::{Session, SignInFinish};
use drover_planner::Settings;
use reqwest::{StatusCode, Url};
use secrecy::SecretString;

use super::connection::{Connection, Refusal};

/// A token that ends within this time may not last until the daemon looks at it.
const MARGIN: Duration = Duration::from_secs(10);

pub(super) struct SessionFile {
    folder: PathBuf,
    path: PathBuf,
}

impl SessionFile {
    pub(super) fn of(settings: &Settings, server: &Url) -> Result<Self> {
        let folder = settings.state_dir()?.join("sessions");
        let name: String = url::form_urlencoded::byte_serialize(server.as_str().as_bytes()).collect();
        Ok(Self { path: folder.join(name), folder })
    }

    pub(super) fn exists(&self) -> bool {
        self.path.is_file()
    }

    pub(super) fn store(&self, session: &Session) -> Result<()> {
        let write = || {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
            let new = tempfile::NamedTempFile::new_in(&self.folder)?;
            serde_json::to_writer(&new, session)?;
            anyhow::Ok(new.persist(&self.path).map(drop)?)
        };
        write().with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub(super) fn remove(&self) -> Result<()> {
        fs::remove_file(&self.path).with_context(|| format!("cannot remove {}", self.path.display()))
    }

    /// It is renewed if it is about to end.
    pub(super) async fn token(&self, daemon: &Connection) -> Result<SecretString> {
        // A provider may take each refresh token only once, so commands take turns.
        let folder = File::open(&self.folder).with_context(|| self.folder.display().to_string())?;
        let _turn = tokio::task::spawn_blocking(move || folder.lock().map(|()| folder)).await??;
        let ended = |cause: &str| Refusal {
            status: StatusCode::UNAUTHORIZED,
            message: format!("your sign-in has ended ({cause}); run `drover login`"),
        };
        let stored = fs::read(&self.path).map_err(|error| ended(&error.to_string()))?;
        let session: Session = serde_json::from_slice(&stored).map_err(|_| ended("its file is damaged"))?;
        let refresh_token = match session.refresh_token {
            _ if session.expires_at.0 > jiff::Timestamp::now() + MARGIN => return Ok(session.token.into()),
            Some(token) => token,
            None => return Err(ended("the provider does not renew it").into()),
        };
        let request = daemon.post(daemon.route(&["sign-in", &session.issuer, "finish"]));
        let answer = daemon.send_as_it_is(request.json(&SignInFinish::Renewal { refresh_token })).await;
        let answer = answer.map_err(|error| match error.downcast_ref::<Refusal>() {
            Some(refusal) if refusal.status.is_client_error() => ended(&refusal.message).into(),
            _ => error,
        })?;
        let renewed: Session = answer.json().await?;
        self.store(&renewed).map(|()| renewed.token.into())
    }
}
