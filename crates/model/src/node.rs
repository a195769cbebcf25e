//! Nodes, and how to reach them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::Secret;

/// The uid of the controller's own machine.
pub const MASTER: &str = "master";
/// A playbook's name for drover's own machine.
pub const LOCALHOST: &str = "localhost";

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Node {
    pub uid: String,
    pub target: Target,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    /// The deployment works on it, and gives it a final state.
    Member,
    /// Attempts may run on it for a member, as on `master`, on a delegate, or on a member that a task logs in to in
    /// another way. It has no state of its own.
    Auxiliary,
}

impl Node {
    pub fn is_member(&self) -> bool {
        self.role == Role::Member
    }

    /// Whether `uid` names a node that serves all deployments at once, and so is never claimed.
    pub fn is_shared(uid: &str) -> bool {
        uid == MASTER || uid == LOCALHOST
    }
}

/// Where commands run, and as whom.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    pub connection: Connection,
    /// The user to become. Without one, commands run as the login user.
    pub run_as: Option<String>,
    /// How to become a user, unless by plain `sudo`.
    pub escalation: Option<Box<Escalation>>,
    /// Without one, drover logs in with its own account and keys.
    pub access: Option<Arc<Access>>,
    /// That whose workers reach it. Without one, the deployment's owner does.
    pub zone: Option<Arc<str>>,
}

/// What a playbook has on drover's own machine, by name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Access {
    /// The one that runs its code and its `ssh`. Without one, drover's own does.
    pub account: Option<String>,
    pub credentials: Vec<String>,
}

// It holds only names of the settings.
crate::stored_as_it_is!(Access);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Escalation {
    pub method: EscalationMethod,
    /// Both are shell words, as Ansible takes them.
    pub program: Option<String>,
    pub flags: Option<String>,
    pub password: Option<Secret>,
    /// The program runs even if the login is that user already.
    pub even_to_same_user: bool,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EscalationMethod {
    #[default]
    Sudo,
    Su,
    Doas,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Connection {
    /// The machine that drover runs on, which in a zone is a worker's.
    Local,
    Ssh(Ssh),
}

/// What is left out comes from the user's `ssh_config`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ssh {
    pub host: String,
    pub port: Option<u16>,
    pub user: Option<String>,
    pub private_key_file: Option<String>,
    /// Further arguments for `ssh`, already split into words.
    pub arguments: Vec<String>,
    pub password: Option<Secret>,
    /// In place of `ssh`.
    pub program: Option<String>,
    /// How often a playbook has asked for a fresh connection.
    pub resets: Option<u32>,
}

impl Target {
    pub const LOCAL: Self =
        Self { connection: Connection::Local, run_as: None, escalation: None, access: None, zone: None };
    /// Hosts that have it are told apart by their names.
    pub const LOCAL_ADDRESS: &str = "local";

    pub fn ssh(host: impl Into<String>) -> Self {
        Self { connection: Connection::Ssh(Ssh { host: host.into(), ..Ssh::default() }), ..Self::LOCAL }
    }

    /// The same login, as another user.
    #[must_use]
    pub fn as_user(&self, run_as: Option<&str>) -> Self {
        let escalation = run_as.and(self.escalation.clone());
        Self {
            connection: self.connection.clone(),
            run_as: run_as.map(str::to_owned),
            escalation,
            access: self.access.clone(),
            zone: self.zone.clone(),
        }
    }

    pub fn passwords(&self) -> impl Iterator<Item = &Secret> {
        let own = if let Connection::Ssh(ssh) = &self.connection { ssh.password.as_ref() } else { None };
        own.into_iter().chain(self.escalation.iter().filter_map(|escalation| escalation.password.as_ref()))
    }

    pub fn is_local(&self) -> bool {
        self.connection == Connection::Local
    }

    /// Whether it is the machine of the deployment's owner, which has the project's files.
    pub fn is_owners_machine(&self) -> bool {
        self.is_local() && self.zone.is_none()
    }

    /// It identifies a machine across deployments, unless it is [`Self::LOCAL_ADDRESS`]. Each zone may be a network of its
    /// own, so it is a part of the address.
    pub fn address(&self) -> String {
        match &self.connection {
            Connection::Local => Self::LOCAL_ADDRESS.to_owned(),
            Connection::Ssh(ssh) => {
                let zone = self.zone.as_ref().map(|zone| format!("{zone}/")).unwrap_or_default();
                format!("{zone}{}:{}", ssh.host, ssh.port.unwrap_or(22))
            }
        }
    }
}
