//! Takes note of each event, in a live run and in a replay alike.

use std::sync::Arc;

use drover_model::playbook::{FinishedAttempt, News, PlaybookEvent, Status, TaskResult};
use drover_model::{Event, HoldKind, IllegalEvent, Ledger, NodeIx, TaskIx, TaskStatus, Timestamp};

use super::PlaybookScheduler;
use super::host::Work;
use super::rollout::Notice;

impl PlaybookScheduler {
    pub(super) fn follow(
        &mut self,
        ledger: &Ledger,
        at: Timestamp,
        event: &Event,
    ) -> Result<(), IllegalEvent> {
        self.rollout.check(event)?;
        match *event {
            Event::NodeReached { node, .. } => self.end_probe(node, None),
            Event::Playbook(ref event) => {
                self.rollout.plan.follow(event)?;
                self.follow_own(at, event);
            }
            Event::NodeEnded { node, .. } => self.rollout.host_mut(node).has_ended = true,
            Event::TaskStarted { node, task } => {
                self.rollout.note_begun(node);
                self.update(node, |work| (work.started, work.admitted) = (true, true));
                self.rollout.playbook().task(task).inspect(|task| self.throttles.note_start(task));
            }
            Event::AttemptStarted { node, ref blobs, only_looks, .. } => {
                self.rollout.batch.iter_mut().for_each(|run| run.has_acted |= !only_looks);
                self.update(node, |work| work.admitted = true);
                self.inquiries.remove(&node);
                if !blobs.is_empty() {
                    self.tell(News::Stored(blobs));
                }
            }
            Event::AttemptEnded { node, .. } => {
                let attempt = ledger.node(node).running_task().and_then(|run| run.attempt.as_ref());
                let finished = attempt.and_then(|it| {
                    Some(FinishedAttempt { action: Arc::clone(&it.action), outcome: it.outcome.clone()? })
                });
                self.update(node, |work| work.finished_attempts.extend(finished.map(Arc::new)));
            }
            Event::TaskEnded { node: Some(node), task, status, .. } => {
                self.rollout.note_begun(node);
                self.note_end(node, task, at);
                self.inquiries.remove(&node);
                if status == TaskStatus::Cancelled || ledger.is_killing() {
                    self.tell(News::Cancelled { node });
                }
            }
            Event::Held { kind, .. } if kind != HoldKind::Approval => _ = self.rollout.holds.pop_front(),
            Event::RoomTaken { ref nodes, ref visits, .. } => {
                self.rollout.note_visits(visits);
                visits.iter().for_each(|(node, _)| _ = self.gate.unanswered.remove(node));
                nodes.iter().for_each(|&node| self.changed.push_back(node));
                self.recall_from_the_gate();
            }
            Event::Admitted
            | Event::Readmitted
            | Event::Commanded(_)
            | Event::Stopped(_)
            | Event::ZonesAwaited { .. }
            | Event::DrainExpired => {
                for (node, _) in self.rollout.plan.members() {
                    self.running.push_back(node);
                    self.changed.push_back(node);
                }
                self.recall_from_the_gate();
            }
            _ => {}
        }
        self.take_notices();
        Ok(())
    }

    fn follow_own(&mut self, at: Timestamp, event: &PlaybookEvent) {
        match *event {
            PlaybookEvent::BatchBegan { batch } => {
                self.tell(News::BatchBegan { play: self.rollout.playbook().batches[batch].play });
                self.rollout.begin_batch(batch);
            }
            PlaybookEvent::Paced { node, pace, .. } => {
                self.rollout.set_pace(node, pace);
                self.enlist(node);
            }
            PlaybookEvent::Resolved { node, ref keywords, .. } => {
                self.update(node, |work| (work.admitted, work.keywords) = (true, Some(Arc::clone(keywords))))
            }
            PlaybookEvent::SoakRound => self.rollout.begin_round(at),
            PlaybookEvent::Soaked => self.rollout.end_batch(),
            PlaybookEvent::Decided { node, holds, .. } => {
                self.rollout.note_begun(node);
                self.rollout.decide(node, holds);
            }
            PlaybookEvent::Listed { node, ref items, .. } => {
                self.rollout.note_begun(node);
                self.update(node, |work| work.items = Some(items.as_slice().into()))
            }
            PlaybookEvent::Retried { node, delay, .. } => self.update(node, |work| {
                (work.retries, work.not_before) = (work.retries + 1, at + delay);
                (work.admitted, work.finished_attempts) = (true, Vec::new());
            }),
            PlaybookEvent::ItemFinished { node, task, ref result } => {
                self.update(node, |work| {
                    work.add_item_result(result);
                    (work.retries, work.not_before) = (0, at + result.rest);
                    (work.admitted, work.finished_attempts, work.keywords) = (false, Vec::new(), None);
                });
                self.note_result(node, task, result, false);
            }
            PlaybookEvent::Finished { node, task, ref result } => {
                self.update(node, |work| {
                    (work.result, work.not_before) = (Some(Arc::clone(result)), at + result.rest)
                });
                self.note_result(node, task, result, true);
            }
            PlaybookEvent::Grown(ref growth) => self.tell(News::Grown {
                growth,
                entry: self.rollout.playbook().steps.len() - growth.steps.len(),
            }),
            PlaybookEvent::Batching(ref batching) => {
                batching.joining.iter().for_each(|(ix, node)| self.logins.add(*ix, node));
                self.tell(News::Batching(&Arc::clone(&self.rollout.plan)));
                self.rollout.rebatch(batching);
            }
            PlaybookEvent::LoginAdded(ref node) => {
                self.logins.add(NodeIx::new(self.rollout.hosts.len()), node);
                self.rollout.hosts.push(Default::default());
            }
            PlaybookEvent::Concealed(ref secrets) => self.tell(News::Concealed(secrets)),
            PlaybookEvent::Halted { max_fail_passed, .. } => self.announced_halt = Some(max_fail_passed),
        }
    }

    /// Changes the host's work, and sees to it that the host is looked at again.
    fn update(&mut self, node: NodeIx, change: impl FnOnce(&mut Work)) {
        if let Some(work) = self.rollout.host_mut(node).work_mut() {
            work.unanswered = None;
            change(work);
        }
        self.enlist(node);
    }

    fn tell(&mut self, news: News<'_>) {
        self.evaluator.iter_mut().for_each(|evaluator| evaluator.learn(news));
    }

    pub(super) fn end_probe(&mut self, probed: NodeIx, failure: Option<&String>) {
        for node in self.probing.remove(&probed).unwrap_or_default() {
            self.update(node, |work| work.unanswered = failure.cloned());
        }
    }

    fn note_result(&mut self, node: NodeIx, task: TaskIx, result: &TaskResult, is_last: bool) {
        self.rollout.note_begun(node);
        if result.pause.is_some() {
            self.rollout.checkpoints.pausing = Some(node);
        }
        self.rollout.holds.extend(result.pause.clone().map(|reason| Event::Held {
            kind: HoldKind::Task,
            reason,
            quorum: None,
        }));
        if is_last {
            let items = self.rollout.host(node).work().into_iter().flat_map(|work| &work.item_results);
            let effects = items.map(Arc::as_ref).chain([result]).flat_map(|result| &result.effects);
            let effects = effects.filter(|effects| result.status == Status::Ok || effects.is_immediate);
            let changes = Vec::from_iter(effects.flat_map(|effects| effects.inventory.iter().cloned()));
            self.rollout.is_batching_stale |= !changes.is_empty();
            self.rollout.changes.extend(changes);
        }
        let rollout = &self.rollout;
        let (Some(evaluator), Some(task), Some(work)) =
            (&mut self.evaluator, rollout.playbook().task(task), rollout.host(node).work())
        else {
            return;
        };
        let definition = task.definition;
        evaluator.learn(match is_last {
            false => News::Item { node, definition, result },
            true => News::Result {
                node,
                audience: if work.pace().shares_result {
                    rollout.members()
                } else {
                    std::slice::from_ref(&node)
                },
                definition,
                result,
                items: work.items.as_ref().map(|_| work.item_results.as_slice()),
            },
        });
    }

    fn note_end(&mut self, node: NodeIx, task: TaskIx, at: Timestamp) {
        let had_started = self.rollout.host(node).work().is_some_and(|work| work.started);
        let task = self.rollout.playbook().task(task);
        if let Some(next) = task.and_then(|task| self.throttles.note_end(task, had_started)) {
            self.due.push_front(next);
        }
        self.rollout.conclude(node, at);
        self.changed.push_back(node);
    }

    fn take_notices(&mut self) {
        for notice in std::mem::take(&mut self.rollout.notices) {
            match notice {
                Notice::Due(node) => self.due.push_back(node),
                Notice::Changed(node) => self.changed.push_back(node),
                Notice::Interrupted => {
                    self.throttles.release_all().for_each(|node| self.due.push_back(node));
                    self.gate.visitors.keys().for_each(|&node| self.running.push_back(node));
                }
                Notice::Included(entry) => self.tell(News::Included(entry)),
                Notice::Standing(node) => {
                    let live = self.rollout.host(node).is_live() && !self.rollout.unlisted.contains(&node);
                    self.tell(News::Standing { node, live });
                }
            }
        }
    }
}
