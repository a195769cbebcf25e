//! The fleet's record says what happened.

use std::collections::BTreeMap;

use drover_model::{CommandKind, NodeState};

use super::Audit;
use super::guards::Condition;
use crate::day::books::HOSTS;
use crate::day::diary::Cause;
use crate::fleet::{Host, arrival};

impl Audit<'_> {
    pub(super) fn expect_true_record(
        &self,
        record: &BTreeMap<String, Host>,
        seen: &BTreeMap<&str, Condition>,
    ) {
        let (unknown, untouched) = (Host::default(), Condition::default());
        for name in HOSTS {
            let (host, seen) = (record.get(name).unwrap_or(&unknown), seen.get(name).unwrap_or(&untouched));
            let label = host.release.as_ref().map(|(_, value)| value.parse().unwrap());
            assert_eq!(label, self.release_on(name), "the record has another release than {name} has");
            self.expect_last_deployment(name, host);
            match host.down.broken_in.map(arrival) {
                None => assert!(seen.down.is_none(), "more hosts are down than the record says: {name} is"),
                Some(order) => assert!(
                    self.has_left_unfinished(order, name) || self.was_cut_short(order),
                    "the record says that order {order} broke {name}, and it did not"
                ),
            }
        }
    }

    fn has_left_unfinished(&self, order: usize, name: &str) -> bool {
        let last = self.steps.iter().rfind(|step| step.order == order && step.host == name);
        last.is_some_and(|step| self.takes_down(step) && !self.finishes(step))
    }

    /// A stop may cancel a command that is on its way, and then only the host knows that it never began.
    fn was_cut_short(&self, order: usize) -> bool {
        let stops = |kind| matches!(kind, CommandKind::Stop | CommandKind::Kill | CommandKind::Reject);
        self.diary.remarks.iter().any(|it| it.order == order && stops(it.kind))
    }

    fn release_on(&self, name: &str) -> Option<usize> {
        let mut releases = Vec::new();
        for step in self.steps.iter().filter(|it| it.host == name && self.takes_down(it) && self.finishes(it))
        {
            let first_run = *self.diary.lineage(step.order).last().unwrap();
            match (self.order(step).release, self.diary.orders[first_run].cause) {
                (Some(release), _) => releases.push((step.order, release)),
                (None, Cause::Rollback { of }) => _ = releases.pop_if(|&mut (order, _)| order == of),
                (None, _) => {}
            }
        }
        releases.pop().map(|(_, release)| release)
    }

    fn expect_last_deployment(&self, name: &str, host: &Host) {
        let last = self.steps.iter().rfind(|step| step.host == name && self.takes_down(step));
        let recorded = host.last.map(|(id, state)| (arrival(id), state));
        let is_true = match (recorded, last) {
            (Some((order, state)), Some(step)) if order == step.order => {
                (state == NodeState::Ready) == self.finishes(step)
            }
            // It ended before it came to the host.
            (Some((order, NodeState::Stopped)), _) => {
                self.steps.iter().all(|step| step.order != order || step.host != name)
            }
            (Some((order, NodeState::Error)), _) => self.was_cut_short(order),
            (recorded, last) => recorded.is_none() && last.is_none(),
        };
        assert!(is_true, "the record has {recorded:?} as the last deployment of {name}");
    }
}
