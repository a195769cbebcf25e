//! What guards keep in the database.

use std::collections::HashMap;

use drover_guard as now;
use drover_model::read_and_write_as;
use drover_model::stored::{FromWorking, IntoWorking};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::format2::Quorum;
use crate::{Result, StoreError};

/// A daemon of format 2 may run beside this one, so each must be able to read the other's.
#[derive(Serialize, Deserialize)]
pub(crate) struct Applicant {
    deployment: Uuid,
    overrides: Vec<String>,
    units: Vec<Unit>,
    /// The hosts whose claims it has given up under format 2.
    pub(crate) lent: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Unit {
    hosts: Vec<String>,
    #[serde(default)]
    visits: Vec<String>,
    #[serde(default)]
    kind: UnitKind,
    since: i64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum UnitKind {
    #[default]
    Changing,
    Harmless,
    Begun,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    #[default]
    Due,
    Closed(Vec<String>),
    AwaitsRepair,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GuardSet {
    guards: Vec<Guard>,
    addresses: HashMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Guard {
    name: String,
    pattern: String,
    hosts: HashMap<String, String>,
    max_down: Option<u32>,
    one_at_a_time: Option<String>,
    windows: Vec<String>,
    quorum: Option<Quorum>,
}

read_and_write_as! {
    struct Unit as now::Unit { hosts, visits, kind, since }
    enum UnitKind as now::UnitKind { Changing, Harmless, Begun }
    enum Standing as now::Standing { Due, Closed(guards), AwaitsRepair }
}

impl Applicant {
    pub(crate) fn new(applicant: &now::Applicant, lent: Vec<String>) -> Self {
        let (overrides, units) = (applicant.overrides.clone(), FromWorking::from_working(&applicant.units));
        Self { deployment: applicant.deployment.0, overrides, units, lent }
    }
}

impl IntoWorking<now::Applicant> for Applicant {
    fn into_working(self) -> now::Applicant {
        let applicant = now::Applicant::new(self.deployment.into_working(), self.overrides);
        now::Applicant { units: self.units.into_working(), ..applicant }
    }
}

impl FromWorking<now::Guards> for GuardSet {
    fn from_working(guards: &now::Guards) -> Self {
        let guard = |guard: &now::Guard| {
            let now::Guard { name, pattern, hosts, max_down, one_at_a_time, windows, quorum } = guard.clone();
            let windows = windows.iter().map(ToString::to_string).collect();
            Guard {
                name,
                pattern,
                hosts,
                max_down,
                one_at_a_time,
                windows,
                quorum: FromWorking::from_working(&quorum),
            }
        };
        Self { guards: guards.list.iter().map(guard).collect(), addresses: HashMap::clone(&guards.addresses) }
    }
}

impl GuardSet {
    /// It fails on a machine that does not know a window's time zone.
    pub(crate) fn into_working(self) -> Result<now::Guards> {
        let guard = |Guard { name, pattern, hosts, max_down, one_at_a_time, windows, quorum }| {
            let windows =
                windows.iter().map(|window| window.parse()).collect::<std::result::Result<_, String>>();
            let windows =
                windows.map_err(|problem| StoreError::damaged(format!("the guard {name}: {problem}")))?;
            Ok(now::Guard {
                name,
                pattern,
                hosts,
                max_down,
                one_at_a_time,
                windows,
                quorum: quorum.into_working(),
            })
        };
        Ok(now::Guards::new(
            self.guards.into_iter().map(guard).collect::<Result<_>>()?,
            self.addresses.into(),
        ))
    }
}
