//! All that the gate's decision depends on.

use std::collections::BTreeMap;

use drover_model::{DeploymentId, Purpose, Timestamp};

#[derive(Clone, Debug, Default)]
pub struct Situation {
    pub now: Timestamp,
    /// By uid.
    pub down: BTreeMap<String, Down>,
    /// By guard.
    pub freezes: BTreeMap<String, Freeze>,
    pub applicants: Vec<Applicant>,
    pub broken_members: Vec<BrokenMember>,
}

/// A host with the name of a broken one, which a deployment holds or wants and has not ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BrokenMember {
    pub deployment: DeploymentId,
    pub purpose: Purpose,
    pub uid: String,
    pub address: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Down {
    /// The deployment that has room for it.
    pub busy_in: Option<DeploymentId>,
    /// The one in which it failed or was cut short, if none has mended it since.
    pub broken_in: Option<DeploymentId>,
    /// The [work](Purpose::work) that broke it first, if that is known.
    pub broken_by: Option<String>,
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Freeze {
    pub actor: String,
    pub reason: Option<String>,
    pub since: Timestamp,
}

/// A deployment that has units at the gate.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Applicant {
    pub deployment: DeploymentId,
    pub overrides: Vec<String>,
    /// The guards whose approval it has, or awaits. None if it needs no approvals.
    pub consulted: Option<Vec<String>>,
    pub units: Vec<Unit>,
}

/// Work that begins at one moment.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Unit {
    /// They go down together.
    pub hosts: Vec<String>,
    /// The guards of the hosts that it acts on without taking them down, as it does on a delegate.
    pub visits: Vec<String>,
    pub kind: UnitKind,
    /// When it first asked, which is its place in line.
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UnitKind {
    #[default]
    Changing,
    /// It needs only approvals.
    Harmless,
    /// It began before its hosts were guarded. It is finished like any other, and counts against the rest.
    Begun,
}

impl Applicant {
    pub fn new(deployment: DeploymentId, overrides: Vec<String>) -> Self {
        Self { deployment, overrides, consulted: None, units: Vec::new() }
    }

    pub fn lacks_approval_of(&self, guard: &str) -> bool {
        self.consulted.as_ref().is_some_and(|consulted| !consulted.iter().any(|name| name == guard))
    }

    /// Gives each unit its place in line: the one that it had `earlier`, or the last. True if one has left the line.
    pub fn take_places(&mut self, earlier: &[Unit], now: Timestamp) -> bool {
        let mut places = BTreeMap::from_iter(earlier.iter().map(|unit| (&unit.hosts, unit.since)));
        self.units.iter_mut().for_each(|unit| unit.since = places.remove(&unit.hosts).unwrap_or(now));
        !places.is_empty()
    }
}

impl Down {
    /// Nothing but a repair or an operator brings it up.
    pub fn awaits_repair(&self) -> bool {
        self.broken_in.is_some() && self.busy_in.is_none()
    }
}
