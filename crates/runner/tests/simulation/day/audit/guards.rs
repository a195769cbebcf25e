//! No host is touched without its approvals, while it is closed, or beyond its guards' room.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::CommandKind;

use super::{Audit, GRACE, Step};
use crate::day::diary::{CLOSED, Cause, MINUTE, Mode, Rule, Time};

/// What the steps so far say of one machine.
#[derive(Default)]
pub(super) struct Condition {
    /// Since when it is down under a guard, and the order that took it down.
    pub(super) down: Option<(Time, usize)>,
    released_at: Option<Time>,
    /// It may count as down or not: several playbooks had failed on it and only one of them has passed since, or it
    /// became guarded around the time of its last step.
    is_doubtful: bool,
    /// The orders that have begun on it since it was last mended.
    unfinished: BTreeSet<usize>,
}

enum Moment<'a> {
    Begins(&'a Step),
    Finishes(&'a Step),
    View(&'a [String]),
    Release(&'a str),
}

impl<'a> Audit<'a> {
    /// The forms of each guard that has had the machine all the time from the unit's decision to the step.
    fn guards_over(&self, machine: &str, step: &Step) -> Vec<Vec<&Rule>> {
        let forms = |guard| Vec::from_iter(self.diary.forms(guard, self.decided_at(step), step.at));
        let binds =
            |rule: &&Rule| rule.hosts.contains(&machine) && self.order(step).overrides != Some(rule.name);
        (0..2).map(forms).filter(|forms| forms.iter().all(binds)).collect()
    }

    pub(super) fn expect_leave(&self, step: &Step) {
        let order = self.order(step);
        assert!(order.mode != Mode::Check || step.name == "note", "a check has changed a host: {step}");
        for forms in self.guards_over(&step.on, step) {
            let is_approved = self.diary.remarks.iter().any(|it| {
                (it.order, it.kind) == (step.order, CommandKind::Approve)
                    && it.at <= step.at
                    && it.by != order.by
                    && it.hold.as_ref().is_some_and(|(_, name)| name.ends_with(forms[0].name))
            });
            let is_excused = is_approved || matches!(order.cause, Cause::Rollback { .. });
            assert!(
                is_excused || !forms.iter().all(|it| it.needs_approval),
                "touched without approval: {step}"
            );
            if order.mode == Mode::HarmlessExec {
                continue;
            }
            assert!(!forms.iter().all(|it| it.is_frozen), "touched during a freeze: {step}");
            let is_within =
                |&(from, to): &(Time, Time)| from * MINUTE <= self.decided_at(step) && step.at < to * MINUTE;
            let is_closed = forms.iter().all(|it| it.has_windows) && CLOSED.iter().any(is_within);
            assert!(!is_closed, "touched outside its windows: {step}");
        }
    }

    /// Gives each machine's condition at the end of the day.
    pub(super) fn expect_room(&self) -> BTreeMap<&'a str, Condition> {
        let steps = self.steps.iter().filter(|step| self.takes_down(step));
        let mut moments = Vec::from_iter(steps.clone().map(|step| (step.at, Moment::Begins(step))));
        moments.extend(
            steps.filter(|step| self.finishes(step)).map(|step| (step.until, Moment::Finishes(step))),
        );
        moments.extend(self.diary.views.iter().map(|(at, down)| (*at, Moment::View(down))));
        moments.extend(self.diary.releases.iter().map(|(at, host)| (*at, Moment::Release(host))));
        moments.sort_by_key(|&(at, _)| at);
        let (mut machines, mut begun) = (BTreeMap::<&str, Condition>::new(), BTreeSet::new());
        for (at, moment) in moments {
            match moment {
                Moment::Begins(step) => {
                    if begun.insert((step.order, &step.host)) {
                        self.expect_room_for(step, &machines);
                    }
                    let own = machines.entry(&step.host).or_default();
                    own.unfinished.insert(step.order);
                    if self.is_guarded(&step.host, at - GRACE, at) {
                        own.down.get_or_insert((at, step.order));
                    } else if [at, step.until].iter().any(|&at| self.is_guarded(&step.host, at, at)) {
                        own.is_doubtful = true;
                    }
                }
                Moment::Finishes(step) => {
                    let own = machines.entry(&step.host).or_default();
                    if self.mends(step, own) {
                        let order = self.order(step);
                        let is_other_work = |&other: &usize| {
                            other != step.order
                                && (order.mode == Mode::Exec
                                    || self.diary.orders[other].book.file != order.book.file)
                        };
                        let is_doubtful = order.cause == Cause::Submit
                            && (own.is_doubtful || own.unfinished.iter().any(is_other_work));
                        let unfinished = if is_doubtful { own.unfinished.clone() } else { BTreeSet::new() };
                        *own = Condition { is_doubtful, unfinished, ..Condition::default() };
                    }
                    own.unfinished.remove(&step.order);
                }
                Moment::View(shown) => {
                    // A release does not take away the room of a unit that is waiting to begin on the host.
                    for (host, own) in machines.iter_mut().filter(|(_, own)| own.released_at.is_some()) {
                        own.is_doubtful |= own.down.is_none() && shown.iter().any(|it| it == host);
                    }
                    for (host, _) in machines.iter().filter(|(_, own)| own.down.is_some()) {
                        assert!(
                            shown.iter().any(|it| it == host),
                            "more hosts are down than the record says: {host} is at {at}"
                        );
                    }
                }
                Moment::Release(host) => {
                    let own = machines.entry(host).or_default();
                    (own.down, own.released_at, own.is_doubtful) = (None, Some(at), false);
                }
            }
        }
        machines
    }

    fn is_guarded(&self, machine: &str, from: Time, to: Time) -> bool {
        (0..2).any(|guard| self.diary.forms(guard, from, to).all(|rule| rule.hosts.contains(&machine)))
    }

    fn mends(&self, step: &Step, condition: &Condition) -> bool {
        let order = self.order(step);
        let is_same_work =
            |&other: &usize| other != step.order && self.diary.orders[other].book.file == order.book.file;
        condition.down.is_none_or(|(_, by)| by == step.order)
            || order.cause != Cause::Submit
            || order.mode == Mode::Deploy && condition.unfinished.iter().any(is_same_work)
            || !self.is_guarded(&step.host, self.decided_at(step), step.at)
    }

    fn expect_room_for(&self, step: &Step, machines: &BTreeMap<&str, Condition>) {
        let decided_at = self.decided_at(step);
        let was_down =
            |own: &Condition| own.down.is_some() || own.is_doubtful || own.released_at >= Some(decided_at);
        if machines.get(&*step.host).is_some_and(was_down) {
            return;
        }
        for forms in self.guards_over(&step.host, step) {
            // One that went down after the decision, and did not have to ask this guard, could not be foreseen.
            let counts = |host: &str, (since, by): (Time, usize)| {
                let had = |rule: &Rule| rule.hosts.contains(&host);
                let has_asked = self.diary.orders[by].overrides != Some(forms[0].name);
                forms.iter().all(|rule| had(rule)) && (since < decided_at || has_asked)
            };
            let others =
                machines.iter().filter(|(host, own)| own.down.is_some_and(|down| counts(host, down)));
            let others = Vec::from_iter(others.map(|(host, _)| host));
            let fits = forms.iter().any(|rule| others.len() < rule.max_down);
            assert!(fits, "more hosts are down than the guard allows: {others:?} were, when {step}");
        }
    }
}
