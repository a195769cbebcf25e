//! The next thing that a host does within one task. Only here are expressions evaluated.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::playbook::{
    Effect, Evaluator, Judgement, Launch, Move, PlaybookEvent, Scene, Status, Task, TaskResult,
};
use drover_model::{Event, Ledger, NodeIx, Outcome, TaskStatus, Timestamp, Verdict};

use super::host::Work;
use super::position::Position;

pub(super) enum Course {
    Emit(Event),
    /// Its next attempt is for a node whose boot is not known yet.
    Probe {
        on: NodeIx,
        run_as: Option<String>,
    },
    WaitUntil(Timestamp),
}

/// A host at a task, with no attempt in flight.
pub(super) struct Review<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) evaluator: &'a dyn Evaluator,
    pub(super) node: NodeIx,
    pub(super) batch: usize,
    pub(super) position: &'a Position,
    pub(super) task: &'a Task,
    pub(super) work: &'a Work,
}

impl Review<'_> {
    pub(super) fn course(&self, now: Timestamp) -> Course {
        // A stop awaits a task's retries and items, but not the rest that follows its result.
        let hurried =
            self.ledger.is_killing() || (self.ledger.stop().is_some() && self.work.result.is_some());
        if self.work.not_before > now && !hurried {
            return Course::WaitUntil(self.work.not_before);
        }
        let judged = |outcome| Course::Emit(self.follow(self.evaluator.judge(&self.scene(), outcome)));
        match (&self.work.result, self.outcome(), &self.work.unanswered) {
            (Some(result), ..) => Course::Emit(self.end(result)),
            (None, Some(outcome), _) if self.work.unjudged && !self.was_cancelled() => judged(outcome),
            (None, _, Some(cause)) => judged(&Outcome::because(Verdict::Unreachable, cause)),
            (None, ..) => self.cut_short().map_or_else(|| self.proceed(now), Course::Emit),
        }
    }

    fn outcome(&self) -> Option<&Outcome> {
        self.ledger.node(self.node).running_task()?.outcome()
    }

    fn was_cancelled(&self) -> bool {
        self.ledger.stop().is_some()
            && self.outcome().is_some_and(|outcome| outcome.verdict == Verdict::Cancelled)
    }

    fn is_through(&self) -> bool {
        self.work.items.as_ref().is_some_and(|items| items.len() == self.work.item_results.len())
    }

    fn is_haunted(&self) -> bool {
        self.outcome().is_some_and(|outcome| outcome.may_be_alive)
    }

    /// Nothing more may run after a kill, or beside a command that may still be alive.
    fn cut_short(&self) -> Option<Event> {
        let haunted = self.is_haunted();
        if self.is_through() || !(haunted || self.ledger.is_killing() || self.was_cancelled()) {
            None
        } else if self.work.item_results.iter().any(|result| result.status >= Status::Failed) {
            Some(self.finish(self.sum_up()))
        } else if haunted {
            let message = Some("an earlier run of its command may still be alive".to_owned());
            Some(self.finish(TaskResult { status: Status::Failed, message, ..TaskResult::default() }))
        } else {
            Some(self.cancelled())
        }
    }

    fn proceed(&self, now: Timestamp) -> Course {
        let (node, task, scene) = (self.node, Some(self.work.task), self.scene());
        if self.is_through() {
            return Course::Emit(self.finish(self.sum_up()));
        }
        if self.task.loops && self.work.items.is_none() {
            return Course::Emit(match self.evaluator.items(&scene) {
                Ok(items) => Event::Playbook(PlaybookEvent::Listed { node, task, items }),
                Err(result) => self.finish(*result),
            });
        }
        let admission = if self.work.admitted { Ok(()) } else { self.evaluator.admit(&scene) };
        let is_meta = matches!(self.task.effect, Effect::Meta(_));
        Course::Emit(match admission {
            Err(result) if !is_meta || result.status != Status::Skipped => {
                self.follow(Judgement::Done(result))
            }
            _ if is_meta => Event::Playbook(PlaybookEvent::Decided { node, task, holds: admission.is_ok() }),
            _ if !self.work.started => self.started(),
            _ => match self.evaluator.act(&scene) {
                Move::Judged(judgement) => self.follow(judgement),
                Move::Launch(launch) => return self.launch(launch, now),
            },
        })
    }

    /// A stop that comes while drover logs in finds a task of which nothing has run, and cancels it.
    fn launch(&self, Launch { on, action, run_as, timeout, blobs }: Launch, now: Timestamp) -> Course {
        if self.ledger.stop().is_some() && self.outcome().is_none() {
            return Course::Emit(self.cancelled());
        }
        if self.ledger.node(on).boot.is_none() {
            return Course::Probe { on, run_as };
        }
        let (node, deadline) = (self.node, timeout.map(|timeout| now + timeout));
        Course::Emit(Event::AttemptStarted {
            node,
            on,
            deadline,
            action: Some(action),
            run_as,
            blobs,
            is_unstamped: false,
        })
    }

    fn scene(&self) -> Scene<'_> {
        let index = self.work.item_results.len();
        Scene {
            node: self.node,
            batch: self.batch,
            definition: self.task.definition,
            calls: self.position.calls().map(|(_, call)| call).collect(),
            item: self.work.items.as_ref().and_then(|items| Some((index, items.get(index)?))),
            has_more_items: self.work.items.as_ref().is_some_and(|items| index + 1 < items.len()),
            retries: self.work.retries,
        }
    }

    fn follow(&self, judgement: Judgement) -> Event {
        let (node, task) = (self.node, self.work.task);
        match judgement {
            Judgement::Retry { delay, retries_left } => {
                Event::Playbook(PlaybookEvent::Retried { node, task, delay, retries_left })
            }
            Judgement::Done(result) if self.task.loops => {
                Event::Playbook(PlaybookEvent::ItemFinished { node, task, result: result.into() })
            }
            Judgement::Done(result) => self.finish(*result),
        }
    }

    /// The result of a loop, from those of its items.
    fn sum_up(&self) -> TaskResult {
        let results = &self.work.item_results;
        let status = results.iter().map(|result| result.status).max().unwrap_or(Status::Skipped);
        let worst = (1..).zip(results).find(|(_, result)| status > Status::Ok && result.status == status);
        TaskResult {
            status,
            changed: results.iter().any(|result| result.changed),
            // This reaches reports, so it gives the item's number and not its value.
            message: worst.map(|(number, result)| {
                format!("item {number}: {}", result.message.as_deref().unwrap_or_default())
            }),
            notify: results
                .iter()
                .flat_map(|result| &result.notify)
                .copied()
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            calls: results.iter().flat_map(|result| result.calls.iter().cloned()).collect(),
            ..TaskResult::default()
        }
    }

    fn finish(&self, mut result: TaskResult) -> Event {
        result.left_stray = self.is_haunted();
        if result.left_stray {
            result.status = result.status.max(Status::Failed);
        } else if result.status == Status::Failed
            && self.position.is_under_rescue()
            && self.ledger.stop().is_none()
        {
            result.status = Status::Rescued;
        }
        Event::Playbook(PlaybookEvent::Finished {
            node: self.node,
            task: self.work.task,
            result: result.into(),
        })
    }

    fn end(&self, result: &Arc<TaskResult>) -> Event {
        match result.status {
            Status::Skipped => self.ended(TaskStatus::Skipped, None),
            // Only a skipped task ends without having started.
            _ if !self.work.started => self.started(),
            Status::Ok => self.ended(TaskStatus::Ready, None),
            failure => self.ended(failure.into(), result.message.clone()),
        }
    }

    fn cancelled(&self) -> Event {
        self.ended(TaskStatus::Cancelled, Some("stopped before its next command ran".to_owned()))
    }

    fn started(&self) -> Event {
        Event::TaskStarted { node: self.node, task: self.work.task }
    }

    fn ended(&self, status: TaskStatus, cause: Option<String>) -> Event {
        Event::TaskEnded { node: Some(self.node), task: self.work.task, status, cause }
    }
}
