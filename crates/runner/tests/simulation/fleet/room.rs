//! Room from the guards, and the line for it.

use std::collections::HashSet;

use drover_guard::{BrokenMember, Grant, Situation};
use drover_model::{DeploymentId, Timestamp};
use drover_store::{Queue, RoomRequest};

use super::{Flaw, Fleet};

impl Fleet {
    /// It has no applicants.
    pub(super) fn situation(&self, now: Timestamp) -> Situation {
        let down = self.hosts.iter().filter(|(_, host)| host.down.busy_in.or(host.down.broken_in).is_some());
        let mut broken_members = Vec::new();
        for own in &self.deployments {
            let broken =
                own.claims.iter().filter(|claim| self.is_broken(&claim.uid) && own.has_open(&claim.uid));
            broken_members.extend(broken.map(|claim| BrokenMember {
                deployment: own.id(),
                purpose: own.plan.purpose(),
                uid: claim.uid.clone(),
                address: claim.address.clone(),
            }));
        }
        Situation {
            now,
            down: down.map(|(uid, host)| (uid.clone(), host.down.clone())).collect(),
            freezes: self.freezes.clone(),
            applicants: Vec::new(),
            broken_members,
        }
    }

    pub(crate) fn queue(&self, now: Timestamp) -> Queue {
        let applicants = self.deployments.iter().filter_map(|own| own.applicant.clone()).collect();
        let situation = Situation { applicants, ..self.situation(now) };
        Queue { situation, stalled: Vec::new(), changes: self.room_changes }
    }

    pub(crate) fn take_room(&mut self, id: DeploymentId, asked: RoomRequest<'_>) -> Grant {
        let (RoomRequest { guards, request, now }, asked_at) = (asked, self.now());
        let (units, changes) = (&request.applicant.units, self.room_changes);
        let own = self.update(id);
        if own.ledger.has_ended() || own.ledger.yielded().is_some() {
            return Grant::default();
        }
        own.room_seen = (!units.is_empty()).then_some(changes);
        let (passed, earlier) = (own.has_passed, own.applicant.take().map(|it| it.units).unwrap_or_default());
        let passed = passed.filter(|&other| !self.deployment(other).ledger.has_ended());
        let (mut situation, mut request) = (self.queue(now).situation, request.clone());
        if request.applicant.take_places(&earlier, asked_at) {
            self.note_change();
        }
        match self.flaw {
            Some(Flaw::GuardOverlooksOthers) => situation.down.retain(|_, down| down.busy_in == Some(id)),
            Some(Flaw::DelegatePassesFreeze) => situation.freezes.retain(|guard, _| {
                units.iter().all(|unit| !unit.visits.contains(guard) || !unit.hosts.is_empty())
            }),
            _ => {}
        }
        let grant = guards.grant(situation, &mut request, passed);
        for host in grant.units.iter().flat_map(|&unit| &units[unit].hosts) {
            self.hosts.entry(host.clone()).or_default().down.busy_in = Some(id);
        }
        self.has_refused_room |= !grant.holds.is_empty();
        let own = self.update(id);
        own.applicant = Some(request.applicant).filter(|applicant| !applicant.units.is_empty());
        own.waits.clone_from(&grant.holds);
        grant
    }

    pub(crate) fn keep_room_of(&mut self, id: DeploymentId, uids: &HashSet<&str>) {
        let others = self.hosts.iter_mut().filter(|(uid, _)| !uids.contains(uid.as_str()));
        if others.filter_map(|(_, host)| host.down.busy_in.take_if(|busy| *busy == id)).count() > 0 {
            self.note_change();
        }
    }

    pub(crate) fn has_room_out(&self) -> bool {
        self.hosts.values().any(|host| host.down.busy_in.is_some())
    }
}
