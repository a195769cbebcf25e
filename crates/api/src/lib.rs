//! What operators see of deployments. `drover-query` reads these types, the daemon serves them under `/api/v1`, and
//! the command line shows them. Their serialized form is public, so fields may be added but never changed.

mod caller;
mod deployment;
mod fleet;
mod job;
mod node;
mod page;
mod playbook;
mod request;
mod task;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use caller::{
    Caller, Grant, Issuer, Permission, Role, Session, SignInFinish, SignInRequest, SignInStart,
};
pub use deployment::{
    Action, AuditEntry, Changes, Deployment, Digests, Group, Justification, Membership, NodeCounts, Overview,
    Parked, Rollback, Submitted, Update, WrittenFile,
};
pub use fleet::{
    Change, DownHost, Drift, Guard, Host, InventoryState, Release, Undelivered, Waiter, Webhook, Worker, Zone,
};
pub use job::{Commit, Input, InputType, Job, Jobs, Launch, Preview, PreviewedGuard, Project, Schedule};
pub use node::{Claim, Delegation, Node, NodeHistory, Visit};
pub use page::{Page, Paging};
pub use playbook::{Batch, Entry, HostRecap, Outcome};
pub use request::{PlannedPlay, PlannedTask, Redeployment, RedeploymentPreview, Request, Retry, Validation};
pub use task::{Attempt, Output, Task, TaskSpan};

/// A moment, in RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[schema(value_type = String, format = DateTime)]
pub struct Time(pub jiff::Timestamp);

impl From<drover_model::Timestamp> for Time {
    fn from(time: drover_model::Timestamp) -> Self {
        Self(jiff::Timestamp::from_microsecond(time.0).unwrap_or(jiff::Timestamp::MAX))
    }
}

impl From<Time> for drover_model::Timestamp {
    fn from(time: Time) -> Self {
        Self(time.0.as_microsecond())
    }
}

/// The body of an answer with a status of 400 or more.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub error: String,
}
