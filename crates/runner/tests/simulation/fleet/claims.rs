//! Who has which machine, who is in line for it, and who stands back.

use drover_guard::{Rival, Standing};
use drover_model::{DeploymentId, Hold, Node, NodeState};
use drover_store::{Admission, Blocker, Candidacy, Obstruction, undoing};

use super::hosts::work_on;
use super::{Deployment, Flaw, Fleet, arrival};

pub(super) struct Claim {
    pub(super) uid: String,
    pub(super) address: String,
    is_held: bool,
}

impl Claim {
    pub(super) fn of(node: &Node) -> Self {
        Self { uid: node.uid.clone(), address: node.target.address(), is_held: false }
    }

    fn is_for_the_machine_of(&self, other: &Self) -> bool {
        self.address == other.address
            && (self.address != drover_model::Target::LOCAL_ADDRESS || self.uid == other.uid)
    }
}

impl Deployment {
    pub(super) fn has_open(&self, uid: &str) -> bool {
        self.ledger.plan().find_node(uid).is_some_and(|node| !self.ledger.node(node).state.is_final())
    }

    fn lacks_nodes(&self) -> bool {
        self.ledger.lacks_nodes() && !self.ledger.has_ended()
    }

    fn is_rollback(&self) -> bool {
        self.plan.terms.rolls_back.is_some()
    }

    fn obstruction(&self) -> Obstruction {
        if self.standing.is_some() { Obstruction::StandsBack } else { Obstruction::Busy }
    }

    /// What it is to a deployment that wants some of its machines.
    fn as_rival_of(&self, this: &Self) -> Option<(Rival, Blocker)> {
        let is_wanted = |theirs: &&Claim| {
            this.claims.iter().any(|ours| !ours.is_held && ours.is_for_the_machine_of(theirs))
        };
        let claim = self.claims.iter().filter(is_wanted).min_by_key(|claim| (!claim.is_held, &claim.uid))?;
        let is_earlier = arrival(self.id()) < arrival(this.id());
        let is_ahead = match (self.is_rollback(), this.is_rollback()) {
            (true, false) => true,
            (false, true) => false,
            (true, true) => is_earlier,
            (false, false) => is_earlier && self.lacks_nodes(),
        };
        let rival = Rival {
            deployment: self.id(),
            has_host: claim.is_held || self.is_rollback() && self.standing.is_none(),
            standing: self.standing.clone().unwrap_or_default(),
            work: self.plan.purpose().work,
        };
        let blocker =
            Blocker { deployment: self.id(), uid: claim.uid.clone(), obstruction: self.obstruction() };
        (claim.is_held || is_ahead).then_some((rival, blocker))
    }
}

impl Fleet {
    pub(crate) fn admission(&mut self, candidacy: Candidacy<'_>) -> Admission {
        let id = candidacy.deployment;
        self.step_forward(candidacy);
        let blocker = self.take_nodes(candidacy);
        self.note_wait(id, blocker.clone());
        let overtaken = match (blocker, candidacy.plan.terms.retry) {
            (Some(blocker), _) => return Admission::Blocked(blocker),
            _ if !candidacy.plan.gives_way_to_newer_work() => Vec::new(),
            (None, Some(_)) if self.flaw == Some(Flaw::RetryIsJudgedOnlyOnAcceptance) => Vec::new(),
            (None, Some(retry)) => self.overtaken(retry.original, id),
            (None, None) => self.overtaken(id, id),
        };
        undoing(&overtaken).map_or(Admission::Admitted, Admission::Declined)
    }

    /// None for a rollback and its retries.
    fn first_arrival(&self, deployment: &Deployment) -> Option<usize> {
        match deployment.plan.terms.retry {
            Some(retry) => self.first_arrival(self.deployment(retry.original)),
            None => (!deployment.is_rollback()).then(|| arrival(deployment.id())),
        }
    }

    pub(crate) fn note_wait(&mut self, id: DeploymentId, blocker: Option<Blocker>) {
        let own = self.update(id);
        own.waiting_for = blocker.filter(|_| !own.ledger.has_ended());
    }

    pub(crate) fn may_proceed(&self, id: DeploymentId) -> bool {
        let is_gone = |blocker: &Blocker| {
            let other = self.deployment(blocker.deployment);
            other.id() == id
                || other.obstruction() != blocker.obstruction
                || other.claims.iter().all(|claim| claim.uid != blocker.uid)
        };
        let own = self.deployment(id);
        own.room_seen.is_some_and(|seen| seen != self.room_changes) || own.waiting_for.iter().any(is_gone)
    }

    pub(crate) fn overtaken(
        &self,
        original: DeploymentId,
        unfinished: DeploymentId,
    ) -> Vec<(String, DeploymentId)> {
        let (first, ledger) = (self.deployment(original), &self.deployment(unfinished).ledger);
        let since = first.began_at.unwrap_or(first.accepted_at);
        let left = ledger.plan().members().filter(|&(ix, _)| match ledger.node(ix).state {
            NodeState::Ready => false,
            state => !state.is_final() || original == unfinished && ledger.has_ended(),
        });
        let is_newer_release = |other: &Deployment| {
            other.plan.purpose().work == first.plan.purpose().work
                && self
                    .first_arrival(other)
                    .zip(self.first_arrival(first))
                    .is_some_and(|(other, own)| other > own)
        };
        let later = |(_, node): (_, &Node)| {
            let is_later = |other: &&Deployment| {
                other.plan.terms.rehearsal.is_none()
                    && work_on(&other.ledger, node)
                        .is_some_and(|at| first.ledger.has_ended() && at > since || is_newer_release(other))
            };
            Some((node.uid.clone(), self.deployments.iter().rfind(is_later)?.id()))
        };
        left.filter_map(later).collect()
    }

    pub(crate) fn stand_back(
        &mut self,
        id: DeploymentId,
        standing: Option<&Standing>,
        holds: &[Hold],
        changes: Option<i64>,
    ) {
        let own = self.update(id);
        if !own.lacks_nodes() {
            return;
        }
        (own.stands_back, own.waiting_for, own.has_passed, own.applicant) = (true, None, None, None);
        (own.room_seen, own.standing, own.waits) = (changes, standing.cloned(), holds.to_vec());
        let kept = std::mem::take(&mut own.claims).into_iter();
        let kept = kept.filter(|claim| standing.is_some() && own.has_open(&claim.uid));
        own.claims = kept.map(|claim| Claim { is_held: false, ..claim }).collect();
    }

    pub(super) fn give_up(&mut self, id: DeploymentId) {
        let own = self.update(id);
        (own.waiting_for, own.room_seen, own.standing, own.applicant) = (None, None, None, None);
        (own.claims, own.waits) = (Vec::new(), Vec::new());
        self.keep_room_of(id, &Default::default());
        self.note_change();
    }

    fn step_forward(&mut self, Candidacy { deployment, plan, nodes, .. }: Candidacy<'_>) {
        let own = self.update(deployment);
        if !own.stands_back || own.ledger.has_ended() {
            return;
        }
        (own.stands_back, own.room_seen, own.waits) = (false, None, Vec::new());
        own.standing = own.ledger.yielded().map(|_| Standing::Due);
        for node in nodes.iter().map(|&node| plan.node(node)) {
            if own.claims.iter().all(|claim| claim.uid != node.uid) {
                own.claims.push(Claim::of(node));
            }
        }
    }

    fn take_nodes(
        &mut self,
        Candidacy { deployment, plan, guards, now, .. }: Candidacy<'_>,
    ) -> Option<Blocker> {
        let others = self.deployments.iter().rev().filter(|other| other.id() != deployment);
        let (rivals, blockers): (Vec<_>, Vec<_>) =
            others.filter_map(|other| other.as_rival_of(self.deployment(deployment))).unzip();
        let place = guards.find_place(&self.situation(now), deployment, plan, &rivals);
        let blocking = place.blockers.iter().map(|&rival| &blockers[rival]);
        let blocker = blocking.min_by_key(|blocker| blocker.obstruction == Obstruction::Busy).cloned();
        let own = self.update(deployment);
        if blocker.is_none() && own.claims.iter().any(|claim| !claim.is_held) {
            own.claims.iter_mut().for_each(|claim| claim.is_held = true);
            (own.standing, own.has_passed) = (None, place.passed);
        }
        blocker
    }
}
