//! The scheduler of playbooks.
//!
//! [`Rollout`] holds what the events add up to: where each host stands. [`Review`](task::Review) asks the evaluator
//! what a host at a task does next. [`follow`] and [`decide`] connect the two, with work lists that keep each event's
//! cost constant.

mod batches;
mod bookmark;
mod check;
mod checkpoints;
mod decide;
mod failure;
mod fate;
mod follow;
mod gate;
mod host;
mod includes;
mod limits;
mod movement;
mod order;
mod position;
mod rebatching;
mod remainder;
mod results;
mod rollout;
mod soak;
mod task;
mod throttle;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use drover_guard::Guards;
use drover_model::playbook::{Answer, Evaluator, Move, Need, News, Playbook};
use drover_model::snapshot::{SnapshotError, SnapshotReader, SnapshotWriter};
use drover_model::{Boot, Event, IllegalEvent, Ledger, NodeIx, Plan, Timestamp, Why};

use self::gate::Gate;
use self::host::Work;
use self::rebatching::Rebatching;
use self::rollout::Rollout;
use self::task::Logins;
use self::throttle::Throttles;
use crate::queue::{NodeQueue, StartQueue, Timers};
use crate::scheduler::{Decision, Scheduler, Ticket, Unit};

pub(crate) struct PlaybookScheduler {
    /// The playbook before it grew.
    original: Arc<Playbook>,
    rollout: Rollout,
    logins: Logins,
    rebatching: Rebatching,
    gate: Gate,
    /// Without one it can follow a journal, but decides nothing.
    evaluator: Option<Box<dyn Evaluator>>,
    throttles: Throttles,
    /// The halt as the journal has it: whether it is due to `max_fail_percentage`.
    announced_halt: Option<bool>,
    /// Hosts whose started task may need an attempt, a result or an end.
    running: NodeQueue,
    /// Hosts at a task that has not started.
    due: StartQueue,
    /// Hosts that may need to be charged, or ended.
    changed: NodeQueue,
    timers: Timers,
    /// The hosts that wait for each node's probe.
    probing: HashMap<NodeIx, BTreeSet<NodeIx>>,
    /// Each host's latest inquiry, with the answer once it has come.
    inquiries: BTreeMap<NodeIx, (Ticket, Option<Answer>)>,
    /// The host that last had an inquiry before a task that runs on one host at a time.
    next_in_turn: Option<NodeIx>,
}

impl Scheduler for PlaybookScheduler {
    fn apply(&mut self, ledger: &Ledger, at: Timestamp, event: &Event) -> Result<(), IllegalEvent> {
        self.follow(ledger, at, event)
    }

    fn next(&mut self, ledger: &Ledger, now: Timestamp) -> Option<Decision> {
        self.decide(ledger, now)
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
        let Some(need) = &ticket.need else { return self.rebatching.hear_answer(&self.rollout, answer) };
        let node = ticket.node;
        let is_wanted = |work: &&mut Work| work.ticket(node, need.clone()) == *ticket;
        let Some(work) = self.rollout.host_mut(node).work_mut().filter(is_wanted) else { return };
        self.inquiries.remove(&node);
        match (answer, need) {
            (Answer::Admitted(None), _) => work.admitted = true,
            // The plugin tries again, which begins with another probe.
            (Answer::Move(Move::Launch(_)), Need::MoveWithout(_)) => work.unanswered = None,
            _ => _ = self.inquiries.insert(node, (ticket.clone(), Some(answer.clone()))),
        }
        self.enlist(node);
    }

    fn hear_claim(&mut self, refused: &[(String, String)]) {
        self.rebatching.hear_claim(refused);
    }

    fn duplicate(&self) -> Box<dyn Scheduler> {
        let mut duplicate = Self {
            original: Arc::clone(&self.original),
            rollout: self.rollout.clone(),
            logins: self.logins.clone(),
            rebatching: Rebatching::Idle,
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
            next_in_turn: None,
        };
        duplicate.ask_anew(self.inquiries.keys().copied());
        Box::new(duplicate)
    }

    fn save(&self, snapshot: &mut SnapshotWriter) -> Result<(), SnapshotError> {
        let Self { rollout, logins, gate, throttles, announced_halt, running, due, changed, timers, .. } =
            self;
        snapshot.put(&(rollout, logins, gate, throttles, announced_halt, running, due, changed, timers))?;
        snapshot.put(&Vec::from_iter(self.inquiries.keys()))?;
        // It comes last, since an engine without one has no use for it.
        self.evaluator.iter().try_for_each(|evaluator| evaluator.save(snapshot))
    }

    fn restored(
        &self,
        ledger: &Ledger,
        snapshot: &mut SnapshotReader<'_>,
    ) -> Result<Box<dyn Scheduler>, SnapshotError> {
        let (rollout, logins, gate, throttles, announced_halt, running, due, changed, timers) =
            snapshot.take()?;
        let mut restored = Self {
            original: Arc::clone(&self.original),
            rollout: Rollout { plan: Arc::clone(ledger.plan()), ..rollout },
            logins,
            rebatching: Rebatching::Idle,
            gate,
            evaluator: self.evaluator.as_ref().map(|evaluator| evaluator.duplicate()),
            throttles,
            announced_halt,
            running,
            due,
            changed,
            timers,
            probing: HashMap::new(),
            inquiries: BTreeMap::new(),
            next_in_turn: None,
        };
        restored.ask_anew(snapshot.take::<Vec<NodeIx>>()?);
        if let Some(evaluator) = &mut restored.evaluator {
            evaluator.restore(ledger.plan(), snapshot)?;
            evaluator.learn(News::Concealed(&Vec::from_iter(ledger.mask().secrets().cloned())));
        }
        Ok(Box::new(restored))
    }

    fn wake_at(&self) -> Option<Timestamp> {
        self.timers.earliest()
    }

    fn set_guards(&mut self, _ledger: &Ledger, guards: &Arc<Guards>) {
        self.gate.set_guards(&self.rollout, guards);
        self.recall_from_the_gate();
    }

    fn wanted_room(&self, ledger: &Ledger) -> Vec<Unit> {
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
            let work = self.rollout.host(node).work()?;
            let task = self.rollout.playbook().task(work.task)?;
            let cap = work.pace().throttle.filter(|_| self.throttles.is_full(task, work))?;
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
            self.evaluator.as_ref().map(|evaluator| evaluator.saved_vars()),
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
            rebatching: Rebatching::Idle,
            gate: Gate::default(),
            evaluator: None,
            throttles: Throttles::default(),
            announced_halt: None,
            running: NodeQueue::new(node_count),
            due: StartQueue::new(node_count),
            changed: NodeQueue::new(node_count),
            timers: Timers::default(),
            probing: HashMap::new(),
            inquiries: BTreeMap::new(),
            next_in_turn: None,
        }
    }

    /// Looks again at all who may have waited for a probe, and at those who had an inquiry.
    fn ask_anew(&mut self, inquirers: impl IntoIterator<Item = NodeIx>) {
        self.rollout.plan.members().for_each(|(node, _)| self.running.push_back(node));
        inquirers.into_iter().for_each(|node| self.enlist(node));
    }

    fn recall_from_the_gate(&mut self) {
        self.gate.waiting.drain(..).for_each(|node| self.due.push_back(node));
        std::mem::take(&mut self.gate.visitors).into_keys().for_each(|node| self.running.push_back(node));
    }

    fn enlist(&mut self, node: NodeIx) {
        match self.rollout.host(node).work() {
            Some(work) if work.started => self.running.push_front(node),
            Some(_) => self.due.push_front(node),
            None => {}
        }
    }
}
