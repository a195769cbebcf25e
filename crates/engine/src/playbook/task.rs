//! The next thing that a host does within one task. Only here are expressions evaluated.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use drover_model::playbook::{
    Answer, Call, Effect, Evaluated, Evaluator, Growth, Inquiry, Judgement, Launch, Move, Need, Play,
    Playbook, PlaybookEvent, Status, Task, TaskPosition, TaskResult,
};
use drover_model::{Event, Ledger, Node, NodeIx, Outcome, Role, Target, TaskStatus, Timestamp, Verdict};
use serde::{Deserialize, Serialize};

use super::host::Work;
use super::position::Position;
use crate::scheduler::Ticket;

pub(super) enum Course {
    Emit(Event),
    /// Its next attempt is for a node whose boot is not known yet.
    Probe {
        on: NodeIx,
        run_as: Option<String>,
    },
    Ask(Ticket, Inquiry),
    AwaitAnswer,
    /// Its next attempt acts on a host of these guards, which have not agreed yet.
    AwaitGuards(Vec<String>),
    WaitUntil(Timestamp),
}

/// The plan's nodes, by their uids.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Logins(HashMap<Arc<str>, Vec<NodeIx>>);

impl Logins {
    pub(super) fn add(&mut self, ix: NodeIx, node: &Node) {
        self.0.entry(node.uid.as_str().into()).or_default().push(ix);
    }

    /// How a user is become matters only to one who does.
    fn find(&self, ledger: &Ledger, uid: &str, wanted: &Target) -> Option<NodeIx> {
        let fits = |target: &Target| {
            (&target.connection, &target.zone) == (&wanted.connection, &wanted.zone)
                && (wanted.run_as.is_none() || target.escalation == wanted.escalation)
        };
        self.0.get(uid)?.iter().copied().find(|&node| fits(&ledger.plan().node(node).target))
    }
}

/// A host at a task, with no attempt in flight.
pub(super) struct Review<'a> {
    pub(super) ledger: &'a Ledger,
    pub(super) playbook: &'a Playbook,
    pub(super) logins: &'a Logins,
    pub(super) evaluator: &'a dyn Evaluator,
    pub(super) guards_to_ask: &'a dyn Fn(&Launch) -> Vec<String>,
    pub(super) node: NodeIx,
    pub(super) batch: usize,
    pub(super) play: &'a Play,
    pub(super) calls_of_handlers: &'a HashMap<u32, Arc<[Call]>>,
    pub(super) position: &'a Position,
    pub(super) task: &'a Task,
    pub(super) work: &'a Work,
    /// More hosts have failed than the play allows, since the task started.
    pub(super) is_past_the_limit: bool,
    pub(super) inquiry: Option<&'a (Ticket, Option<Answer>)>,
}

impl Review<'_> {
    pub(super) fn course(&self, now: Timestamp) -> Course {
        // A stop awaits a task's retries and items, but not the rest that follows its result.
        let hurried =
            self.ledger.is_killing() || (self.ledger.stop().is_some() && self.work.result.is_some());
        if self.work.not_before > now && !hurried {
            return Course::WaitUntil(self.work.not_before);
        }
        match (&self.work.result, &self.work.unanswered) {
            (Some(result), _) => Course::Emit(self.end(result)),
            (None, Some(cause)) => self.consult(Need::MoveWithout(cause.clone()), now),
            (None, None) if !self.work.finished_attempts.is_empty() && !self.was_cancelled() => {
                self.consult(Need::Move, now)
            }
            (None, None) => self.cut_short().map_or_else(|| self.proceed(now), Course::Emit),
        }
    }

    fn consult(&self, need: Need, now: Timestamp) -> Course {
        let (node, task) = (self.node, Some(self.work.task));
        let ticket = self.work.ticket(node, need.clone());
        let answer = match self.inquiry.filter(|(asked, _)| *asked == ticket) {
            Some((_, Some(answer))) => answer.clone(),
            Some((_, None)) if self.ledger.is_killing() => return self.killed(),
            Some((_, None)) => return Course::AwaitAnswer,
            None => match self.evaluator.evaluate(&self.task_position(), &need) {
                Evaluated::Now(answer) => answer,
                Evaluated::Later(_) if self.ledger.is_killing() => return self.killed(),
                Evaluated::Later(inquiry) => return Course::Ask(ticket, inquiry),
            },
        };
        let secrets = Vec::from_iter(
            self.evaluator.secrets().iter().filter(|secret| !self.ledger.mask().knows(secret)).cloned(),
        );
        Course::Emit(match answer {
            _ if !secrets.is_empty() => Event::Playbook(PlaybookEvent::Concealed(secrets)),
            Answer::Batching(_) => return Course::AwaitAnswer,
            Answer::Move(Move::Call { name, growth, result }) => self.call(&name, growth, result),
            Answer::Items(items) => Event::Playbook(PlaybookEvent::Listed { node, task, items }),
            Answer::Pace(pace) => Event::Playbook(PlaybookEvent::Paced { node, task: self.work.task, pace }),
            Answer::Admitted(Some(keywords)) => {
                Event::Playbook(PlaybookEvent::Resolved { node, task: self.work.task, keywords })
            }
            Answer::Admitted(None) => return self.begin(now),
            Answer::Refused(result) if matches!(need, Need::Pace | Need::Items) => self.finish(*result),
            Answer::Refused(result) if self.is_meta() && result.status == Status::Skipped => {
                Event::Playbook(PlaybookEvent::Decided { node, task, holds: false })
            }
            Answer::Refused(result) => self.follow(Judgement::Done(result)),
            Answer::Move(Move::Judged(judgement)) => self.follow(judgement),
            Answer::Move(Move::Launch(_)) if self.ledger.is_killing() => return self.killed(),
            Answer::Move(Move::Launch(launch)) => return self.launch(*launch, now),
        })
    }

    fn call(&self, name: &str, growth: Option<Arc<Growth>>, mut result: Box<TaskResult>) -> Event {
        match (self.playbook.part(self.position.at, name), growth) {
            (Some(entry), _) => result.calls.iter_mut().for_each(|call| call.branch = entry),
            (None, Some(growth)) if self.playbook.has_room_for(&growth) => {
                return Event::Playbook(PlaybookEvent::Grown(growth));
            }
            (None, _) => {
                *result = failed(format!(
                    "its includes have grown the playbook past {} steps",
                    self.playbook.stride
                ));
            }
        }
        self.follow(Judgement::Done(result))
    }

    fn is_meta(&self) -> bool {
        matches!(self.task.effect, Effect::Meta(_))
    }

    /// A kill waits for no helper, and lets no plugin take a further step.
    fn killed(&self) -> Course {
        let left_stray = self.evaluator.may_outlive_a_kill(&self.task_position());
        Course::Emit(self.finish(TaskResult { left_stray, ..failed("killed before its result was known") }))
    }

    fn outcome(&self) -> Option<&Outcome> {
        self.ledger.node(self.node).running_task()?.outcome()
    }

    fn was_cancelled(&self) -> bool {
        self.ledger.stop().is_some()
            && self.outcome().is_some_and(|outcome| outcome.verdict == Verdict::Cancelled)
    }

    fn is_through(&self) -> bool {
        let results = &self.work.item_results;
        self.work.items.as_ref().is_some_and(|items| items.len() == results.len())
            || results.last().is_some_and(|last| last.ends_loop)
    }

    fn has_stray(&self) -> bool {
        self.outcome().is_some_and(|outcome| outcome.may_be_alive)
            || self.work.item_results.last().is_some_and(|result| result.left_stray)
    }

    /// Nothing more may run after a kill, or beside a command that may still be alive.
    fn cut_short(&self) -> Option<Event> {
        let has_stray = self.has_stray();
        if self.is_through() || !(has_stray || self.ledger.is_killing() || self.was_cancelled()) {
            None
        } else if self.work.item_results.iter().any(|result| result.status >= Status::Failed) {
            Some(self.finish(self.sum_up()))
        } else if has_stray {
            Some(self.finish(failed("an earlier run of its command may still be alive")))
        } else {
            Some(self.cancelled())
        }
    }

    fn proceed(&self, now: Timestamp) -> Course {
        if self.work.pace.is_none() {
            self.consult(Need::Pace, now)
        } else if self.is_through() {
            Course::Emit(self.finish(self.sum_up()))
        } else if self.task.loops && self.work.items.is_none() {
            self.consult(Need::Items, now)
        } else if self.work.admitted {
            self.begin(now)
        } else {
            self.consult(Need::Admission, now)
        }
    }

    /// The conditions hold.
    fn begin(&self, now: Timestamp) -> Course {
        if self.is_meta() {
            Course::Emit(Event::Playbook(PlaybookEvent::Decided {
                node: self.node,
                task: Some(self.work.task),
                holds: true,
            }))
        } else if self.work.started {
            self.consult(Need::Move, now)
        } else {
            Course::Emit(self.started())
        }
    }

    /// A stop that comes while drover logs in finds a task of which nothing has run, and cancels it. So does a
    /// passed limit that finds a command waiting for a guard.
    fn launch(&self, launch: Launch, now: Timestamp) -> Course {
        let guards = (self.guards_to_ask)(&launch);
        let is_stopped = self.ledger.stop().is_some() && (self.outcome().is_none() || !guards.is_empty());
        if is_stopped || self.is_past_the_limit && !guards.is_empty() {
            return Course::Emit(self.cancelled());
        } else if !guards.is_empty() {
            return Course::AwaitGuards(guards);
        }
        let Launch { on, target, action, timeout, blobs, only_looks, .. } = launch;
        let Some(on) = self.logins.find(self.ledger, &on, &target) else {
            let node = Node {
                uid: on.to_string(),
                target: Target { run_as: None, ..target },
                role: Role::Auxiliary,
            };
            return Course::Emit(Event::Playbook(PlaybookEvent::LoginAdded(node.into())));
        };
        let run_as = target.run_as;
        if self.ledger.stop().is_some() && self.ledger.awaited_zone(on).is_some() {
            return Course::Emit(self.cancelled());
        } else if self.ledger.node(on).boot.is_none() {
            return Course::Probe { on, run_as };
        }
        // The steps of a plugin share one deadline.
        let earlier = self.ledger.attempt(self.node).filter(|_| !self.work.finished_attempts.is_empty());
        let (node, deadline) =
            (self.node, earlier.map_or_else(|| timeout.map(|timeout| now + timeout), |it| it.deadline));
        Course::Emit(Event::AttemptStarted {
            node,
            on,
            deadline,
            action: Some(action),
            run_as,
            only_looks,
            blobs,
            is_unstamped: false,
        })
    }

    fn task_position(&self) -> TaskPosition<'_> {
        let index = self.work.item_results.len();
        TaskPosition {
            node: self.node,
            batch: self.batch,
            task: self.work.task,
            step: self.position.at,
            finished_attempts: &self.work.finished_attempts,
            definition: self.task.definition,
            calls: self.position.calls(self.calls_of_handlers).collect(),
            items: self.work.items.as_ref().filter(|items| index < items.len()).map(|items| (items, index)),
            retries: self.work.retries,
            keywords: self.work.keywords.clone(),
            is_under_rescue: self.position.is_under_rescue(),
        }
    }

    fn masked(&self, result: TaskResult) -> Arc<TaskResult> {
        let masks = self.evaluator.credentials_mask().into_iter().chain([&**self.ledger.mask()]);
        Arc::new(masks.fold(result, TaskResult::masked))
    }

    fn follow(&self, judgement: Judgement) -> Event {
        let (node, task) = (self.node, self.work.task);
        match judgement {
            Judgement::Retry { delay, retries_left } => {
                Event::Playbook(PlaybookEvent::Retried { node, task, delay, retries_left })
            }
            Judgement::Done(result) if self.task.loops => {
                Event::Playbook(PlaybookEvent::ItemFinished { node, task, result: self.masked(*result) })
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
            is_hidden: results.iter().any(|result| result.is_hidden),
            is_unreached: status > Status::Ok
                && results.iter().all(|result| result.status <= Status::Ok || result.is_unreached),
            ends_run: results.iter().any(|result| result.ends_run),
            // This reaches reports, so it gives the item's number and not its value.
            message: worst.map(|(number, result)| {
                format!("item {number}: {}", result.message.as_deref().unwrap_or_default())
            }),
            notify: results
                .iter()
                .flat_map(|result| &result.notify)
                .cloned()
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect(),
            calls: results.iter().flat_map(|result| result.calls.iter().cloned()).collect(),
            ..TaskResult::default()
        }
    }

    fn finish(&self, mut result: TaskResult) -> Event {
        let play = self.play;
        let is_unheard = |topic: &&String| {
            result.status == Status::Ok && result.changed && play.notified_by(topic).next().is_none()
        };
        if let Some(topic) = result.notify.iter().find(is_unheard) {
            let problem = format!("no handler is called `{topic}`, or listens to it");
            match play.excuses_unheard {
                true => result.remarks_mut().warnings.push(problem),
                false => {
                    (result.status, result.message, result.ends_run) = (Status::Failed, Some(problem), true)
                }
            }
        }
        result.left_stray |= self.has_stray();
        if result.left_stray {
            result.status = result.status.max(Status::Failed);
        } else if result.status == Status::Failed
            && !result.ends_run
            && self.position.is_under_rescue()
            && self.ledger.stop().is_none()
        {
            result.status = Status::Rescued;
        }
        Event::Playbook(PlaybookEvent::Finished {
            node: self.node,
            task: self.work.task,
            result: self.masked(result),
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

fn failed(message: impl Into<String>) -> TaskResult {
    TaskResult { status: Status::Failed, message: Some(message.into()), ..TaskResult::default() }
}
