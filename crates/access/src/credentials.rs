//! The credentials of the settings, and where their values come from.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use drover_model::{Access, Secret, Target, text};
use parking_lot::Mutex;
use serde::Deserialize;

use crate::values::read_environment;
use crate::{Account, AccountError, Limits, Rights, Values, run};

const LIMITS: Limits = Limits { time: Duration::from_secs(30), output_bytes: 64 << 10 };
/// How long the logins of a running deployment go by one reading.
const KEPT_FOR: Duration = Duration::from_secs(60);

/// A `[credentials.NAME]` table in the settings.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CredentialSettings {
    vault_password_file: Option<PathBuf>,
    vault_password_command: Option<String>,
    ssh_key_file: Option<PathBuf>,
    ssh_key_command: Option<String>,
    ssh_password_file: Option<PathBuf>,
    ssh_password_command: Option<String>,
    become_password_file: Option<PathBuf>,
    become_password_command: Option<String>,
    env_file: Option<PathBuf>,
    env_command: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum RightsError {
    #[error(transparent)]
    Account(#[from] AccountError),
    #[error("the settings have no credential {0}")]
    Unknown(String),
    #[error("credentials.{0} has no value")]
    Empty(String),
    #[error("{key}: {problem}")]
    Unreadable { key: String, problem: String },
}

type Reading = Arc<Mutex<Option<(Instant, Rights)>>>;

#[derive(Debug, Default)]
pub struct Credentials {
    settings: BTreeMap<String, CredentialSettings>,
    readings: Mutex<HashMap<Access, Reading>>,
    borrowed: Mutex<HashMap<Access, Rights>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    VaultPassword,
    SshKey,
    SshPassword,
    BecomePassword,
    Environment,
}

enum Origin<'a> {
    File(&'a Path),
    Command(&'a str),
}

impl Credentials {
    pub fn new(settings: &BTreeMap<String, CredentialSettings>) -> Self {
        Self { settings: settings.clone(), ..Self::default() }
    }

    /// It reads no value.
    pub fn check(&self) -> Result<(), RightsError> {
        self.settings.iter().try_for_each(|(name, credential)| credential.origins(name).map(drop))
    }

    /// As they are now. It blocks.
    pub fn rights(&self, access: &Access) -> Result<Rights, RightsError> {
        self.rights_no_older_than(Duration::ZERO, access)
    }

    /// It may block.
    pub fn recent_rights(&self, access: &Access) -> Result<Rights, RightsError> {
        self.rights_no_older_than(KEPT_FOR, access)
    }

    /// Those with which the target is reached, from a recent reading.
    pub async fn rights_for(self: &Arc<Self>, target: &Target) -> Result<Rights, String> {
        let Some(access) = target.access.clone() else { return Ok(Rights::default()) };
        if let Some(rights) = self.rights_at_hand(&access) {
            return Ok(rights);
        }
        let credentials = Arc::clone(self);
        let read = move || credentials.recent_rights(&access).map_err(|error| error.to_string());
        tokio::task::spawn_blocking(read).await.unwrap_or_else(|ended| Err(ended.to_string()))
    }

    /// A worker has no credentials of its own. It goes by the values that it was lent last.
    pub fn borrow(&self, access: &Access, values: Values) -> Result<(), AccountError> {
        let mut borrowed = self.borrowed.lock();
        if !borrowed.get(access).is_some_and(|known| known.values.is_same_for_logins(&values)) {
            borrowed.insert(access.clone(), Rights::new(Account::find(access.account.as_deref())?, values));
        }
        Ok(())
    }

    /// What [`recent_rights`](Self::recent_rights) would give without blocking.
    fn rights_at_hand(&self, access: &Access) -> Option<Rights> {
        if let Some(rights) = self.borrowed.lock().get(access) {
            return Some(rights.clone());
        }
        let reading = Arc::clone(self.readings.lock().get(access)?);
        let (at, rights) = reading.try_lock()?.clone()?;
        (at.elapsed() < KEPT_FOR).then_some(rights)
    }

    /// Those who ask at once share one reading.
    fn rights_no_older_than(&self, age: Duration, access: &Access) -> Result<Rights, RightsError> {
        let (asked_at, reading) =
            (Instant::now(), Arc::clone(self.readings.lock().entry(access.clone()).or_default()));
        let mut reading = reading.lock();
        if let Some((_, rights)) = reading.as_ref().filter(|(at, _)| *at + age > asked_at) {
            return Ok(rights.clone());
        }
        let began = Instant::now();
        let account = Account::find(access.account.as_deref())?;
        let rights = Rights::new(account, self.values(&access.credentials)?);
        Ok(reading.insert((began, rights)).1.clone())
    }

    fn values(&self, names: &[String]) -> Result<Values, RightsError> {
        let mut values = Values::default();
        for name in names {
            let settings = self.settings.get(name).ok_or_else(|| RightsError::Unknown(name.clone()))?;
            for (key, kind, origin) in settings.origins(name)? {
                let added = origin.read().and_then(|text| add(&mut values, kind, &text));
                added.map_err(|problem| RightsError::Unreadable { key, problem })?;
            }
        }
        Ok(values)
    }
}

impl CredentialSettings {
    /// Each with its key in the settings.
    fn origins(&self, name: &str) -> Result<Vec<(String, Kind, Origin<'_>)>, RightsError> {
        let mut origins = Vec::new();
        for (stem, kind, file, command) in [
            ("vault_password", Kind::VaultPassword, &self.vault_password_file, &self.vault_password_command),
            ("ssh_key", Kind::SshKey, &self.ssh_key_file, &self.ssh_key_command),
            ("ssh_password", Kind::SshPassword, &self.ssh_password_file, &self.ssh_password_command),
            (
                "become_password",
                Kind::BecomePassword,
                &self.become_password_file,
                &self.become_password_command,
            ),
            ("env", Kind::Environment, &self.env_file, &self.env_command),
        ] {
            let key = |ending| format!("credentials.{name}.{stem}_{ending}");
            match (file, command) {
                (Some(file), None) => origins.push((key("file"), kind, Origin::File(file))),
                (None, Some(command)) => origins.push((key("command"), kind, Origin::Command(command))),
                (None, None) => {}
                (Some(_), Some(_)) => {
                    let problem = format!("give either this or {stem}_command");
                    return Err(RightsError::Unreadable { key: key("file"), problem });
                }
            }
        }
        if origins.is_empty() { Err(RightsError::Empty(name.to_owned())) } else { Ok(origins) }
    }
}

impl Origin<'_> {
    /// With the daemon's own rights.
    fn read(&self) -> Result<String, String> {
        let mut bytes = Vec::new();
        match *self {
            Self::File(path) => {
                let file = std::fs::File::open(path);
                let read = file.and_then(|file| file.take(LIMITS.output_bytes + 1).read_to_end(&mut bytes));
                if read.map_err(|error| format!("{}: {error}", path.display()))? as u64 > LIMITS.output_bytes
                {
                    return Err(format!("{} is larger than {} bytes", path.display(), LIMITS.output_bytes));
                }
            }
            Self::Command(line) => {
                let (account, mut shell) = (Account::default(), Command::new("/bin/sh"));
                account.confine(&mut shell);
                bytes =
                    run(shell.args(["-c", line]), &account, LIMITS).map_err(|error| format!("it {error}"))?;
            }
        }
        Ok(text::from_bytes(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n"))
    }
}

fn add(values: &mut Values, kind: Kind, text: &str) -> Result<(), String> {
    // As Ansible does with a password's file.
    let secret = Secret(text.trim_ascii().to_owned());
    let only = |slot: &mut Option<Secret>, secret| match slot.replace(secret) {
        Some(_) => Err("another of the deployment's credentials has such a password too".to_owned()),
        None => Ok(()),
    };
    match kind {
        _ if text.contains('\0') => return Err("it is not UTF-8 text".to_owned()),
        Kind::Environment => values.environment.extend(read_environment(text)?),
        _ if secret.0.is_empty() => return Err("it is empty".to_owned()),
        Kind::SshKey if !text.contains("PRIVATE KEY-----") => return Err("it is no private key".to_owned()),
        Kind::SshKey => values.ssh_keys.push(secret),
        Kind::VaultPassword => values.vault_passwords.push(secret),
        Kind::SshPassword => only(&mut values.ssh_password, secret)?,
        Kind::BecomePassword => only(&mut values.become_password, secret)?,
    }
    Ok(())
}
