//! What an installation can choose. `config/drover.toml` explains each key.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use drover_access::{CredentialSettings, Credentials};
use drover_exec::{Rehearsal, Selector, SelectorError, playbook_actions};
use drover_helper::Ansible;
use drover_nailgun::Reports;
use drover_playbook::PlaybookRuntime;
use drover_remote::Zone;
use drover_runner::{Dependencies, Nowhere, StoredBlobs, SystemClock, TurnLimits};
use drover_store::{Keyring, Store, StoreError};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use crate::evaluators::Playbooks;
use crate::token::{TokenError, TokenSettings};
use crate::zones::Reach;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub database_url: Option<SecretString>,
    pub database_password_file: Option<PathBuf>,
    pub amqp_url: Option<SecretString>,
    pub amqp_password_file: Option<PathBuf>,
    pub amqp_ca_file: Option<PathBuf>,
    pub amqp_cert_file: Option<PathBuf>,
    pub amqp_key_file: Option<PathBuf>,
    pub listen: SocketAddr,
    pub tokens: BTreeMap<String, TokenSettings>,
    pub sign_in: BTreeMap<String, crate::SignInSettings>,
    pub server: Option<String>,
    pub allow_plain_http: bool,
    pub token: Option<SecretString>,
    pub token_file: Option<PathBuf>,
    pub state_dir: Option<PathBuf>,
    pub secrets_key_file: Option<PathBuf>,
    pub inventory: Option<PathBuf>,
    pub inventory_refresh_seconds: NonZeroU32,
    pub unlisted_node_address: Option<String>,
    pub max_busy: u32,
    pub max_kept_bytes: std::num::NonZeroUsize,
    pub lease_seconds: NonZeroU32,
    pub drain_seconds: Option<u32>,
    pub retention_seconds: NonZeroU32,
    pub audit_retention_seconds: NonZeroU32,
    pub simulate: bool,
    pub fail: Vec<String>,
    pub offline: Vec<String>,
    pub task_seconds: f64,
    pub log_format: LogFormat,
    pub log_level: Option<String>,
    pub guards: BTreeMap<String, crate::GuardSettings>,
    /// The inventory of the settings themselves, where a command's flag has named another.
    #[serde(skip)]
    pub guarded_inventory: Option<PathBuf>,
    pub zones: BTreeMap<String, crate::ZoneSettings>,
    pub webhooks: BTreeMap<String, crate::WebhookSettings>,
    pub projects: BTreeMap<String, drover_jobs::ProjectSettings>,
    pub fetch_seconds: NonZeroU32,
    pub credentials: BTreeMap<String, CredentialSettings>,
    /// Only a daemon confines what it is sent.
    #[serde(skip)]
    pub is_daemon: bool,
    pub queues: Queues,
    pub nodes: drover_exec::Settings,
    pub fuel: drover_exec::Fuel,
    pub ansible: drover_helper::Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogFormat {
    Text,
    Json,
}

/// The defaults are Nailgun's names.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Queues {
    pub request_exchange: String,
    pub request_queue: String,
    pub request_key: String,
    pub stop_exchange: String,
    pub stop_queue: String,
    pub report_exchange: String,
    pub report_queue: String,
    pub report_key: String,
    /// Off where the site declares the topology itself, as it must for quorum queues.
    pub declare: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    #[error("{key}: {problem}")]
    Invalid { key: String, problem: String },
    #[error("cannot open the database: {0}")]
    Database(StoreError),
    #[error(transparent)]
    Token(#[from] TokenError),
}

impl From<StoreError> for SettingsError {
    fn from(error: StoreError) -> Self {
        Self::Database(error)
    }
}

impl SettingsError {
    pub fn invalid(key: impl Into<String>, problem: impl ToString) -> Self {
        Self::Invalid { key: key.into(), problem: problem.to_string() }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            database_url: None,
            database_password_file: None,
            amqp_url: None,
            amqp_password_file: None,
            amqp_ca_file: None,
            amqp_cert_file: None,
            amqp_key_file: None,
            listen: (Ipv4Addr::LOCALHOST, 7440).into(),
            tokens: BTreeMap::new(),
            sign_in: BTreeMap::new(),
            server: None,
            allow_plain_http: false,
            token: None,
            token_file: None,
            state_dir: None,
            secrets_key_file: None,
            inventory: None,
            inventory_refresh_seconds: const { NonZeroU32::new(60).unwrap() },
            unlisted_node_address: None,
            max_busy: 256,
            max_kept_bytes: const { std::num::NonZeroUsize::new(256 << 20).expect("it is not zero") },
            lease_seconds: const { NonZeroU32::new(10).unwrap() },
            drain_seconds: None,
            retention_seconds: const { NonZeroU32::new(30 * 24 * 3600).unwrap() },
            audit_retention_seconds: const { NonZeroU32::new(400 * 24 * 3600).unwrap() },
            simulate: false,
            fail: Vec::new(),
            offline: Vec::new(),
            task_seconds: 0.0,
            log_format: LogFormat::Text,
            log_level: None,
            guards: BTreeMap::new(),
            guarded_inventory: None,
            zones: BTreeMap::new(),
            webhooks: BTreeMap::new(),
            projects: BTreeMap::new(),
            fetch_seconds: const { NonZeroU32::new(60).unwrap() },
            credentials: BTreeMap::new(),
            is_daemon: false,
            queues: Queues::default(),
            nodes: drover_exec::Settings::default(),
            fuel: drover_exec::Fuel::default(),
            ansible: drover_helper::Settings::default(),
        }
    }
}

impl Default for Queues {
    fn default() -> Self {
        Self {
            request_exchange: "naily".to_owned(),
            request_queue: "naily".to_owned(),
            request_key: "naily".to_owned(),
            stop_exchange: "naily_service".to_owned(),
            stop_queue: "naily_service".to_owned(),
            report_exchange: "nailgun".to_owned(),
            report_queue: "nailgun".to_owned(),
            report_key: "nailgun".to_owned(),
            declare: true,
        }
    }
}

impl Settings {
    pub fn lease(&self) -> Duration {
        Duration::from_secs(self.lease_seconds.get().into())
    }

    pub fn retention(&self) -> Duration {
        Duration::from_secs(self.retention_seconds.get().into())
    }

    pub fn drain_limit(&self) -> Option<Duration> {
        self.drain_seconds.map(|seconds| Duration::from_secs(seconds.into()))
    }

    /// The setting, else the folder that systemd made for the service, else the user's.
    pub fn state_dir(&self) -> Result<PathBuf, SettingsError> {
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let users =
            || variable("XDG_STATE_HOME").or_else(|| Some(std::env::home_dir()?.join(".local/state")));
        let found = self
            .state_dir
            .clone()
            .or_else(|| variable("STATE_DIRECTORY"))
            .or_else(|| Some(users()?.join("drover")));
        found.ok_or_else(|| SettingsError::invalid("state_dir", "it must be set where the user has no home"))
    }

    /// A server need not be up yet, so the store still needs its [`Store::migrate`].
    pub async fn store(&self) -> Result<Store, SettingsError> {
        let store = match &self.database_url {
            None => Store::open_file(&self.state_dir()?.join("drover.db")).await?,
            Some(url) => {
                let password = read_secret("database_password_file", self.database_password_file.as_deref())?;
                let password = password.as_ref().map(ExposeSecret::expose_secret);
                Store::open(url.expose_secret(), password, self.lease()).await?
            }
        };
        let store = match self.secrets_key_file {
            Some(_) => store.with_earlier_keys(self.own_key_file()),
            None if store.is_local() => self.state_dir().map(|_holds_the_key| store)?,
            None => store,
        };
        Ok(store.with_keyring(self.keyring()).with_subscriptions(self.subscriptions()))
    }

    pub fn keyring(&self) -> Keyring {
        let own = || self.own_key_file().map(Keyring::OnDemand);
        self.secrets_key_file.clone().map(Keyring::Given).or_else(own).unwrap_or_default()
    }

    /// Only a database on this machine can have its key made for it, since every daemon needs the same.
    fn own_key_file(&self) -> Option<PathBuf> {
        let is_local =
            self.database_url.as_ref().is_none_or(|url| url.expose_secret().starts_with("sqlite:"));
        self.state_dir().ok().filter(|_| is_local).map(|folder| folder.join("secrets.key"))
    }

    /// A process has one, so that its limits hold for all its deployments.
    pub fn playbook_runtime(&self) -> Arc<PlaybookRuntime> {
        let projects =
            self.state_dir().unwrap_or_else(|_| std::env::temp_dir().join("drover")).join("projects");
        let mut playbook_runtime =
            PlaybookRuntime::new(playbook_actions(), Ansible::find(&self.ansible), projects);
        playbook_runtime.max_kept_bytes = Some(self.max_kept_bytes.get());
        playbook_runtime.credentials = Arc::new(Credentials::new(&self.credentials));
        Arc::new(playbook_runtime)
    }

    /// The others than drover's own in which playbooks run, each with the key that names it.
    pub fn accounts(&self) -> Vec<(String, &str)> {
        let of_projects =
            self.projects.iter().map(|(name, project)| (format!("projects.{name}.user"), &project.user));
        let all = [("ansible.user".to_owned(), &self.ansible.user)].into_iter().chain(of_projects);
        all.filter_map(|(key, user)| Some((key, user.as_deref()?))).collect()
    }

    /// Refuses what only a simulation can do, so that a forgotten `--simulate` never runs the real thing.
    pub fn rehearsal(&self) -> Result<Option<Rehearsal>, SettingsError> {
        let selectors = |key: &str, texts: &[String]| {
            let parsed: Result<Vec<Selector>, SelectorError> =
                texts.iter().map(|text| text.parse()).collect();
            parsed.map_err(|error| SettingsError::invalid(key, error))
        };
        let rehearsal = Rehearsal {
            fail: selectors("fail", &self.fail)?,
            offline: selectors("offline", &self.offline)?,
            task_duration: Duration::try_from_secs_f64(self.task_seconds)
                .map_err(|error| SettingsError::invalid("task_seconds", error))?,
        };
        let is_plain = self.fail.is_empty() && self.offline.is_empty() && rehearsal.task_duration.is_zero();
        if !self.simulate && !is_plain {
            return Err(SettingsError::invalid(
                "simulate",
                "`fail`, `offline` and `task_seconds` need it to be on",
            ));
        }
        Ok(self.simulate.then_some(rehearsal))
    }

    /// For runners whose reports go nowhere, and that nobody observes. The zones need their letters carried.
    pub fn dependencies(
        &self,
        store: &Store,
        playbook_runtime: Arc<PlaybookRuntime>,
    ) -> Result<(Dependencies, Vec<Arc<Zone>>), SettingsError> {
        let (blobs, credentials) =
            (StoredBlobs::new(store.clone()), Arc::clone(&playbook_runtime.credentials));
        let Reach { executor, zones } = self.reach(Arc::new(blobs), credentials)?;
        let accounts =
            self.accounts().into_iter().filter(|_| self.is_daemon).map(|(_, name)| name.to_owned());
        let dependencies = Dependencies {
            store: Arc::new(store.clone()),
            executor,
            evaluators: Arc::new(Playbooks {
                playbook_runtime,
                store: store.clone(),
                accounts: accounts.collect(),
            }),
            reporter: Arc::new(Reports),
            sink: Arc::new(Nowhere),
            observer: Arc::new(Nowhere),
            clock: Arc::new(SystemClock),
            drain_limit: self.drain_limit(),
            limits: TurnLimits::default(),
        };
        Ok((dependencies, zones))
    }
}

/// The text of the file that the setting `key` names.
pub fn read_file(key: &str, path: &Path) -> Result<String, SettingsError> {
    let invalid =
        |cause: &dyn std::fmt::Display| SettingsError::invalid(key, format!("{}: {cause}", path.display()));
    let bytes = std::fs::read(path).map_err(|error| invalid(&error))?;
    Ok(drover_inventory::decode(&bytes).map_err(|error| invalid(&error))?.into_owned())
}

/// Editors end a file with a newline, which is no part of the secret.
pub fn read_secret(key: &str, path: Option<&Path>) -> Result<Option<SecretString>, SettingsError> {
    path.map(|path| Ok(read_file(key, path)?.trim_end_matches('\n').into())).transpose()
}
