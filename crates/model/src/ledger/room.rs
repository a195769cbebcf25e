//! Which nodes a deployment has touched or taken down, and what follows from that once it ends.

use std::collections::HashSet;
use std::sync::Arc;

use super::apply::{Applied, require};
use super::{IllegalEvent, Ledger, NodeStatus};
use crate::playbook::Play;
use crate::{DeploymentState, NodeIx, NodeState, Plan, Program, Terms};

/// What the guards have allowed a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Room {
    Unasked,
    /// It may go down, and has started no task since.
    Taken,
    Used,
    /// It has been down, and has finished that play.
    Returned,
    /// It has failed while it was down, and the guards know that already.
    Forfeited,
}

impl NodeStatus {
    pub fn has_room(&self) -> bool {
        matches!(self.room, Room::Taken | Room::Used)
    }

    /// Whether it counts as down beyond its end: it has failed, or was cut short after it had begun.
    pub fn is_broken(&self) -> bool {
        matches!(
            (self.state, self.room),
            (NodeState::Error, Room::Used | Room::Returned) | (NodeState::Stopped, Room::Used)
        )
    }
}

impl Ledger {
    /// How often the guards have made room. The next answer that does has the number after this.
    pub fn grants(&self) -> u32 {
        self.grants
    }

    /// The plan that is due now that the deployment has ended, if one is.
    pub fn rollback(&self) -> Option<Plan> {
        let terms = &self.plan.terms;
        let rollback = terms
            .rollback
            .as_ref()
            .filter(|_| self.state() == DeploymentState::Error && !self.is_killing())?;
        let uids = |is_among: fn(&NodeStatus) -> bool| {
            let members = self.plan.members().filter(|&(ix, _)| is_among(self.node(ix)));
            HashSet::<_>::from_iter(members.map(|(_, node)| node.uid.as_str()))
        };
        let (touched, broken) =
            (uids(|node| node.is_touched), uids(|node| node.is_broken() || node.room == Room::Forfeited));
        let mut plan = rollback.plan.restricted(|uid| touched.contains(uid))?;
        if let Program::Playbook(playbook) = &mut plan.program {
            // Until a broken host is mended, a guard may have no room for the others.
            let has_broken = |hosts: &[NodeIx]| {
                hosts.iter().any(|node| broken.contains(plan.nodes[node.index()].uid.as_str()))
            };
            let batches = &mut Arc::make_mut(playbook).batches;
            batches.sort_by_cached_key(|batch| (batch.play, !has_broken(&batch.hosts)));
            batches.iter_mut().for_each(|batch| batch.hosts.sort_by_key(|&node| !has_broken(&[node])));
        }
        let (submitter, overrides) = (terms.submitter.clone(), terms.overrides.clone());
        plan.terms = Terms {
            submitter,
            overrides,
            rehearsal: terms.rehearsal,
            rolls_back: Some(self.id),
            ..Terms::default()
        };
        Some(plan)
    }

    /// That of the batch which began last.
    pub(super) fn play(&self) -> Option<&Play> {
        let playbook = self.plan.playbook()?;
        playbook.plays.get(playbook.batches.get(self.batch?)?.play)
    }

    pub(super) fn begin_batch(&mut self, batch: usize) -> Applied {
        self.batch = Some(batch);
        let is_harmless = self.play().ok_or(IllegalEvent("no such batch"))?.is_harmless;
        let hosts = self.plan.playbook().into_iter().flat_map(|playbook| &playbook.batches[batch].hosts);
        hosts.for_each(|node| self.nodes[node.index()].is_exposed |= !is_harmless);
        Ok(())
    }

    pub(super) fn touch(&mut self, node: NodeIx) {
        let is_harmless = self.play().is_some_and(|play| play.is_harmless);
        let status = &mut self.nodes[node.index()];
        status.is_touched |= !is_harmless;
        if status.room == Room::Taken {
            status.room = Room::Used;
        }
    }

    pub(super) fn take_room(&mut self, nodes: &[NodeIx], unused: &[NodeIx]) -> Applied {
        require(unused.iter().all(|node| node.index() < self.nodes.len()), "no such node")?;
        self.grants += 1;
        nodes.iter().try_for_each(|&node| self.open_node(node).map(|status| status.room = Room::Taken))
    }

    pub(super) fn leave_room(&mut self, node: NodeIx, room: Room) -> Applied {
        let status = self.open_node(node)?;
        require(status.has_room(), "the node has no room to return")?;
        status.room = room;
        Ok(())
    }
}
