//! Who calls, what they may do, and how they sign in.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use wildmatch::WildMatch;

use crate::Time;

/// By rising power.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Role {
    /// Reads everything but task parameters and parked bodies.
    #[default]
    Viewer,
    /// Launches its jobs, and reads and steers their deployments. It sends no code.
    Launcher,
    /// Reads what a viewer does and a request's variables, and approves or rejects.
    Approver,
    /// Reads everything, and acts.
    Operator,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Grant {
    pub role: Role,
    /// Patterns of the jobs to which it is limited, such as `shop/*`. Null if it is for everything.
    pub jobs: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Caller {
    pub name: String,
    /// The highest of its grants.
    pub role: Role,
    #[serde(default)]
    pub grants: Vec<Grant>,
    /// All names that are known to be this person's, in lower case.
    #[serde(skip)]
    pub aliases: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permission {
    Read,
    /// A request's variables and its tasks' arguments.
    ReadInputs,
    Approve,
    /// Launch a job, and steer or repeat its deployments.
    Launch,
    Operate,
}

impl Grant {
    fn gives(&self, permission: Permission) -> bool {
        match permission {
            Permission::Read => true,
            Permission::ReadInputs => self.role != Role::Viewer,
            Permission::Approve => matches!(self.role, Role::Approver | Role::Operator),
            Permission::Launch => matches!(self.role, Role::Launcher | Role::Operator),
            Permission::Operate => self.role == Role::Operator,
        }
    }

    fn covers(&self, job: Option<&str>) -> bool {
        let Some(patterns) = &self.jobs else { return true };
        job.is_some_and(|job| patterns.iter().any(|pattern| WildMatch::new(pattern).matches(job)))
    }
}

impl Caller {
    /// None without a grant.
    pub fn new(name: String, grants: Vec<Grant>, aliases: impl IntoIterator<Item = String>) -> Option<Self> {
        let aliases = aliases.into_iter().chain([name.clone()]).map(|alias| alias.to_lowercase()).collect();
        Some(Self { role: grants.iter().map(|grant| grant.role).max()?, name, grants, aliases })
    }

    /// Without a job, it is about what belongs to none, such as the fleet.
    pub fn may(&self, permission: Permission, job: Option<&str>) -> bool {
        self.grants.iter().any(|grant| grant.gives(permission) && grant.covers(job))
    }

    pub fn may_for_some_job(&self, permission: Permission) -> bool {
        self.grants.iter().any(|grant| grant.gives(permission))
    }

    /// Whether one of its patterns is about this project, whichever jobs that has.
    pub fn may_know_of(&self, project: &str) -> bool {
        let patterns = self.grants.iter().flat_map(|grant| grant.jobs.iter().flatten());
        let mut projects = patterns.map(|pattern| pattern.split('/').next().unwrap_or_default());
        self.may(Permission::Read, None) || projects.any(|pattern| WildMatch::new(pattern).matches(project))
    }
}

/// An OpenID provider at which people sign in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Issuer {
    /// That of its table in the settings.
    pub name: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SignInRequest {
    /// Where the provider is to send the browser back to.
    pub redirect_uri: String,
}

/// The daemon keeps none of this. The client compares `state`, and sends the rest with the code.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct SignInStart {
    pub url: String,
    pub state: String,
    pub verifier: String,
    pub nonce: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(
    untagged,
    expecting = "expected a code with its verifier, nonce and redirect_uri, or a refresh_token"
)]
pub enum SignInFinish {
    Code { code: String, verifier: String, nonce: String, redirect_uri: String },
    Renewal { refresh_token: String },
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Session {
    pub issuer: String,
    /// For the header `Authorization`.
    pub token: String,
    pub expires_at: Time,
    /// It gets the next token, if the provider allows that.
    pub refresh_token: Option<String>,
    pub caller: Caller,
}
