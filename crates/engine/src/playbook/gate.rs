//! What keeps a host from the first task of its play: a lack of room, or an operator who wants no further host begun.

use std::collections::VecDeque;

use drover_model::playbook::Strategy;
use drover_model::{Event, Ledger, NodeIx, Room};

use super::host::Phase;
use super::rollout::{BatchRun, Rollout};
use crate::Guarded;

/// None of this is journalled. A replay leaves the hosts at their first tasks, and they are turned away again.
#[derive(Clone, Default)]
pub(super) struct Gate {
    pub(super) guarded: Guarded,
    /// The hosts that it has turned away, in order.
    pub(super) waiting: VecDeque<NodeIx>,
    /// The batch whose hosts are known to have all their room.
    cleared: Option<usize>,
}

impl Gate {
    /// Whether a batch whose hosts go down together lacks room for one of them.
    pub(super) fn holds_batch(&mut self, rollout: &Rollout, ledger: &Ledger) -> bool {
        if self.cleared == Some(rollout.frontier) || rollout.batch.is_none() {
            return false;
        }
        let holds = self.lacking_in_batch(rollout, ledger).next().is_some();
        self.cleared = (!holds).then_some(rollout.frontier);
        holds
    }

    /// A host that is turned away must be brought back from `waiting`.
    pub(super) fn lets_through(&mut self, rollout: &Rollout, ledger: &Ledger, node: NodeIx) -> bool {
        // A host that was forgiven may have begun, and yet lack room.
        let is_in_soak = rollout.batch.as_ref().is_some_and(|run| run.soak.is_some());
        let may_work = || {
            (rollout.has_begun(node) || ledger.may_begin_hosts()) && !self.lacks_room(rollout, ledger, node)
        };
        let passes = rollout.host(node).work().is_none() || is_in_soak || may_work();
        self.waiting.extend((!passes).then_some(node));
        passes
    }

    pub(super) fn wanted_room(&self, rollout: &Rollout, ledger: &Ledger) -> Vec<Vec<NodeIx>> {
        if rollout.batch.is_none() || self.guarded.is_empty() {
            return Vec::new();
        }
        let together = Vec::from_iter(self.lacking_in_batch(rollout, ledger));
        if !together.is_empty() {
            return vec![together];
        }
        let is_keen =
            |&&node: &&NodeIx| rollout.host(node).work().is_some() && self.lacks_room(rollout, ledger, node);
        self.waiting.iter().filter(is_keen).map(|&node| vec![node]).collect()
    }

    /// Whether the host, or the batch that it goes down with, lacks room.
    pub(super) fn is_in_the_way_of(&self, rollout: &Rollout, ledger: &Ledger, node: NodeIx) -> bool {
        rollout.host(node).is_in_progress()
            && !rollout.has_begun(node)
            && (self.lacks_room(rollout, ledger, node)
                || self.lacking_in_batch(rollout, ledger).next().is_some())
    }

    fn lacking_in_batch<'a>(
        &'a self,
        rollout: &'a Rollout,
        ledger: &'a Ledger,
    ) -> impl Iterator<Item = NodeIx> + 'a {
        let is_whole = !matches!(rollout.play().strategy, Strategy::Window(_)) && !self.guarded.is_empty();
        let is_fresh = rollout.batch.as_ref().is_some_and(|run| !run.has_begun && run.soak.is_none());
        let members = if is_whole && is_fresh { rollout.members() } else { &[] };
        members.iter().copied().filter(move |&node| {
            rollout.host(node).is_in_progress() && self.lacks_room(rollout, ledger, node)
        })
    }

    fn lacks_room(&self, rollout: &Rollout, ledger: &Ledger, node: NodeIx) -> bool {
        let status = ledger.node(node);
        !status.has_room()
            && !status.state.is_final()
            && !rollout.play().is_harmless
            && self.guarded.contains(&rollout.plan.node(node).uid)
    }
}

impl Rollout {
    /// Hosts that move in step begin together.
    fn has_begun(&self, node: NodeIx) -> bool {
        let is_shared =
            |run: &BatchRun| run.soak.is_some() || run.has_begun && self.play().strategy == Strategy::Linear;
        self.host(node).has_begun || self.batch.as_ref().is_some_and(is_shared)
    }

    pub(super) fn note_begun(&mut self, node: NodeIx) {
        self.host_mut(node).has_begun = true;
        self.batch.iter_mut().for_each(|run| run.has_begun = true);
    }

    /// Only a play's last soak is worth waiting for, since no host is ready without that one.
    pub(super) fn is_at_rest(&self) -> bool {
        match &self.batch {
            None => true,
            Some(run) if run.soak.is_some() => !self.is_last_batch_of_play(),
            Some(_) => {
                !self.members().iter().any(|&node| self.host(node).is_in_progress() && self.has_begun(node))
            }
        }
    }

    /// The event for a host that has room, once it has finished its play, or has failed and cannot end yet.
    pub(super) fn room_to_return(&self, ledger: &Ledger, node: NodeIx) -> Option<Event> {
        let host = self.host(node);
        if !ledger.node(node).has_room() {
            return None;
        } else if !host.is_live() {
            let lingers = matches!(host.phase, Phase::Out)
                && ledger.node(node).running_task().is_none()
                && self.fate(node, ledger.stop().is_some()).is_none();
            return lingers.then(|| match ledger.node(node).room {
                Room::Used => Event::RoomForfeited { node },
                _ => Event::RoomReturned { node, is_mended: false },
            });
        }
        let is_as_good_as_out = || {
            ledger.stop().is_some()
                && matches!(host.phase, Phase::Moving)
                && host.position.is_finished(self.playbook(), self.play())
        };
        let is_mended =
            host.last_batch.is_some_and(|last| last < self.frontier + usize::from(self.batch.is_some()));
        (matches!(host.phase, Phase::Out) || is_as_good_as_out())
            .then_some(Event::RoomReturned { node, is_mended })
    }
}
