//! What becomes of a running task that has no attempt in flight.

use drover_model::{Job, Ledger, Outcome, TaskRun, TaskStatus, Timestamp, Verdict};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Course {
    /// Start an attempt, but not before this moment.
    Attempt(Timestamp),
    End(TaskStatus, Option<String>),
}

pub(super) struct Review<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) job: &'a Job,
    pub(super) fail_on_error: bool,
    pub(super) run: &'a TaskRun,
    /// When the latest attempt ended.
    pub(super) idle_since: Timestamp,
}

impl Review<'_> {
    pub(super) fn deadline(&self) -> Timestamp {
        self.run.started_at + self.job.timeout
    }

    pub(super) fn course(&self, now: Timestamp) -> Course {
        let killing = self.ledger.is_killing();
        let cancelled =
            || Course::End(TaskStatus::Cancelled, Some("stopped before its command ran".to_owned()));
        let Some(outcome) = self.run.outcome() else {
            return if killing { cancelled() } else { Course::Attempt(now) };
        };
        let due = self.idle_since + self.job.interval;
        let may_go_on = !killing && !outcome.may_be_alive && due.max(now) < self.deadline();
        let has_retries = self.run.attempts - self.run.passes <= self.job.retries;
        let may_repeat = self.job.retries_are_stated || !outcome.was_cut_off();
        match outcome.verdict {
            Verdict::Passed if may_go_on && self.run.passes <= self.job.repeats => Course::Attempt(due),
            Verdict::Passed => Course::End(TaskStatus::Ready, None),
            Verdict::Cancelled if self.run.attempts == 1 && self.ledger.stop().is_some() => cancelled(),
            Verdict::Failed | Verdict::Lost if may_go_on && has_retries && may_repeat => Course::Attempt(due),
            _ => self.failure(outcome),
        }
    }

    /// The plan can excuse a command that failed, but not one that was killed or whose fate is unknown.
    fn failure(&self, outcome: &Outcome) -> Course {
        let ended_by_itself = matches!(outcome.verdict, Verdict::Failed | Verdict::Lost | Verdict::TimedOut);
        let excused = !self.fail_on_error && ended_by_itself && !outcome.may_be_alive;
        let cause = match self.run.attempts {
            1 => outcome.explanation().to_owned(),
            attempts => format!("{} (after {attempts} attempts)", outcome.explanation()),
        };
        Course::End(if excused { TaskStatus::Ignored } else { TaskStatus::Error }, Some(cause))
    }
}
