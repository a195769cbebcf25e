//! Judges a day by what people asked for and what the hosts saw. It reads no plan and no journal, and calls nothing of
//! the product.

mod guards;
mod record;
mod rollouts;

use std::collections::BTreeMap;
use std::fmt;

use super::diary::{Cause, Diary, Mode, Order, Time};
use crate::fleet::Host;
use crate::nodes::SeenCommand;

/// The time between a decision and its command on a host, if crashes come between them. A guard counts as broken only
/// if it has said no for all this time.
const GRACE: Time = 40_000;

/// A command that a host has run.
pub(super) struct Step {
    pub(super) order: usize,
    pub(super) at: Time,
    until: Time,
    name: String,
    /// The machine that has run it, and the one that it was for. They differ for a delegate.
    on: String,
    host: String,
    /// The names of the hosts that go in step, if there are several.
    batch: String,
    has_passed: bool,
}

impl Step {
    pub(super) fn read(order: usize, seen: &SeenCommand) -> Self {
        let mut words = seen.action.parameters.get().split('@').skip(1).map(str::to_owned);
        let machine = |address: &str| address.trim_end_matches(":22").to_owned();
        Self {
            order,
            at: seen.began.0 / 1000,
            until: seen.ended.0 / 1000,
            name: words.next().unwrap(),
            on: machine(&seen.on),
            host: machine(&seen.works_for),
            batch: words.next().unwrap(),
            has_passed: seen.has_passed,
        }
    }

    fn is_in_unit_of(&self, other: &Self) -> bool {
        let name = other.host.trim_start_matches("staging-");
        self.order == other.order && (self.host == other.host || self.batch.contains(name))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { order, at, until, name, on, host, has_passed, .. } = self;
        let result = if *has_passed { "passed" } else { "FAILED" };
        write!(f, "order {order} ran {name} for {host} on {on} from {at} to {until}, and it {result}")
    }
}

struct Audit<'a> {
    diary: &'a Diary,
    /// In the order of their beginnings.
    steps: &'a [Step],
}

pub(super) fn judge(diary: &Diary, steps: &[Step], record: &BTreeMap<String, Host>) {
    let audit = Audit { diary, steps };
    for step in steps {
        audit.expect_leave(step);
        audit.expect_canary_passed(step);
        audit.expect_pause_resumed(step);
        audit.expect_failures_within_limit(step);
        audit.expect_host_to_itself(step);
        audit.expect_nothing_newer(step);
    }
    for first in (0..diary.orders.len()).filter_map(|order| steps.iter().find(|step| step.order == order)) {
        let is_late = diary.orders[first.order].begin_by.is_some_and(|moment| first.at > moment + GRACE);
        assert!(!is_late, "{first}, although its schedule's time had passed");
    }
    let down = audit.expect_room();
    audit.expect_true_record(record, &down);
}

impl Audit<'_> {
    fn order(&self, step: &Step) -> &Order {
        &self.diary.orders[step.order]
    }

    fn takes_down(&self, step: &Step) -> bool {
        matches!(self.order(step).mode, Mode::Deploy | Mode::Exec)
    }

    /// Whether its host has finished the play with it.
    fn finishes(&self, step: &Step) -> bool {
        step.has_passed && step.name == if self.order(step).book.has_handler { "restart" } else { "restore" }
    }

    /// The earliest moment at which the step's unit can have been let through.
    fn decided_at(&self, step: &Step) -> Time {
        let order = self.order(step);
        let first = self.steps.iter().find(|other| other.is_in_unit_of(step)).unwrap();
        match order.cause {
            // It may have begun with the `pause`, which no host sees.
            Cause::Retry { from_failure: true, .. } if order.book.has_pause && first.name == "restore" => {
                order.at
            }
            _ => first.at - GRACE,
        }
    }
}
