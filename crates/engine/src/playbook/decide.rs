//! Picks the next event or question from the work lists: results first, then their consequences, then starts.

use std::num::NonZeroU32;
use std::sync::Arc;

use drover_model::playbook::{Launch, Need, PlaybookEvent};
use drover_model::{Event, Ledger, NodeIx, NodeState, Timestamp};

use super::PlaybookScheduler;
use super::task::{Course, Review};
use crate::scheduler::{Decision, Question, Ticket};

impl PlaybookScheduler {
    pub(super) fn decide(&mut self, ledger: &Ledger, now: Timestamp) -> Option<Decision> {
        while let Some(node) = self.timers.pop_due(now) {
            self.enlist(node);
        }
        while let Some(node) = self.running.pop() {
            if self.rollout.host(node).work().is_some_and(|work| work.started)
                && let Some(decision) = self.review_task(ledger, node, now)
            {
                return Some(decision);
            }
        }
        let consequence = self.announcement(ledger).or_else(|| self.review_hosts(ledger));
        consequence.map(Decision::Record).or_else(|| self.start(ledger, now))
    }

    fn review_task(&mut self, ledger: &Ledger, node: NodeIx, now: Timestamp) -> Option<Decision> {
        let host = self.rollout.host(node);
        let work = host.work().filter(|_| ledger.node(node).running_attempt().is_none())?;
        let task = self.rollout.playbook().task(work.task)?;
        if !work.started && self.throttles.is_full(task, work) {
            self.throttles.hold_back(task, node);
            return None;
        }
        let (evaluator, batch, position) =
            (self.evaluator.as_deref()?, self.rollout.frontier, &host.position);
        let inquiry = self.inquiries.get(&node);
        let (playbook, logins) = (self.rollout.playbook(), &self.logins);
        let guards_to_ask = &|launch: &Launch| self.gate.guards_to_ask(&self.rollout, ledger, node, launch);
        let review = Review {
            ledger,
            playbook,
            logins,
            evaluator,
            guards_to_ask,
            node,
            batch,
            play: self.rollout.play(),
            calls_of_handlers: &self.rollout.batch.as_ref()?.calls_of_handlers,
            position,
            task,
            work,
            is_past_the_limit: self.rollout.max_fail_passed && !host.deferred.is_empty(),
            inquiry,
        };
        let course = review.course(now);
        let caps = [work.pace().throttle, ledger.plan().max_busy];
        let goes_alone = !work.started && caps.contains(&Some(NonZeroU32::MIN));
        self.gate.visitors.remove(&node);
        match course {
            // These only prepare the host's own next event.
            Course::Emit(
                event @ Event::Playbook(
                    PlaybookEvent::Grown(_) | PlaybookEvent::LoginAdded(_) | PlaybookEvent::Concealed(_),
                ),
            ) => {
                self.enlist(node);
                Some(Decision::Record(event))
            }
            Course::Emit(event) => Some(Decision::Record(event)),
            Course::Probe { on, run_as } => {
                self.probing.entry(on).or_default().insert(node);
                Some(Decision::Ask(Question::Probe { node: on, run_as }))
            }
            Course::Ask(ticket, inquiry) => {
                if ticket.need == Some(Need::Move) {
                    // Its conditions must not be asked about again, in place of this.
                    self.rollout.host_mut(node).work_mut().into_iter().for_each(|work| work.admitted = true);
                }
                if goes_alone {
                    self.next_in_turn = Some(node);
                }
                self.inquiries.insert(node, (ticket.clone(), None));
                Some(Decision::Ask(Question::Evaluate { ticket, inquiry }))
            }
            Course::AwaitAnswer => None,
            Course::AwaitGuards(guards) => {
                self.gate.visitors.insert(node, guards);
                self.gate.unanswered.insert(node);
                None
            }
            Course::WaitUntil(due) => {
                self.timers.set(due, node);
                None
            }
        }
    }

    fn announcement(&self, ledger: &Ledger) -> Option<Event> {
        let max_fail_passed = self.rollout.max_fail_passed;
        match &self.rollout.halt {
            _ if ledger.stop().is_some() => None,
            Some(reason) if self.announced_halt != Some(max_fail_passed) => {
                Some(Event::Playbook(PlaybookEvent::Halted { reason: reason.to_string(), max_fail_passed }))
            }
            _ => self.rollout.holds.front().cloned(),
        }
    }

    fn review_hosts(&mut self, ledger: &Ledger) -> Option<Event> {
        while let Some(node) = self.changed.pop() {
            let status = ledger.node(node);
            if status.state.is_final() {
                continue;
            }
            if let (Some(cause), false) = (&self.rollout.host(node).blame, status.charged) {
                self.changed.push_back(node);
                return Some(Event::NodeCharged { node, cause: Arc::clone(cause) });
            }
            if let Some(event) = self.rollout.room_to_return(ledger, node) {
                self.changed.push_front(node);
                return Some(event);
            }
            if status.running_task().is_none()
                && let Some((state, cause)) = self.rollout.fate(node, ledger.stop().is_some())
            {
                let may_owe = state != NodeState::Ready && status.owed_handlers.is_empty();
                let handlers = if may_owe { self.rollout.owed_handlers(node) } else { Vec::new() };
                if !handlers.is_empty() {
                    self.changed.push_front(node);
                    return Some(Event::HandlersOwed { node, handlers });
                }
                return Some(Event::NodeEnded { node, state, cause });
            }
        }
        None
    }

    /// Where hosts go one at a time, none passes another whose conditions or items are still being evaluated.
    fn awaits_next_in_turn(&self) -> bool {
        self.next_in_turn.is_some_and(|node| {
            match (self.inquiries.get(&node), self.rollout.host(node).work()) {
                (Some((asked @ Ticket { need: Some(need), .. }, None)), Some(work)) => {
                    !work.started && work.ticket(node, need.clone()) == *asked
                }
                _ => false,
            }
        })
    }

    fn start(&mut self, ledger: &Ledger, now: Timestamp) -> Option<Decision> {
        if self.rollout.unbatched_play.is_some() && ledger.may_advance() {
            return self.rebatching.next(&self.rollout, self.evaluator.as_deref()?);
        }
        if let Some(batch) = self.rollout.upcoming().filter(|_| ledger.may_begin_hosts()) {
            let event = match self.rollout.with_broken_hosts_first(ledger, &self.gate.guards) {
                Some(batching) => PlaybookEvent::Batching(batching.into()),
                None => PlaybookEvent::BatchBegan { batch },
            };
            return Some(Decision::Record(Event::Playbook(event)));
        }
        match self.rollout.next_in_soak().filter(|_| ledger.may_advance()) {
            Some((due, event)) if due <= now => return Some(Decision::Record(Event::Playbook(event))),
            Some((due, _)) => self.timers.set(due, NodeIx(0)),
            None if self.gate.holds_batch(&self.rollout, ledger) => return None,
            None => {}
        }
        while !self.awaits_next_in_turn()
            && let Some(node) = self.due.pop(ledger, |zone| ledger.may_start_in(zone))
        {
            if self.gate.lets_through(&self.rollout, ledger, node)
                && let Some(decision) = self.review_task(ledger, node, now)
            {
                return Some(decision);
            }
        }
        None
    }
}
