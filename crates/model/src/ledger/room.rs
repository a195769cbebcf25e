//! Which nodes a deployment has touched or taken down, and what follows from that once it ends.

use std::collections::HashSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::apply::{Applied, require};
use super::{IllegalEvent, Ledger, NodeStatus};
use crate::playbook::Play;
use crate::{DeploymentState, NodeIx, NodeState, Plan, Program, Terms};

/// What the guards have allowed a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Room {
    Unasked,
    /// It may go down, and nothing has worked on it since.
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
        self.is_touched
            && matches!(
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

    /// The uids of the hosts that a rollback is due for, now that the deployment has ended.
    pub fn hosts_to_roll_back(&self) -> HashSet<&str> {
        let is_due = self.state() == DeploymentState::Error && !self.is_killing();
        let touched = self.plan.members().filter(|&(node, _)| is_due && self.node(node).is_touched);
        touched.map(|(_, node)| node.uid.as_str()).collect()
    }

    /// Makes a rollback of `plan`, for those of its hosts that `is_wanted` accepts. It keeps the plan's labels.
    pub fn rollback(&self, plan: &Plan, is_wanted: impl Fn(&str) -> bool) -> Option<Plan> {
        let (failed, mut plan) = (&self.plan.terms, plan.restricted(is_wanted)?);
        if let Program::Playbook(playbook) = &mut plan.program {
            // An earlier retry begins anew.
            Arc::make_mut(playbook).inherited = Some(Default::default());
        }
        let Terms { labels, playbook, listed_addresses, .. } = plan.terms;
        let undone = failed.labels.keys().filter(|key| !labels.contains_key(*key));
        plan.terms = Terms {
            submitter: failed.submitter.clone(),
            overrides: failed.overrides.clone(),
            rehearsal: failed.rehearsal,
            rolls_back: Some(self.id),
            approved_guards: self.approved_guards(),
            undone_labels: undone.map(|key| (key.clone(), self.id)).collect(),
            labels,
            playbook,
            listed_addresses,
            job: failed.job.clone(),
            guard_members: failed.guard_members.clone(),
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
        for node in hosts {
            let status = &mut self.nodes[node.index()];
            (status.is_exposed, status.is_touched_in_play) = (status.is_exposed || !is_harmless, false);
        }
        Ok(())
    }

    pub(super) fn touch(&mut self, node: NodeIx) {
        if self.play().is_some_and(|play| play.is_harmless) {
            return;
        }
        let status = &mut self.nodes[node.index()];
        (status.is_touched, status.is_touched_in_play) = (true, true);
        if status.room == Room::Taken {
            status.room = Room::Used;
        }
    }

    pub(super) fn take_room(
        &mut self,
        nodes: &[NodeIx],
        unused: &[NodeIx],
        kept_broken: &[NodeIx],
    ) -> Applied {
        require(unused.iter().all(|node| node.index() < self.nodes.len()), "no such node")?;
        self.grants += 1;
        for &node in nodes {
            let status = self.open_node(node)?;
            status.room = if status.is_touched_in_play { Room::Used } else { Room::Taken };
        }
        kept_broken.iter().try_for_each(|&node| self.open_node(node).map(|status| status.stays_broken = true))
    }

    pub(super) fn leave_room(&mut self, node: NodeIx, room: Room) -> Applied {
        let status = self.open_node(node)?;
        require(status.has_room(), "the node has no room to return")?;
        status.room = room;
        Ok(())
    }
}
