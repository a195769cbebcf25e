//! What operators tell a deployment.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    pub kind: CommandKind,
    /// Who gave it.
    pub actor: String,
    pub reason: Option<String>,
    /// The hold that a resume ends, or that an approval is for. Without one, a resume ends an operator's pause or
    /// else the oldest hold, and an approval is for all.
    pub hold: Option<String>,
}

impl Command {
    pub fn new(kind: CommandKind, actor: impl Into<String>, reason: Option<String>) -> Self {
        Self { kind, actor: actor.into(), reason, hold: None }
    }

    /// Such as `stopped by on-call: wrong release`.
    pub fn describe(&self) -> String {
        let done = match self.kind {
            CommandKind::Pause => "paused",
            CommandKind::Resume => "resumed",
            CommandKind::Stop => "stopped",
            CommandKind::Kill => "killed",
            CommandKind::PauseAfterHost => "paused between hosts",
            CommandKind::StopAfterHost => "stopped between hosts",
            CommandKind::Approve => "approved",
            CommandKind::Reject => "rejected",
        };
        match &self.reason {
            Some(reason) => format!("{done} by {}: {reason}", self.actor),
            None => format!("{done} by {}", self.actor),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CommandKind {
    /// Start no further task until a resume.
    Pause,
    /// End one hold.
    Resume,
    /// Start no further task, and await the running ones.
    Stop,
    /// Stop, and end the running tasks too.
    Kill,
    /// As a pause and a stop, but the hosts that have begun their play finish it.
    PauseAfterHost,
    StopAfterHost,
    /// Count towards a hold that awaits approvals.
    Approve,
    /// Stop, in place of approving.
    Reject,
}

/// What an entry of the audit trail records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, IntoStaticStr, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ActionKind {
    Submit,
    Pause,
    Resume,
    Stop,
    Kill,
    Retry,
    Release,
    Abandon,
    PauseAfterHost,
    StopAfterHost,
    Approve,
    Reject,
    Redeploy,
    Rollback,
    Override,
    Freeze,
    Thaw,
    Launch,
    /// A schedule's due time has started nothing.
    Skip,
    PauseSchedule,
    ResumeSchedule,
    RefuseSignIn,
    TestWebhook,
}
