//! Nodes, and how to reach them.

use serde::{Deserialize, Serialize};

/// The uid of the controller's own machine.
pub const MASTER: &str = "master";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Node {
    pub uid: String,
    pub target: Target,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// The deployment works on it, and gives it a final state.
    Member,
    /// Attempts may run on it for a member, as on `master` or a delegate. It has no state of its own.
    Auxiliary,
}

impl Node {
    pub fn is_member(&self) -> bool {
        self.role == Role::Member
    }

    /// Whether `uid` names a node that serves all deployments at once, and so is never claimed.
    pub fn is_shared(uid: &str) -> bool {
        uid == MASTER || uid == "localhost"
    }
}

/// Where commands run, and as whom.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    pub connection: Connection,
    /// The user to become through `sudo`. Without one, commands run as the login user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_as: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Connection {
    /// The machine that drover runs on.
    Local,
    Ssh(Ssh),
}

/// What is left out comes from the user's `ssh_config`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Ssh {
    pub host: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub private_key_file: Option<String>,
    /// Further arguments for `ssh`, already split into words.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<String>,
}

impl Target {
    pub const LOCAL: Self = Self { connection: Connection::Local, run_as: None };

    pub fn ssh(host: impl Into<String>) -> Self {
        Self { connection: Connection::Ssh(Ssh { host: host.into(), ..Ssh::default() }), run_as: None }
    }

    pub fn is_local(&self) -> bool {
        self.connection == Connection::Local
    }

    /// Together with the uid, this identifies a node across deployments.
    pub fn address(&self) -> String {
        match &self.connection {
            Connection::Local => "local".to_owned(),
            Connection::Ssh(ssh) => format!("{}:{}", ssh.host, ssh.port.unwrap_or(22)),
        }
    }
}
