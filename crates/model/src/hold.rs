//! The reasons for which a deployment waits.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use utoipa::ToSchema;

/// One reason for which a deployment waits. Ending one never ends another.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    /// No other hold of the deployment has the same, as in `operator`, `canary-1` or `window-shop`.
    pub name: String,
    pub kind: HoldKind,
    pub reason: String,
    /// The hosts that have begun their play finish it.
    #[serde(default)]
    pub after_host: bool,
    /// Set if approvals end it, and a resume does not.
    #[serde(default)]
    pub approval: Option<Approval>,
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
    /// A guard's `approvals`.
    Approval,
    /// A play's `drover_soak`.
    Soak,
    /// `submit --at`.
    Schedule,
    /// A guard's `windows`.
    Window,
    /// `drover freeze`.
    Freeze,
    /// A guard's `max_down` or `one_at_a_time`.
    Room,
    /// A zone has no worker. The nodes of other zones go on.
    Zone,
}

/// How many approvals are needed, and whose.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Quorum {
    /// Null for a canary.
    pub guard: Option<String>,
    pub needed: u32,
    /// Names of tokens. Empty for all that may approve.
    pub approvers: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Approval {
    #[serde(flatten)]
    pub quorum: Quorum,
    /// Whose approval does not count.
    pub submitter: Option<String>,
    /// Who has approved so far.
    pub given: Vec<String>,
}

impl Hold {
    /// Operators share one hold, so one resume undoes any number of pauses.
    pub const OPERATOR: &str = "operator";
    /// Stands for all holds in a resume of format 1, which kept one pause for every reason.
    pub const ALL: &str = "*";

    pub fn new(name: impl Into<String>, kind: HoldKind, reason: impl Into<String>) -> Self {
        Self { name: name.into(), kind, reason: reason.into(), after_host: false, approval: None }
    }

    /// The one that a resume ends if it names none: an operator's pause, or else the oldest.
    pub fn first_to_end(holds: &[Self]) -> Option<&Self> {
        holds.iter().filter(|hold| hold.ends_by_resume()).min_by_key(|hold| hold.kind != HoldKind::Operator)
    }

    pub fn reasons(holds: &[Self]) -> String {
        Vec::from_iter(holds.iter().map(|hold| hold.reason.as_str())).join("; ")
    }

    pub fn ends_by_resume(&self) -> bool {
        matches!(self.kind, HoldKind::Operator | HoldKind::Canary | HoldKind::Task) && self.approval.is_none()
    }

    /// Whether no task at all may start.
    pub(crate) fn halts_tasks(&self) -> bool {
        !self.after_host && !self.ends_by_itself()
    }

    /// Whether the deployment counts as running in spite of it.
    pub(crate) fn ends_by_itself(&self) -> bool {
        matches!(self.kind, HoldKind::Soak | HoldKind::Zone)
    }
}

impl Quorum {
    /// The reason of a guard's hold.
    pub fn describe(&self) -> String {
        let plural = if self.needed == 1 { "" } else { "s" };
        let from = if self.approvers.is_empty() {
            String::new()
        } else {
            format!(" from {}", self.approvers.join(" or "))
        };
        let asker = self.guard.as_ref().map_or("it".to_owned(), |guard| format!("guard {guard}"));
        format!("{asker} needs {} approval{plural}{from}", self.needed)
    }
}

impl Approval {
    /// Why this actor's approval would not count, if it would not.
    pub fn obstacle(&self, actor: &str) -> Option<String> {
        if self.submitter.as_deref() == Some(actor) {
            Some(format!("{actor} submitted it, so somebody else must approve it"))
        } else if self.given.iter().any(|earlier| earlier == actor) {
            Some(format!("{actor} has approved it already"))
        } else {
            (!self.is_open_to(actor)).then(|| self.quorum.describe())
        }
    }

    pub fn is_open_to(&self, actor: &str) -> bool {
        self.quorum.approvers.is_empty() || self.quorum.approvers.iter().any(|approver| approver == actor)
    }
}
