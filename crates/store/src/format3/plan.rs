//! Plans.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::sync::Arc;

use drover_model::stored::{FromWorking, IntoWorking};
use drover_model::{self as now, Rehearsal, playbook, read_and_write_as};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::node::Node;
use super::step::Step;
use crate::format2::{
    Blob, Graph, Group, InventoryChange, Legacy as HostProgress, Play, Quorum, Reporting, Source,
};

#[derive(Serialize, Deserialize)]
pub(crate) struct Plan {
    nodes: Vec<Node>,
    groups: Vec<Group>,
    program: Program,
    max_busy: Option<NonZeroU32>,
    reporting: Reporting,
    terms: Terms,
}

#[derive(Serialize, Deserialize)]
struct Terms {
    submitter: Option<String>,
    labels: BTreeMap<String, String>,
    at: Option<i64>,
    not_after: Option<i64>,
    overrides: Vec<String>,
    quorums: Vec<Quorum>,
    rehearsal: Option<Rehearsal>,
    is_ad_hoc: bool,
    rollback: Option<Rollback>,
    rolls_back: Option<Uuid>,
    #[serde(default)]
    approved_guards: Vec<String>,
    undone_labels: BTreeMap<String, Uuid>,
    redeploys_on_failure: bool,
    playbook: Option<String>,
    repairs: bool,
    retry: Option<Retry>,
    listed_addresses: BTreeMap<String, String>,
    job: Option<String>,
    begin_by: Option<i64>,
    guard_members: Vec<GuardMember>,
}

#[derive(Serialize, Deserialize)]
struct GuardMember {
    guard: String,
    host: String,
    zone: String,
}

#[derive(Serialize, Deserialize)]
struct Retry {
    original: Uuid,
    is_forced: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Program {
    Graph(Graph),
    Playbook(Playbook),
}

#[derive(Serialize, Deserialize)]
struct Playbook {
    plays: Vec<Play>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    later_playbooks: Vec<usize>,
    batches: Vec<Batch>,
    steps: Vec<Step>,
    stride: usize,
    definitions: usize,
    source: Source,
    blobs: Vec<Blob>,
    warnings: Vec<String>,
    secrets: Vec<String>,
    is_secret: bool,
    is_check: bool,
    may_rebatch: bool,
    inherited: Option<RetryState>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Batch {
    play: usize,
    hosts: Vec<u32>,
    set: Option<u32>,
}

#[derive(Serialize, Deserialize)]
struct RetryState {
    changes: Vec<InventoryChange>,
    saved_vars: Option<Source>,
    secrets: Vec<String>,
    hosts: BTreeMap<String, HostProgress>,
    from_failure: bool,
    canaries: BTreeMap<Arc<str>, Vec<String>>,
    pauses: Vec<UnpassedPause>,
    owes_handlers_at_once: bool,
}

#[derive(Serialize, Deserialize)]
struct UnpassedPause {
    reason: String,
    comes_again: bool,
}

#[derive(Serialize, Deserialize)]
struct Rollback {
    name: String,
    plan: Box<Plan>,
}

read_and_write_as! {
    struct Plan as now::Plan { nodes, groups, program, max_busy, reporting, terms }
    struct Terms as now::Terms {
        submitter, labels, at, not_after, overrides, quorums, rehearsal, is_ad_hoc, rollback, rolls_back,
        undone_labels, redeploys_on_failure, playbook, repairs, retry, listed_addresses, job, begin_by,
        guard_members, approved_guards
    }
    struct GuardMember as now::GuardMember { guard, host, zone }
    struct Retry as now::Retry { original, is_forced }
    enum Program as now::Program { Graph(graph), Playbook(playbook) }
    struct Playbook as playbook::Playbook {
        plays, batches, steps, stride, definitions, source, blobs, warnings, secrets, is_secret, is_check,
        may_rebatch, inherited, later_playbooks; index: Default::default()
    }
    struct Batch as playbook::Batch { play, hosts, set }
    struct RetryState as playbook::RetryState {
        changes, saved_vars, secrets, hosts, from_failure, canaries, pauses, owes_handlers_at_once
    }
    struct UnpassedPause as playbook::UnpassedPause { reason, comes_again }
}

impl FromWorking<now::Rollback> for Rollback {
    fn from_working(now::Rollback { name, plan }: &now::Rollback) -> Self {
        Self { name: name.clone(), plan: Box::new(Plan::from_working(plan)) }
    }
}

impl IntoWorking<now::Rollback> for Rollback {
    fn into_working(self) -> now::Rollback {
        now::Rollback { name: self.name, plan: (*self.plan).into_working() }
    }
}
