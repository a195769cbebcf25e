//! No rollout gets past its canary, its `pause` or its failure limit, or in the way of another.

use std::collections::BTreeSet;

use drover_model::{CommandKind, HoldKind};

use super::{Audit, GRACE, Step};
use crate::day::books::{Canary, Pace};
use crate::day::diary::{Cause, Mode, Remark};

impl Audit<'_> {
    /// The steps up to this one, of its order and of those that it retries.
    fn steps_so_far(&self, step: &Step) -> impl DoubleEndedIterator<Item = &Step> {
        let (lineage, at) = (self.diary.lineage(step.order), step.at);
        self.steps.iter().filter(move |other| other.at <= at && lineage.contains(&other.order))
    }

    /// The commands so far for such holds, of its order and of those that it retries.
    fn answers(&self, step: &Step, kind: HoldKind) -> impl Iterator<Item = &Remark> {
        let (lineage, at) = (self.diary.lineage(step.order), step.at);
        let answers = self.diary.remarks.iter().filter(move |it| it.at <= at && lineage.contains(&it.order));
        answers.filter(move |it| it.hold.as_ref().is_some_and(|hold| hold.0 == kind))
    }

    pub(super) fn expect_canary_passed(&self, step: &Step) {
        let book = self.order(step).book;
        let (Some(canary), Pace::Serial(size)) = (book.canary, book.pace) else { return };
        let is_passed = self.answers(step, HoldKind::Canary).any(|it| match canary {
            Canary::Resumed => it.kind == CommandKind::Resume,
            Canary::Approved => it.kind == CommandKind::Approve && it.by != self.diary.orders[it.order].by,
        });
        let touched = BTreeSet::from_iter(self.steps_so_far(step).map(|step| &step.host));
        assert!(is_passed || touched.len() <= size, "it went past a canary: {step}");
    }

    pub(super) fn expect_pause_resumed(&self, step: &Step) {
        if self.order(step).book.has_pause && step.name == "restore" {
            let before = self.steps_so_far(step).rfind(|it| it.host == step.host && it.name == "install");
            let since = before.unwrap_or_else(|| panic!("it left a task out: {step}")).until;
            let mut answers = self.answers(step, HoldKind::Task);
            assert!(
                answers.any(|it| it.kind == CommandKind::Resume && it.at >= since),
                "it went past a pause: {step}"
            );
        }
    }

    pub(super) fn expect_failures_within_limit(&self, step: &Step) {
        let book = self.order(step).book;
        let failures =
            self.steps.iter().filter(|it| it.order == step.order && !it.has_passed && it.until < step.at);
        let is_within = match book.pace {
            Pace::Window(size) => failures.filter(|it| it.until < step.at - GRACE).count() < size,
            // The hosts of a batch all get the task in which one of them fails.
            Pace::Serial(size) if size == 1 || book.is_strict => {
                failures.into_iter().all(|it| it.is_in_unit_of(step) && it.name == step.name)
            }
            Pace::Serial(size) => {
                let together = |one: &Step| {
                    failures
                        .clone()
                        .filter(|other| other.is_in_unit_of(one) || one.is_in_unit_of(other))
                        .count()
                };
                failures.clone().all(|it| together(it) < size)
            }
        };
        assert!(is_within, "it went beyond its failure limit: {step}");
    }

    pub(super) fn expect_host_to_itself(&self, step: &Step) {
        let others = self.steps.iter().filter(|it| it.host == step.host && it.order != step.order);
        for earlier in others.filter(|it| it.at <= step.at && self.takes_down(it) && self.takes_down(step)) {
            let goes_on =
                |it: &Step| (it.order, &it.host) == (earlier.order, &step.host) && it.until > step.at;
            assert!(!self.steps.iter().any(goes_on), "order {} was at work on it when {step}", earlier.order);
        }
    }

    /// A release is as old as its submission.
    pub(super) fn expect_nothing_newer(&self, step: &Step) {
        if step.name != "install" {
            return;
        }
        let (lineage, orders) = (self.diary.lineage(step.order), &self.diary.orders);
        let goes_back = |&order: &usize| {
            matches!(orders[order].cause, Cause::Retry { is_forced: true, .. } | Cause::Rollback { .. })
        };
        if lineage.iter().any(goes_back) {
            return;
        }
        let own = lineage[lineage.len() - 1];
        for other in
            self.steps.iter().filter(|it| it.host == step.host && it.at < step.at && self.finishes(it))
        {
            let theirs = *self.diary.lineage(other.order).last().unwrap();
            let is_newer = theirs > own
                && orders[theirs].book.file == orders[own].book.file
                && orders[theirs].mode == Mode::Deploy
                && !matches!(orders[theirs].cause, Cause::Rollback { .. });
            assert!(!is_newer, "it overwrote a newer release, that of order {}: {step}", other.order);
        }
    }
}
