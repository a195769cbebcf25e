//! What operators tell a deployment, and the holds that make one wait for them.

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};
use utoipa::ToSchema;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    pub kind: CommandKind,
    /// Who gave it.
    pub actor: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The hold that a resume ends. Without one it ends an operator's pause, or else the oldest hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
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
}

/// One reason for which a deployment starts no task. Ending one never ends another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    /// `operator`, or the kind and a number that no other hold of the deployment has, as in `canary-1`.
    pub name: String,
    pub kind: HoldKind,
    pub reason: String,
}

impl Hold {
    /// Operators share one hold, so one resume undoes any number of pauses.
    pub const OPERATOR: &str = "operator";
    /// Stands for all holds in a resume of format 1, which kept one pause for every reason.
    pub const ALL: &str = "*";

    /// The one that a resume ends if it names none: an operator's pause, or else the oldest.
    pub fn first_to_end(holds: &[Self]) -> Option<&Self> {
        holds.iter().min_by_key(|hold| hold.kind != HoldKind::Operator)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HoldKind {
    /// `drover pause`.
    Operator,
    /// A play's `drover_pause_after`.
    Canary,
    /// A `pause` task with no duration.
    Task,
}
