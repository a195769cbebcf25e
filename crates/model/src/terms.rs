//! The conditions under which a deployment was asked for.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};
use utoipa::ToSchema;

use crate::{DeploymentId, Plan, Quorum, Timestamp};

const MOST_LABELS: usize = 32;
const MOST_LABEL_BYTES: usize = 255;

pub type Labels = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    /// None for a request from the queue.
    pub submitter: Option<String>,
    pub labels: Labels,
    /// It begins no sooner than `at`, and no host begins after `not_after`.
    pub at: Option<Timestamp>,
    pub not_after: Option<Timestamp>,
    /// The guards that it passes.
    pub overrides: Vec<String>,
    /// The approvals that it needed when it was accepted.
    pub quorums: Vec<Quorum>,
    pub rehearsal: Option<Rehearsal>,
    /// It is one task, from `drover exec`, and leaves the labels of its hosts as they are.
    pub is_ad_hoc: bool,
    /// What runs if it ends in error.
    pub rollback: Option<Rollback>,
    /// The deployment whose rollback it is.
    pub rolls_back: Option<DeploymentId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rollback {
    pub name: String,
    /// For all hosts. Those that were not touched are taken out when it is due.
    pub plan: Arc<Plan>,
}

/// A way of running that changes no node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, IntoStaticStr, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Rehearsal {
    Simulation,
    /// A playbook's `--check`.
    Check,
    NoopRun,
    DryRun,
}

impl Terms {
    /// Refuses what nobody can have meant.
    pub fn check(&self, now: Timestamp) -> Result<(), String> {
        match self.not_after {
            _ if self.labels.len() > MOST_LABELS => {
                Err(format!("a deployment has at most {MOST_LABELS} labels"))
            }
            Some(last) if last <= now => Err(format!("--not-after is {last}, which has passed")),
            Some(last) if self.at >= Some(last) => Err("--not-after must be later than --at".to_owned()),
            _ => Ok(()),
        }
    }
}

impl Plan {
    /// Takes what a submitter decides from `asked`, and keeps what the plan's own files have decided.
    #[must_use]
    pub fn on_terms(mut self, asked: &Terms) -> Self {
        let Terms { mut labels, rehearsal, is_ad_hoc, rollback, .. } = self.terms;
        labels.extend(asked.labels.clone());
        self.terms = Terms { labels, rehearsal, is_ad_hoc, rollback, ..asked.clone() };
        self
    }
}

/// Reads `KEY=VALUE`.
pub fn read_label(text: &str) -> Result<(String, String), String> {
    let (key, value) =
        text.split_once('=').map(|(key, value)| (key.trim(), value.trim())).ok_or("a label is KEY=VALUE")?;
    if key.is_empty()
        || !key.chars().all(|character| character.is_alphanumeric() || "._-/".contains(character))
    {
        let shown = format!("{key:.64}");
        Err(format!("the key of a label has letters, digits and . _ - /, and {shown:?} has not"))
    } else if key.len().max(value.len()) > MOST_LABEL_BYTES {
        Err(format!("a label's key and value have at most {MOST_LABEL_BYTES} bytes each"))
    } else {
        Ok((key.to_owned(), value.to_owned()))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_long_wrong_key_is_quoted_only_in_part() {
        assert!(super::read_label(&format!("{}=1", "!".repeat(1000))).unwrap_err().len() < 200);
    }
}
