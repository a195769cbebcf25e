//! Plans.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use drover_model::stored::{FromWorking, IntoWorking};
use drover_model::{self as now, Rehearsal, read_and_write_as};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::format2::{Group, Node, Program, Quorum, Reporting};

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
}

#[derive(Serialize, Deserialize)]
struct Rollback {
    name: String,
    plan: Box<Plan>,
}

read_and_write_as! {
    struct Plan as now::Plan { nodes, groups, program, max_busy, reporting, terms }
    struct Terms as now::Terms {
        submitter, labels, at, not_after, overrides, quorums, rehearsal, is_ad_hoc, rollback, rolls_back
    }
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
