//! What keeps a host from the first task of its play, and a task from a host that is not its own: their guards, or an
//! operator who wants no further host begun.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use drover_guard::{Guard, Guards, UnitKind};
use drover_model::playbook::{Launch, Strategy};
use drover_model::{Event, Ledger, NodeIx, Room};
use serde::{Deserialize, Serialize};

use super::host::Phase;
use super::rollout::{BatchRun, Rollout};
use crate::Unit;

/// None of this is journalled. A replay leaves the hosts where they stood, and they are turned away again.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Gate {
    #[serde(skip)]
    pub(super) guards: Arc<Guards>,
    /// The hosts that it has turned away from their first task, in order.
    pub(super) waiting: VecDeque<NodeIx>,
    /// The hosts whose task waits to act on a host that it does not take down, each with that host's guards.
    pub(super) visitors: BTreeMap<NodeIx, Vec<String>>,
    /// Those whose last request to visit has not been granted. A change of the guards may leave none missing for them,
    /// while what the others have said is out of date.
    pub(super) unanswered: BTreeSet<NodeIx>,
    /// The hosts that had begun when they became guarded.
    begun: Vec<NodeIx>,
    /// The batch that is known to have all that it needs.
    cleared: Option<usize>,
}

impl Gate {
    /// The hosts that it had turned away must be looked at again.
    pub(super) fn set_guards(&mut self, rollout: &Rollout, guards: &Arc<Guards>) {
        let has_begun = |&node: &NodeIx| rollout.host(node).is_in_progress() && rollout.has_begun(node);
        self.begun = rollout.members().iter().copied().filter(has_begun).collect();
        (self.guards, self.cleared) = (Arc::clone(guards), None);
    }

    /// Whether a batch whose hosts go down together may not begin yet.
    pub(super) fn holds_batch(&mut self, rollout: &Rollout, ledger: &Ledger) -> bool {
        if self.cleared == Some(rollout.frontier) || rollout.batch.is_none() {
            return false;
        }
        let holds = self.unit_of_batch(rollout, ledger).is_some();
        self.cleared = (!holds).then_some(rollout.frontier);
        holds
    }

    /// A host that is turned away must be brought back from `waiting`.
    pub(super) fn lets_through(&mut self, rollout: &Rollout, ledger: &Ledger, node: NodeIx) -> bool {
        let is_in_soak = rollout.batch.as_ref().is_some_and(|run| run.soak.is_some());
        let may_work = || {
            (rollout.has_begun(node) || ledger.may_begin_hosts())
                && self.unit_of_host(rollout, ledger, node).is_none()
        };
        let passes = rollout.host(node).work().is_none() || is_in_soak || may_work();
        self.waiting.extend((!passes).then_some(node));
        passes
    }

    /// The guards that have to agree before this attempt starts, and have not.
    pub(super) fn guards_to_ask(
        &self,
        rollout: &Rollout,
        ledger: &Ledger,
        node: NodeIx,
        launch: &Launch,
    ) -> Vec<String> {
        let (plan, is_harmless, is_check) =
            (&rollout.plan, rollout.play().is_harmless, rollout.playbook().is_check);
        let is_free = if is_harmless { is_check } else { launch.only_looks };
        let host = match &launch.delegate {
            _ if self.guards.list.is_empty() || is_free => return Vec::new(),
            Some(delegate) => self.guards.identify(delegate, &launch.target.address()).name,
            None if is_check || is_harmless => self.guards.identify_member(plan, node).name,
            None => return Vec::new(),
        };
        let is_approved = |guard: &Guard| {
            guard.quorum.is_none()
                || ledger.guards_consulted().contains(&guard.name) && !ledger.awaits_approval()
        };
        let has_agreed =
            |guard: &Guard| rollout.may_visit(node, &guard.name) || is_harmless && is_approved(guard);
        let binding = || self.guards.list.iter().filter(|guard| !plan.terms.overrides.contains(&guard.name));
        let missing = |guard: &&Guard| guard.has(host) && !has_agreed(guard);
        let has_to_wait = self.unanswered.contains(&node) || binding().any(|guard| missing(&guard));
        if is_harmless || rollout.has_acted(ledger, node) || !has_to_wait {
            return binding().filter(missing).map(|guard| guard.name.clone()).collect();
        }
        // What the others have said would be out of date after the wait, and nothing is lost by asking again.
        let own = self.guards.identify_member(plan, node).name;
        let all = binding().filter(|guard| {
            guard.has(host) || guard.has(own) && !is_check || rollout.may_visit(node, &guard.name)
        });
        all.map(|guard| guard.name.clone()).collect()
    }

    pub(super) fn wanted_room(&self, rollout: &Rollout, ledger: &Ledger) -> Vec<Unit> {
        if rollout.batch.is_none() || self.guards.list.is_empty() {
            return Vec::new();
        } else if let Some(batch) = self.unit_of_batch(rollout, ledger) {
            return vec![batch];
        }
        let is_uncounted = |&node: &NodeIx| {
            rollout.host(node).is_in_progress()
                && is_begun_unguarded(rollout, ledger, node)
                && self.lacks_room(rollout, ledger, node)
                // It waits for nobody, so it would take the room of whoever has the real host down.
                && !self.guards.identify_member(&rollout.plan, node).is_namesake
        };
        let begun = Unit::of(self.begun.iter().copied().filter(is_uncounted).collect(), UnitKind::Begun);
        let kind = if rollout.play().is_harmless { UnitKind::Harmless } else { UnitKind::Changing };
        let visits = self.visitors.iter().map(|(&first, guards)| Unit {
            first,
            down: Vec::new(),
            visits: guards.clone(),
            kind,
            is_under_way: false,
        });
        let keen = self.waiting.iter().filter(|&&node| rollout.host(node).work().is_some());
        let hosts = keen.filter_map(|&node| self.unit_of_host(rollout, ledger, node));
        begun.into_iter().chain(visits).chain(hosts).collect()
    }

    /// Whether the host, or the batch that it goes down with, may not begin yet.
    pub(super) fn is_in_the_way_of(&self, rollout: &Rollout, ledger: &Ledger, node: NodeIx) -> bool {
        rollout.host(node).is_in_progress()
            && !rollout.has_begun(node)
            && (self.unit_of_host(rollout, ledger, node).is_some()
                || self.unit_of_batch(rollout, ledger).is_some())
    }

    /// What a batch lacks that has not begun, unless each of its hosts is a unit by itself.
    fn unit_of_batch(&self, rollout: &Rollout, ledger: &Ledger) -> Option<Unit> {
        let is_fresh = rollout.batch.as_ref().is_some_and(|run| !run.has_begun && run.soak.is_none());
        if !is_fresh || rollout.has_window() || self.guards.list.is_empty() {
            return None;
        }
        let members = rollout.members().iter().copied().filter(|&node| rollout.host(node).is_in_progress());
        let first = members.clone().next()?;
        // A guard may have grown since some of them got room. Only the whole batch shows whether it can ever fit.
        let is_short = members.clone().any(|node| self.lacks_room(rollout, ledger, node));
        let is_down = |&node: &NodeIx| ledger.node(node).has_room() || self.lacks_room(rollout, ledger, node);
        self.unit(rollout, first, members.filter(|node| is_short && is_down(node)).collect())
    }

    /// What one host lacks. One that was forgiven may have begun, and yet lack room.
    fn unit_of_host(&self, rollout: &Rollout, ledger: &Ledger, node: NodeIx) -> Option<Unit> {
        if self.guards.list.is_empty() {
            return None;
        }
        let lacks_room = !is_begun_unguarded(rollout, ledger, node) && self.lacks_room(rollout, ledger, node);
        let is_due = lacks_room || rollout.has_window() && !rollout.has_begun(node);
        is_due.then(|| self.unit(rollout, node, Vec::from_iter(lacks_room.then_some(node))))?
    }

    /// A unit asks at its start to visit the guards of its own hosts, and those that earlier units of its play have
    /// visited. It would otherwise have to wait for them with its hosts down.
    fn unit(&self, rollout: &Rollout, first: NodeIx, down: Vec<NodeIx>) -> Option<Unit> {
        let visited =
            rollout.visited.get(&rollout.playbook().batches[rollout.frontier].play).into_iter().flatten();
        let hosts = self.guards.names(&rollout.plan, down.iter().copied());
        let own = self.guards.over(&hosts, &rollout.plan.terms.overrides).map(|guard| &guard.name);
        let unasked =
            BTreeSet::from_iter(visited.chain(own).filter(|guard| !rollout.may_visit(first, guard)));
        let visits = Vec::from_iter(unasked.into_iter().cloned());
        (!down.is_empty() || !visits.is_empty()).then_some(Unit {
            first,
            down,
            visits,
            kind: UnitKind::Changing,
            is_under_way: rollout.has_begun(first),
        })
    }

    fn lacks_room(&self, rollout: &Rollout, ledger: &Ledger, node: NodeIx) -> bool {
        let status = ledger.node(node);
        !status.has_room()
            && !status.state.is_final()
            && !rollout.play().is_harmless
            && self.guards.protects(&rollout.plan, node)
    }
}

/// Such a host finishes its play, since holding it back would only leave it down for longer.
fn is_begun_unguarded(rollout: &Rollout, ledger: &Ledger, node: NodeIx) -> bool {
    ledger.node(node).room == Room::Unasked && rollout.has_begun(node)
}

impl Rollout {
    fn has_window(&self) -> bool {
        matches!(self.play().strategy, Strategy::Window(_))
    }

    /// Whether an attempt has been made for the host's unit.
    fn has_acted(&self, ledger: &Ledger, node: NodeIx) -> bool {
        match self.has_window() {
            true => ledger.node(node).is_touched_in_play,
            false => self.batch.as_ref().is_some_and(|run| run.has_acted),
        }
    }

    fn may_visit(&self, node: NodeIx, guard: &str) -> bool {
        let unit = self.has_window().then_some(node);
        self.batch.as_ref().and_then(|run| run.visits.get(&unit)).is_some_and(|guards| guards.contains(guard))
    }

    pub(super) fn note_visits(&mut self, visits: &[(NodeIx, String)]) {
        for (node, guard) in visits.iter().filter(|_| self.batch.is_some()).collect::<Vec<_>>() {
            let (unit, play) =
                (self.has_window().then_some(*node), self.playbook().batches[self.frontier].play);
            self.run().visits.entry(unit).or_default().insert(guard.clone());
            // Only a task that is under way shows that the play acts on the guard's hosts.
            if !self.play().is_harmless && self.host(*node).work().is_some_and(|work| work.started) {
                self.visited.entry(play).or_default().insert(guard.clone());
            }
        }
    }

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
