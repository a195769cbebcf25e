//! The scheduler of playbooks.
//!
//! [`Rollout`] holds what the events add up to: where each host stands. [`Review`] asks the evaluator what a host
//! at a task does next. This module connects the two, with work lists that keep each event's cost constant.

mod bookmark;
mod casting;
mod check;
mod fate;
mod gate;
mod host;
mod limits;
mod position;
mod remainder;
mod rollout;
mod soak;
mod task;
mod throttle;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use drover_model::playbook::{
    Answer, Evaluator, Exchange, Move, Need, News, Playbook, PlaybookEvent, TaskResult,
};
use drover_model::{
    Boot, Event, HoldKind, IllegalEvent, Ledger, NodeIx, Plan, TaskIx, TaskStatus, Timestamp, Why,
};

use self::casting::Casting;
use self::gate::Gate;
use self::host::Work;
use self::rollout::{Notice, Rollout};
use self::task::{Course, Logins, Review};
use self::throttle::Throttles;
use crate::Guarded;
use crate::queue::NodeQueue;
use crate::scheduler::{Decision, Question, Scheduler, Ticket};

pub(crate) struct PlaybookScheduler {
    /// The playbook before it grew.
    original: Arc<Playbook>,
    rollout: Rollout,
    logins: Logins,
    casting: Casting,
    gate: Gate,
    /// Without one it can follow a journal, but decides nothing.
    evaluator: Option<Box<dyn Evaluator>>,
    throttles: Throttles,
    /// The halt as the journal has it: whether it is due to `max_fail_percentage`.
    announced_halt: Option<bool>,
    /// Hosts whose started task may need an attempt, a result or an end.
    running: NodeQueue,
    /// Hosts at a task that has not started.
    due: NodeQueue,
    /// Hosts that may need to be charged, or ended.
    changed: NodeQueue,
    timers: BTreeSet<(Timestamp, NodeIx)>,
    /// The hosts that wait for each node's probe.
    probing: HashMap<NodeIx, BTreeSet<NodeIx>>,
    /// Each host's latest inquiry, with the answer once it has come.
    inquiries: BTreeMap<NodeIx, (Ticket, Option<Answer>)>,
}

impl Scheduler for PlaybookScheduler {
    fn apply(&mut self, ledger: &Ledger, at: Timestamp, event: &Event) -> Result<(), IllegalEvent> {
        self.rollout.check(event)?;
        match *event {
            Event::NodeReached { node, .. } => self.end_probe(node, None),
            Event::Playbook(ref event) => {
                self.rollout.plan.follow(event)?;
                self.apply_own(at, event);
            }
            Event::NodeEnded { node, .. } => self.rollout.host_mut(node).has_ended = true,
            Event::TaskStarted { node, task } => {
                self.rollout.note_begun(node);
                self.update(node, |work| (work.started, work.admitted) = (true, true));
                self.rollout.playbook().task(task).inspect(|task| self.throttles.note_start(task));
            }
            Event::AttemptStarted { node, ref blobs, .. } => {
                self.update(node, |work| work.admitted = true);
                self.inquiries.remove(&node);
                if !blobs.is_empty() {
                    self.tell(News::Stored(blobs));
                }
            }
            Event::AttemptEnded { node, .. } => {
                let attempt = ledger.node(node).running_task().and_then(|run| run.attempt.as_ref());
                let exchange = attempt.and_then(|it| {
                    Some(Exchange { action: Arc::clone(&it.action), outcome: it.outcome.clone()? })
                });
                self.update(node, |work| work.exchanges.extend(exchange.map(Arc::new)));
            }
            Event::TaskEnded { node: Some(node), task, status, .. } => {
                self.rollout.note_begun(node);
                self.note_end(node, task);
                self.inquiries.remove(&node);
                if status == TaskStatus::Cancelled || ledger.is_killing() {
                    self.tell(News::Cancelled { node });
                }
            }
            Event::Held { kind, .. } if kind != HoldKind::Approval => _ = self.rollout.holds.pop_front(),
            Event::RoomTaken { .. } => self.gate.waiting.drain(..).for_each(|node| self.due.push_back(node)),
            Event::Admitted | Event::Commanded(_) | Event::Stopped(_) | Event::DrainExpired => {
                for (node, _) in self.rollout.plan.members() {
                    self.running.push_back(node);
                    self.changed.push_back(node);
                }
                self.gate.waiting.drain(..).for_each(|node| self.due.push_back(node));
            }
            _ => {}
        }
        self.take_notices();
        Ok(())
    }

    fn next(&mut self, ledger: &Ledger, now: Timestamp) -> Option<Decision> {
        while let Some(&(_, node)) = self.timers.first().filter(|(due, _)| *due <= now) {
            self.timers.pop_first();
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

    fn hear_probe(&mut self, ledger: &Ledger, node: NodeIx, found: &Result<Boot, String>) -> Option<Event> {
        match found {
            _ if ledger.node(node).boot.is_some() => {}
            Ok(boot) => return Some(Event::NodeReached { node, boot: Arc::new(boot.clone()) }),
            Err(cause) => self.end_probe(node, Some(cause)),
        }
        None
    }

    fn hear_answer(&mut self, ticket: &Ticket, answer: &Answer) {
        if ticket.need == Need::Cast {
            return self.casting.hear_answer(&self.rollout, answer);
        }
        let node = ticket.node;
        let is_wanted = |work: &&mut Work| work.ticket(node, ticket.need.clone()) == *ticket;
        let Some(work) = self.rollout.host_mut(node).work_mut().filter(is_wanted) else { return };
        self.inquiries.remove(&node);
        match (answer, &ticket.need) {
            (Answer::Admitted, _) => work.admitted = true,
            // The plugin tries again, which begins with another probe.
            (Answer::Move(Move::Launch(_)), Need::MoveWithout(_)) => work.unanswered = None,
            _ => _ = self.inquiries.insert(node, (ticket.clone(), Some(answer.clone()))),
        }
        self.enlist(node);
    }

    fn hear_claim(&mut self, refused: &[(String, String)]) {
        self.casting.hear_claim(refused);
    }

    fn duplicate(&self) -> Box<dyn Scheduler> {
        let mut duplicate = Self {
            original: Arc::clone(&self.original),
            rollout: self.rollout.clone(),
            logins: self.logins.clone(),
            casting: Casting::Idle,
            gate: self.gate.clone(),
            evaluator: self.evaluator.as_ref().map(|evaluator| evaluator.duplicate()),
            throttles: self.throttles.clone(),
            announced_halt: self.announced_halt,
            running: self.running.clone(),
            due: self.due.clone(),
            changed: self.changed.clone(),
            timers: self.timers.clone(),
            probing: HashMap::new(),
            inquiries: BTreeMap::new(),
        };
        self.rollout.plan.members().for_each(|(node, _)| duplicate.running.push_back(node));
        self.inquiries.keys().for_each(|&node| duplicate.enlist(node));
        Box::new(duplicate)
    }

    fn wake_at(&self) -> Option<Timestamp> {
        self.timers.first().map(|&(due, _)| due)
    }

    fn set_guarded(&mut self, guarded: Guarded) {
        self.gate.guarded = guarded;
    }

    fn wanted_room(&self, ledger: &Ledger) -> Vec<Vec<NodeIx>> {
        self.gate.wanted_room(&self.rollout, ledger)
    }

    fn is_at_rest(&self, _ledger: &Ledger) -> bool {
        self.rollout.is_at_rest()
    }

    fn error(&self, ledger: &Ledger) -> Option<String> {
        self.rollout.error(ledger)
    }

    fn set_evaluator(&mut self, evaluator: Box<dyn Evaluator>) {
        self.evaluator = Some(evaluator);
    }

    fn wait(&self, ledger: &Ledger, node: NodeIx) -> Why {
        if self.gate.is_in_the_way_of(&self.rollout, ledger, node) {
            return crate::WAITS_FOR_ROOM.to_owned().into();
        }
        let throttled = || {
            let task = self.rollout.playbook().task(self.rollout.host(node).work()?.task)?;
            let cap = task.throttle.filter(|_| self.throttles.is_full(task))?;
            Some(format!(
                "waiting for task \"{}\" to run on fewer hosts than its throttle of {cap}",
                task.name
            ))
        };
        let busy = || "waiting for fewer hosts to be busy".to_owned();
        self.rollout.awaited(node).or_else(throttled).unwrap_or_else(busy).into()
    }

    fn remainder(&self, ledger: &Ledger) -> Option<Plan> {
        self.rollout.remainder(
            ledger,
            &self.original,
            self.evaluator.as_ref().map(|evaluator| evaluator.memories()),
        )
    }
}

impl PlaybookScheduler {
    pub(crate) fn new(plan: &Arc<Plan>, playbook: &Arc<Playbook>) -> Self {
        let node_count = plan.nodes.len();
        let mut logins = Logins::default();
        plan.nodes.iter().enumerate().for_each(|(ix, node)| logins.add(NodeIx::new(ix), node));
        Self {
            original: Arc::clone(playbook),
            rollout: Rollout::new(plan, playbook),
            logins,
            casting: Casting::Idle,
            gate: Gate::default(),
            evaluator: None,
            throttles: Throttles::default(),
            announced_halt: None,
            running: NodeQueue::new(node_count),
            due: NodeQueue::new(node_count),
            changed: NodeQueue::new(node_count),
            timers: BTreeSet::new(),
            probing: HashMap::new(),
            inquiries: BTreeMap::new(),
        }
    }

    fn apply_own(&mut self, at: Timestamp, event: &PlaybookEvent) {
        match *event {
            PlaybookEvent::BatchBegan { batch } => self.rollout.begin_batch(batch),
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
                (work.admitted, work.exchanges) = (true, Vec::new());
            }),
            PlaybookEvent::ItemFinished { node, task, ref result } => {
                self.update(node, |work| {
                    work.add_item_result(result);
                    (work.retries, work.not_before) = (0, at + result.rest);
                    (work.admitted, work.exchanges) = (false, Vec::new());
                });
                self.note_result(node, task, result, false);
            }
            PlaybookEvent::Finished { node, task, ref result } => {
                self.update(node, |work| {
                    (work.result, work.not_before) = (Some(Arc::clone(result)), at + result.rest)
                });
                self.note_result(node, task, result, true);
            }
            PlaybookEvent::Grown(ref growth) => self.tell(News::Grown(growth)),
            PlaybookEvent::Cast(ref cast) => {
                cast.joining.iter().for_each(|(ix, node)| self.logins.add(*ix, node));
                self.tell(News::Cast(&Arc::clone(&self.rollout.plan)));
                self.rollout.recast(cast);
            }
            PlaybookEvent::LoginAdded(ref node) => {
                self.logins.add(NodeIx::new(self.rollout.hosts.len()), node);
                self.rollout.hosts.push(Default::default());
            }
            PlaybookEvent::Concealed(_) => {}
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

    fn end_probe(&mut self, probed: NodeIx, failure: Option<&String>) {
        for node in self.probing.remove(&probed).unwrap_or_default() {
            self.update(node, |work| work.unanswered = failure.cloned());
        }
    }

    fn enlist(&mut self, node: NodeIx) {
        match self.rollout.host(node).work() {
            Some(work) if work.started => self.running.push_front(node),
            Some(_) => self.due.push_front(node),
            None => {}
        }
    }

    fn note_result(&mut self, node: NodeIx, task: TaskIx, result: &TaskResult, is_last: bool) {
        self.rollout.note_begun(node);
        self.rollout.holds.extend(result.pause.clone().map(|reason| Event::Held {
            kind: HoldKind::Task,
            reason,
            quorum: None,
        }));
        for change in result.lessons.iter().flat_map(|lessons| &lessons.inventory) {
            self.rollout.changes.push(change.clone());
            self.rollout.is_cast_stale = true;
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
                audience: if task.once { rollout.members() } else { std::slice::from_ref(&node) },
                definition,
                result,
                items: work.items.as_ref().map(|_| work.item_results.as_slice()),
            },
        });
    }

    fn note_end(&mut self, node: NodeIx, task: TaskIx) {
        let had_started = self.rollout.host(node).work().is_some_and(|work| work.started);
        let task = self.rollout.playbook().task(task);
        if let Some(next) = task.and_then(|task| self.throttles.note_end(task, had_started)) {
            self.due.push_front(next);
        }
        self.rollout.conclude(node);
        self.changed.push_back(node);
    }

    fn take_notices(&mut self) {
        for notice in std::mem::take(&mut self.rollout.notices) {
            match notice {
                Notice::Due(node) => self.due.push_back(node),
                Notice::Changed(node) => self.changed.push_back(node),
                Notice::Interrupted => self.throttles.release_all().for_each(|node| self.due.push_back(node)),
                Notice::Standing(node) => {
                    let live = self.rollout.host(node).is_live();
                    self.tell(News::Standing { node, live });
                }
            }
        }
    }

    fn review_task(&mut self, ledger: &Ledger, node: NodeIx, now: Timestamp) -> Option<Decision> {
        let host = self.rollout.host(node);
        let work = host.work().filter(|_| ledger.node(node).running_attempt().is_none())?;
        let task = self.rollout.playbook().task(work.task)?;
        if !work.started && self.throttles.is_full(task) {
            self.throttles.hold_back(task, node);
            return None;
        }
        let (evaluator, batch, position) =
            (self.evaluator.as_deref()?, self.rollout.frontier, &host.position);
        let inquiry = self.inquiries.get(&node);
        let (playbook, logins) = (self.rollout.playbook(), &self.logins);
        match (Review { ledger, playbook, logins, evaluator, node, batch, position, task, work, inquiry })
            .course(now)
        {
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
                if ticket.need == Need::Move {
                    // Its conditions must not be asked about again, in place of this.
                    self.rollout.host_mut(node).work_mut().into_iter().for_each(|work| work.admitted = true);
                }
                self.inquiries.insert(node, (ticket.clone(), None));
                Some(Decision::Ask(Question::Evaluate { ticket, inquiry }))
            }
            Course::AwaitAnswer => None,
            Course::WaitUntil(due) => {
                self.timers.insert((due, node));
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
                return Some(Event::NodeEnded { node, state, cause });
            }
        }
        None
    }

    fn start(&mut self, ledger: &Ledger, now: Timestamp) -> Option<Decision> {
        if self.rollout.uncast_play.is_some() && ledger.may_advance() {
            return self.casting.next(&self.rollout, self.evaluator.as_deref()?);
        }
        if let Some(batch) = self.rollout.upcoming().filter(|_| ledger.may_begin_hosts()) {
            return Some(Decision::Record(Event::Playbook(PlaybookEvent::BatchBegan { batch })));
        }
        match self.rollout.next_in_soak().filter(|_| ledger.may_advance()) {
            Some((due, event)) if due <= now => return Some(Decision::Record(Event::Playbook(event))),
            Some((due, _)) => _ = self.timers.insert((due, NodeIx(0))),
            None if self.gate.holds_batch(&self.rollout, ledger) => return None,
            None => {}
        }
        while ledger.may_start()
            && let Some(node) = self.due.pop()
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
