//! The conditions under which a deployment was asked for.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};
use utoipa::ToSchema;

use crate::{DeploymentId, Plan, Quorum, Timestamp};

const MOST_LABELS: usize = 32;
const MOST_LABEL_BYTES: usize = 255;

/// Only the daemon sets these.
pub const JOB_LABEL: &str = "job";
pub const SCHEDULE_LABEL: &str = "schedule.due";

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
    /// The guards that have approved that one, and so are not asked again.
    pub approved_guards: Vec<String>,
    /// The keys of the labels whose earlier values it restores, each with the deployment whose value goes.
    pub undone_labels: BTreeMap<String, DeploymentId>,
    /// If it ends in error, each host that it has touched gets its last good deployment of the same playbook again.
    pub redeploys_on_failure: bool,
    /// The names of its playbooks' files, if they are known. A job's have their project in front, and the flags
    /// that select a part of them follow, each behind [`Purpose::PART_MARK`].
    pub playbook: Option<String>,
    /// It mends a broken host whatever has broken it.
    pub repairs: bool,
    pub retry: Option<Retry>,
    /// By uid, the address that the inventory alone gives a member, where the playbook or its settings give another.
    pub listed_addresses: BTreeMap<String, String>,
    /// As `PROJECT/NAME`. Its files are then those of a commit that the daemon has fetched.
    pub job: Option<String>,
    /// It ends with nothing run unless a task has begun by then.
    pub begin_by: Option<Timestamp>,
    /// The hosts that guards have only because their patterns match them in its own inventory.
    pub guard_members: Vec<GuardMember>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GuardMember {
    pub guard: String,
    pub host: String,
    /// Its value of the guard's `one_at_a_time`.
    pub zone: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retry {
    pub original: DeploymentId,
    /// It may undo newer work.
    pub is_forced: bool,
}

/// What decides whether a deployment mends a broken host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Purpose {
    /// Deployments of the same part of one playbook have the same, and so have all graphs. None if it is not known.
    pub work: Option<String>,
    pub is_repair: bool,
}

impl Purpose {
    pub const PART_MARK: &str = " --";
    const GRAPH: &str = "a graph";
    const AD_HOC: &str = "an ad hoc task";

    /// Whether it mends a host that was broken by this work.
    pub fn mends(&self, broken_by: Option<&str>) -> bool {
        let work = self.work.as_deref();
        self.is_repair
            || work != Some(Self::AD_HOC)
                && work.zip(broken_by).is_none_or(|(own, other)| Self::covers(own, other))
    }

    /// Whether the work `whole` runs all that `part` does.
    fn covers(whole: &str, part: &str) -> bool {
        part.strip_prefix(whole).is_some_and(|rest| rest.is_empty() || rest.starts_with(Self::PART_MARK))
    }

    /// The work of which this is a part. Two parts may share tasks, whatever their tags are.
    pub fn whole_of(work: &str) -> &str {
        work.split_once(Self::PART_MARK).map_or(work, |(whole, _)| whole)
    }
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
            _ if let Some(own) =
                [JOB_LABEL, SCHEDULE_LABEL].iter().find(|&&key| self.labels.contains_key(key)) =>
            {
                Err(format!("only the daemon sets the label {own}; choose another key"))
            }
            Some(last) if last <= now => Err(format!("--not-after is {last}, which has passed")),
            Some(last) if self.at >= Some(last) => Err("--not-after must be later than --at".to_owned()),
            _ => Ok(()),
        }
    }
}

impl Plan {
    /// Takes what a submitter decides from `asked`, and keeps what the plan's own files have decided. A retry
    /// keeps its times too.
    #[must_use]
    pub fn on_terms(mut self, asked: &Terms) -> Self {
        let own = &mut self.terms;
        // The checkout that a client was in says nothing of a job's files.
        let is_kept = |key: &str| own.job.is_none() || !key.starts_with("git.");
        let labels = Vec::from_iter(asked.labels.clone().into_iter().filter(|(key, _)| is_kept(key)));
        own.labels.extend(labels);
        (own.submitter, own.overrides) = (asked.submitter.clone(), asked.overrides.clone());
        own.begin_by = asked.begin_by;
        if asked.retry.is_none() {
            (own.at, own.not_after) = (asked.at, asked.not_after);
        }
        (own.quorums, own.rolls_back, own.retry) = (asked.quorums.clone(), asked.rolls_back, asked.retry);
        own.approved_guards.clone_from(&asked.approved_guards);
        own.repairs = asked.repairs || own.repairs && own.job.is_some();
        self
    }

    /// Whether it is declined if newer work has reached its hosts while it waited for them.
    pub fn gives_way_to_newer_work(&self) -> bool {
        let terms = &self.terms;
        let is_release = terms.playbook.is_some() && terms.rolls_back.is_none() && !self.only_looks();
        terms.rehearsal.is_none() && terms.retry.map_or(is_release, |retry| !retry.is_forced)
    }

    pub fn purpose(&self) -> Purpose {
        let terms = &self.terms;
        let work = match self.playbook() {
            None => Some(Purpose::GRAPH.to_owned()),
            Some(_) if terms.is_ad_hoc => Some(Purpose::AD_HOC.to_owned()),
            Some(_) => terms.playbook.clone(),
        };
        Purpose { work, is_repair: terms.repairs || terms.retry.is_some() || terms.rolls_back.is_some() }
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
