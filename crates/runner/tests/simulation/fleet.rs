//! What deployments share in the store, and a witness that tells from their tasks alone which hosts are down.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use drover_guard::{Grant, Guards, Situation, Standing};
use drover_model::{DeploymentId, Event, Plan, TaskStatus, Timestamp};
use drover_store::{HostChange, Queue, RoomRequest};

#[derive(Default)]
pub(crate) struct Fleet {
    pub(crate) guards: std::sync::Arc<Guards>,
    /// On purpose, to show that the witness notices.
    pub(crate) is_blind_to_others: bool,
    /// The deployments whose last request was answered with a reason to wait.
    pub(crate) waiting: BTreeSet<DeploymentId>,
    pub(crate) has_refused: bool,
    situation: Situation,
    claims: BTreeMap<String, DeploymentId>,
    seen_down: BTreeSet<String>,
}

impl Fleet {
    pub(crate) fn claim(&mut self, id: DeploymentId, plan: &Plan) -> bool {
        let is_free =
            plan.members().all(|(_, node)| self.claims.get(&node.uid).is_none_or(|&holder| holder == id));
        self.claims.extend(plan.members().filter(|_| is_free).map(|(_, node)| (node.uid.clone(), id)));
        self.note_wait(id, !is_free);
        is_free
    }

    pub(crate) fn queue(&self, now: Timestamp) -> Queue {
        Queue { situation: Situation { now, ..self.situation.clone() }, stalled: Vec::new(), changes: 0 }
    }

    pub(crate) fn stand_back(&mut self, id: DeploymentId, standing: Option<&Standing>) {
        self.claims.retain(|_, holder| *holder != id);
        self.situation.applicants.retain(|applicant| applicant.deployment != id);
        self.note_wait(id, standing.is_some());
    }

    pub(crate) fn take_room(
        &mut self,
        id: DeploymentId,
        RoomRequest { guards, request, now }: RoomRequest<'_>,
    ) -> Grant {
        let earlier = self.situation.applicants.extract_if(.., |it| it.deployment == id).next();
        let mut own = request.clone();
        own.applicant.take_places(&earlier.map(|it| it.units).unwrap_or_default(), now);
        let mut seen = self.queue(now).situation;
        seen.down.retain(|_, down| !self.is_blind_to_others || down.busy_in == Some(id));
        let grant = guards.grant(seen, &mut own, None);
        for host in grant.units.iter().flat_map(|&unit| &request.applicant.units[unit].hosts) {
            self.situation.down.entry(host.clone()).or_default().busy_in = Some(id);
        }
        self.situation.applicants.push(own.applicant);
        self.has_refused |= !grant.holds.is_empty();
        self.note_wait(id, !grant.holds.is_empty());
        grant
    }

    pub(crate) fn keep_room_of(&mut self, id: DeploymentId, uids: &HashSet<&str>) {
        for (_, down) in self.situation.down.iter_mut().filter(|(uid, _)| !uids.contains(uid.as_str())) {
            down.busy_in.take_if(|busy| *busy == id);
        }
        self.tidy();
    }

    pub(crate) fn commit(&mut self, id: DeploymentId, plan: &Plan, events: &[Event], changes: &[HostChange]) {
        if self.guards.list.is_empty() {
            return;
        }
        events.iter().for_each(|event| self.witness(plan, event));
        for change in changes {
            let down = self.situation.down.entry(plan.node(change.node).uid.clone()).or_default();
            down.busy_in.take_if(|busy| *busy == id);
            down.broken_in = change.is_broken.then_some(id).or(down.broken_in).filter(|_| !change.is_mended);
        }
        if matches!(events.last(), Some(Event::Ended { .. })) {
            self.keep_room_of(id, &HashSet::new());
            self.situation.applicants.retain(|applicant| applicant.deployment != id);
            self.claims.retain(|_, holder| *holder != id);
        }
        self.tidy();
    }

    /// As an operator does who has repaired them by hand.
    pub(crate) fn release_broken(&mut self) {
        for (uid, down) in self.situation.down.iter_mut().filter(|(_, down)| down.awaits_repair()) {
            down.broken_in = None;
            self.seen_down.remove(uid);
        }
        self.tidy();
    }

    pub(crate) fn has_broken_hosts(&self) -> bool {
        self.situation.down.values().any(drover_guard::Down::awaits_repair)
    }

    pub(crate) fn has_room_out(&self) -> bool {
        self.situation.down.values().any(|down| down.busy_in.is_some())
    }

    /// Each play takes a host down with a task called `drain`, and brings it up with one called `restore`.
    fn witness(&mut self, plan: &Plan, event: &Event) {
        match *event {
            Event::TaskStarted { node, task } if plan.task_name(task).starts_with("drain") => {
                _ = self.seen_down.insert(plan.node(node).uid.clone())
            }
            Event::TaskEnded { node: Some(node), task, status: TaskStatus::Ready, .. }
                if plan.task_name(task).starts_with("restore") =>
            {
                self.seen_down.remove(&plan.node(node).uid);
            }
            _ => {}
        }
        for guard in &self.guards.list {
            let zones = Vec::from_iter(self.seen_down.iter().filter_map(|uid| guard.hosts.get(uid)));
            let fits =
                zones.len() <= guard.max_down.unwrap() as usize && zones.iter().all(|&zone| zone == zones[0]);
            assert!(fits, "more hosts are down than the guard allows: {:?}", self.seen_down);
        }
    }

    fn note_wait(&mut self, id: DeploymentId, waits: bool) {
        _ = if waits { self.waiting.insert(id) } else { self.waiting.remove(&id) };
    }

    fn tidy(&mut self) {
        self.situation.down.retain(|_, down| down.busy_in.or(down.broken_in).is_some());
    }
}
