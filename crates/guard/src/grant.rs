//! What follows from the gate's decision for the deployment that has asked.

use drover_model::{DeploymentId, Hold, HoldKind, Purpose, Quorum};

use crate::{Applicant, Guards, Situation, UnitKind};

/// All the units that a deployment wants to begin now.
#[derive(Clone, Debug)]
pub struct Request {
    pub applicant: Applicant,
    pub purpose: Purpose,
    /// None of its hosts is at work, so it could let others have them.
    pub is_idle: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Grant {
    /// The positions of the units that may begin.
    pub units: Vec<usize>,
    /// Those of their hosts that are broken, and that this deployment does not mend.
    pub kept_broken: Vec<String>,
    /// What keeps the others waiting.
    pub holds: Vec<Hold>,
    /// One of those needs more than for other units to end.
    pub is_notable: bool,
    /// Approvals that it has to ask for. No unit begins meanwhile.
    pub quorum: Option<Quorum>,
    /// It is to let others have its hosts. The units at these positions wait for a repair.
    pub yields: Option<Vec<usize>>,
}

impl Guards {
    /// `situation` has the other applicants. `passed` is an earlier deployment of the same work, which this one has
    /// passed in order to mend a host. The request keeps the units that wait.
    pub fn grant(
        &self,
        mut situation: Situation,
        request: &mut Request,
        passed: Option<DeploymentId>,
    ) -> Grant {
        let own = &mut request.applicant;
        let id = own.deployment;
        let may_yield = request.is_idle && situation.down.values().all(|down| down.busy_in != Some(id));
        // Once it has mended all that it can, the earlier release goes first, so that the later one is what stays.
        let passed = passed.filter(|_| self.mendable(&situation, id).is_empty());
        situation.applicants.push(own.clone());
        let waits = self.decide(&situation).pop().unwrap_or_default();
        if let Some(quorum) = self.lacking_quorum(&waits) {
            own.units.clear();
            return Grant { quorum: Some(quorum.clone()), ..Grant::default() };
        }
        let is_next =
            |unit: usize| own.units[unit].kind == UnitKind::Changing && !own.units[unit].hosts.is_empty();
        let (units, waiting): (Vec<_>, Vec<_>) =
            (0..waits.len()).partition(|&unit| waits[unit].is_none() && !(passed.is_some() && is_next(unit)));
        let unrepaired = Vec::from_iter(
            waiting.iter().copied().filter(|&unit| waits[unit].is_some_and(|wait| wait.is_for_a_repair())),
        );
        let passed = passed.filter(|_| waiting.iter().any(|&unit| is_next(unit)));
        let stays_broken = |host: &&String| {
            let down =
                situation.down.get(*host).filter(|down| down.broken_in.is_some_and(|other| other != id));
            down.is_some_and(|down| !request.purpose.mends(down.broken_by.as_deref()))
        };
        let behind = |other: DeploymentId| {
            Hold::new("repair", HoldKind::Room, format!("deployment {} came first", other.short()))
        };
        let is_stuck = units.is_empty() && may_yield;
        let grant = Grant {
            kept_broken: units
                .iter()
                .flat_map(|&unit| &own.units[unit].hosts)
                .filter(stays_broken)
                .cloned()
                .collect(),
            holds: self.holds(&situation, &own.units, &waits).into_iter().chain(passed.map(behind)).collect(),
            is_notable: waits.iter().flatten().any(|wait| !wait.is_routine()),
            quorum: None,
            yields: (is_stuck && (passed.is_some() || !unrepaired.is_empty())).then_some(unrepaired),
            units,
        };
        own.units =
            waiting.into_iter().filter(|_| passed.is_none()).map(|unit| own.units[unit].clone()).collect();
        grant
    }
}
