//! All that a decision about room depends on.

use std::collections::BTreeMap;

use drover_model::{DeploymentId, Timestamp};

#[derive(Clone, Debug, Default)]
pub struct Situation {
    pub now: Timestamp,
    /// By uid.
    pub down: BTreeMap<String, Down>,
    /// By guard.
    pub freezes: BTreeMap<String, Freeze>,
    pub applicants: Vec<Applicant>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Down {
    /// The deployment that has room for it.
    pub busy_in: Option<DeploymentId>,
    /// The one in which it failed or was cut short, if none has mended it since.
    pub broken_in: Option<DeploymentId>,
    pub since: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Freeze {
    pub actor: String,
    pub reason: Option<String>,
    pub since: Timestamp,
}

/// A deployment that waits for room.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Applicant {
    pub deployment: DeploymentId,
    pub overrides: Vec<String>,
    pub units: Vec<Unit>,
    /// The broken hosts whose claims it has given up, so that they can be repaired.
    pub lent: Vec<String>,
}

/// Hosts that go down together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unit {
    pub hosts: Vec<String>,
    /// When it first asked, which is its place in line.
    pub since: Timestamp,
}

impl Applicant {
    pub fn new(deployment: DeploymentId, overrides: Vec<String>) -> Self {
        Self { deployment, overrides, units: Vec::new(), lent: Vec::new() }
    }

    /// A unit that has asked before keeps its place. True if one has left the line.
    pub fn renew(&mut self, units: &[Vec<String>], now: Timestamp) -> bool {
        let earlier = std::mem::take(&mut self.units);
        let mut places = BTreeMap::from_iter(earlier.iter().map(|unit| (&unit.hosts, unit.since)));
        self.units.extend(
            units
                .iter()
                .map(|hosts| Unit { hosts: hosts.clone(), since: places.remove(hosts).unwrap_or(now) }),
        );
        !places.is_empty()
    }
}

impl Down {
    /// Nothing but a repair or an operator brings it up.
    pub fn awaits_repair(&self) -> bool {
        self.broken_in.is_some() && self.busy_in.is_none()
    }
}
