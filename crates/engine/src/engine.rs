//! What graphs and playbooks share: inputs, commands, budgets, and the end.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use drover_guard::{Guards, UnitKind};
use drover_model::playbook::{Answer, Evaluator, PlaybookEvent};
use drover_model::snapshot::{SnapshotError, SnapshotReader, SnapshotWriter};
use drover_model::{
    Boot, Command, DeploymentId, Event, HoldKind, IllegalEvent, Ledger, NodeIx, Outcome, Plan, Program,
    Quorum, ServedZones, StopReason, TaskIx, TaskState, Timestamp, Verdict, Why, text,
};

use crate::graph::GraphScheduler;
use crate::playbook::PlaybookScheduler;
use crate::scheduler::{Decision, Scheduler, Ticket, Unit};

/// How much of a module's message is kept as its cause.
const CAUSE_LINES: usize = 20;
const CAUSE_BYTES: usize = 2000;

/// News from outside. Any of it may come late or twice.
#[derive(Clone, Debug)]
pub enum Input {
    /// Its turn has come, but another deployment holds some of its nodes.
    Begin,
    /// Its turn has come, and its nodes are its own.
    Admit,
    /// The same, and it is going to mend these.
    AdmitToRepair(Vec<NodeIx>),
    /// Its turn will not come, for this reason.
    Decline(String),
    Probed {
        node: NodeIx,
        found: Result<Boot, String>,
    },
    Answered {
        ticket: Ticket,
        answer: Answer,
    },
    /// The uids of the nodes that a claim did not get, each with the reason.
    Claimed(Vec<(String, String)>),
    AttemptEnded {
        node: NodeIx,
        number: u64,
        outcome: Outcome,
    },
    /// The guards let these units begin. Such answers are numbered from 1.
    Room {
        number: u32,
        units: Vec<Unit>,
        kept_broken: Vec<NodeIx>,
    },
    /// It is to let other deployments have its nodes. These units wait for a repair.
    Yield(Vec<Vec<NodeIx>>),
    /// A guard of its nodes asks for approvals.
    Quorum(Quorum),
    /// Commands are numbered from 1, and take effect in that order.
    Command {
        number: u32,
        command: Command,
    },
}

impl Input {
    /// About how many bytes of memory it holds.
    pub fn weight(&self) -> usize {
        if let Self::AttemptEnded { outcome, .. } = self { outcome.weight() } else { 0 }
    }
}

pub struct Engine {
    ledger: Ledger,
    scheduler: Box<dyn Scheduler>,
    guards: Arc<Guards>,
    served_zones: ServedZones,
    drain_limit: Option<Duration>,
    /// The last turn was cut short, or there has been none since a replay.
    has_more: bool,
}

impl Engine {
    pub fn new(id: DeploymentId, plan: Arc<Plan>) -> Self {
        let ledger = Ledger::new(id, plan);
        let scheduler: Box<dyn Scheduler> = match &ledger.plan().program {
            Program::Graph(graph) => Box::new(GraphScheduler::new(&ledger, graph)),
            Program::Playbook(playbook) => Box::new(PlaybookScheduler::new(ledger.plan(), playbook)),
        };
        Self {
            ledger,
            served_zones: ServedZones::Unknown,
            scheduler,
            guards: Arc::default(),
            drain_limit: None,
            has_more: true,
        }
    }

    /// A playbook needs this before its first event, unless the engine is only to follow a journal.
    pub fn with_evaluator(mut self, evaluator: Box<dyn Evaluator>) -> Self {
        self.scheduler.set_evaluator(evaluator);
        self
    }

    pub fn goes_by(&self, guards: &Arc<Guards>) -> bool {
        Arc::ptr_eq(guards, &self.guards) || guards.list.is_empty() && self.guards.list.is_empty()
    }

    /// Units that begin from now on go by these. For a large graph it takes a while.
    pub fn set_guards(&mut self, guards: &Arc<Guards>) {
        self.scheduler.set_guards(&self.ledger, guards);
        (self.guards, self.has_more) = (Arc::clone(guards), true);
    }

    /// The next turn makes a hold of each other zone that the deployment needs.
    pub fn set_served_zones(&mut self, zones: ServedZones) {
        self.served_zones = zones;
    }

    /// Turns a stop into a kill once it has waited this long.
    pub fn with_drain_limit(self, drain_limit: Option<Duration>) -> Self {
        Self { drain_limit, ..self }
    }

    /// One that has applied the same events, and asks its questions anew.
    pub fn duplicate(&self) -> Self {
        Self {
            ledger: self.ledger.clone(),
            scheduler: self.scheduler.duplicate(),
            guards: Arc::clone(&self.guards),
            served_zones: self.served_zones.clone(),
            has_more: true,
            ..*self
        }
    }

    pub fn save(&self, snapshot: &mut SnapshotWriter) -> Result<(), SnapshotError> {
        snapshot.put(&self.ledger)?;
        self.scheduler.save(snapshot)
    }

    /// As a [`duplicate`](Self::duplicate) of the one that was saved, which has no guards yet. This one must know no event.
    pub fn restored(&self, snapshot: &mut SnapshotReader<'_>) -> Result<Self, SnapshotError> {
        let (ledger, guards) = (self.ledger.restored(snapshot)?, Arc::default());
        let mut scheduler = self.scheduler.restored(&ledger, snapshot)?;
        // Whoever waited for a guard is looked at again, since that guard may be gone.
        scheduler.set_guards(&ledger, &guards);
        Ok(Self { ledger, scheduler, guards, served_zones: ServedZones::Unknown, has_more: true, ..*self })
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Applies one event. Recovery feeds the journal through here, and [`decide`](Self::decide) does the same.
    pub fn apply(&mut self, at: Timestamp, event: &Event) -> Result<(), IllegalEvent> {
        let restarts = matches!(event, Event::AttemptStarted { node, .. } if self.met_wrong_boot(*node));
        self.ledger.apply(at, event)?;
        if !restarts && !matches!(event, Event::AttemptEnded { node, .. } if self.met_wrong_boot(*node)) {
            self.scheduler.apply(&self.ledger, at, event)?;
        }
        Ok(())
    }

    /// Takes one turn: applies the inputs and what follows from them, and shows each decision to `observe`, an event
    /// once it is applied. The caller commits all of these events, or drops the engine. If it says that the turn is
    /// long enough, the rest is left for the next.
    pub fn decide(
        &mut self,
        now: Timestamp,
        inputs: &[Input],
        observe: &mut dyn FnMut(&Ledger, Decision) -> ControlFlow<()>,
    ) -> Result<(), IllegalEvent> {
        let mut make = |engine: &mut Self, decision| {
            if let Decision::Record(event) = &decision {
                engine.apply(now, event)?;
            }
            Ok(observe(&engine.ledger, decision))
        };
        for input in inputs {
            for event in self.admission(input).into_iter().chain(self.interpret(input).into_iter().flatten())
            {
                let _inputs_are_never_left = make(self, Decision::Record(event))?;
            }
        }
        self.has_more = false;
        while let Some(decision) = self.next(now) {
            // A task's first attempt belongs in the same commit as its start.
            let may_cut_here = !matches!(decision, Decision::Record(Event::TaskStarted { .. }));
            if make(self, decision)?.is_break() && may_cut_here {
                self.has_more = true;
                break;
            }
        }
        Ok(())
    }

    /// When to take another turn if no input comes first. The moment may have passed.
    pub fn wake_at(&self) -> Option<Timestamp> {
        let at_once = self.has_more.then(Timestamp::default);
        [at_once, self.drain_deadline(), self.last_moment_to_begin(), self.scheduler.wake_at()]
            .into_iter()
            .flatten()
            .min()
    }

    /// The units that wait for the guards, in the order in which they would begin.
    pub fn wanted_room(&self) -> Vec<Unit> {
        let ledger = &self.ledger;
        let is_due = |unit: &Unit| match unit.kind {
            UnitKind::Begun => true,
            UnitKind::Changing | UnitKind::Harmless
                if unit.is_under_way || ledger.node(unit.first).running_task().is_some() =>
            {
                ledger.may_advance()
            }
            UnitKind::Changing | UnitKind::Harmless => ledger.may_begin_hosts(),
        };
        let is_open = !ledger.lacks_nodes() && ledger.stop().is_none() && !ledger.has_ended();
        let mut units = if is_open { self.scheduler.wanted_room(ledger) } else { Vec::new() };
        units.retain(is_due);
        units
    }

    /// Whether no host is at work, or half way through its play.
    pub fn is_idle(&self) -> bool {
        self.ledger.busy_nodes() == 0
            && self.ledger.may_begin_hosts()
            && self.scheduler.is_at_rest(&self.ledger)
    }

    /// What a member is waiting for, or why it did not end ready.
    pub fn why(&self, node: NodeIx) -> Why {
        crate::why::explain(&self.ledger, &*self.scheduler, node)
    }

    /// The tasks that a member has not started, as far as they are known beforehand.
    pub fn unstarted(&self, node: NodeIx) -> Vec<(TaskIx, TaskState)> {
        self.scheduler.unstarted(node)
    }

    /// The plan for a retry: the work that did not pass. None before the end, and if there is no such work.
    pub fn remainder(&self) -> Option<Plan> {
        self.ledger.has_ended().then(|| self.scheduler.remainder(&self.ledger))?
    }

    /// The events that record the news that its nodes are its own.
    fn admission(&self, input: &Input) -> Vec<Event> {
        let (ledger, mut events) = (&self.ledger, Vec::new());
        let first = match input {
            Input::Admit if !ledger.has_ended() => &[][..],
            Input::AdmitToRepair(nodes) if !ledger.has_ended() => nodes,
            _ => return events,
        };
        events.extend((!ledger.has_begun()).then_some(Event::Began));
        if ledger.lacks_nodes()
            && ledger.stop().is_none()
            && (ledger.is_admitted() || ledger.closing().is_none())
        {
            let nodes =
                Vec::from_iter(first.iter().copied().filter(|&node| !ledger.node(node).state.is_final()));
            events.extend((!nodes.is_empty()).then_some(Event::Prioritized { nodes }));
            events.push(if ledger.is_admitted() { Event::Readmitted } else { Event::Admitted });
        }
        events
    }

    /// The events that record any other input, or none if it is stale.
    fn interpret(&mut self, input: &Input) -> [Option<Event>; 2] {
        let ledger = &self.ledger;
        let began = (!ledger.has_begun()).then_some(Event::Began);
        match input {
            _ if ledger.has_ended() => [None, None],
            Input::Begin => [began, None],
            Input::Admit | Input::AdmitToRepair(_) => [None, None],
            Input::Decline(error) if !ledger.has_begun() => {
                [Some(Event::Ended { error: Some(error.clone()) }), None]
            }
            Input::Decline(error) => {
                let is_due = ledger.lacks_nodes() && ledger.stop().is_none();
                [is_due.then(|| Event::Stopped(StopReason::Declined(error.clone()))), None]
            }
            Input::Yield(units) => [self.is_idle().then(|| Event::Yielded { units: units.clone() }), None],
            Input::Probed { node, found } => [self.scheduler.hear_probe(ledger, *node, found), None],
            Input::Answered { ticket, answer } => {
                self.scheduler.hear_answer(ticket, answer);
                [None, None]
            }
            Input::Claimed(refused) => {
                self.scheduler.hear_claim(refused);
                [None, None]
            }
            Input::Room { number, units, kept_broken }
                if *number == ledger.grants() + 1 && !units.is_empty() =>
            {
                [Some(self.room_taken(units, kept_broken)), None]
            }
            Input::Quorum(quorum)
                if quorum.guard.iter().any(|guard| !ledger.guards_consulted().contains(guard)) =>
            {
                [
                    Some(Event::Held {
                        kind: HoldKind::Approval,
                        reason: quorum.describe(),
                        quorum: Some(quorum.clone()),
                    }),
                    None,
                ]
            }
            Input::Room { .. } | Input::Quorum(_) => [None, None],
            Input::AttemptEnded { node, number, outcome } => self.attempt_ended(*node, *number, outcome),
            Input::Command { number, command } => {
                [(*number == ledger.commands_applied() + 1).then(|| Event::Commanded(command.clone())), None]
            }
        }
    }

    /// Leave that is no longer wanted is not kept for later, since a guard may have closed by then.
    fn room_taken(&self, units: &[Unit], kept_broken: &[NodeIx]) -> Event {
        let wanted = self.wanted_room();
        let (down, firsts): (HashSet<_>, HashSet<_>) = (
            wanted.iter().flat_map(|unit| &unit.down).collect(),
            wanted.iter().map(|unit| unit.first).collect(),
        );
        let (nodes, unused) = units.iter().flat_map(|unit| &unit.down).partition(|node| down.contains(node));
        let visiting = units.iter().filter(|unit| firsts.contains(&unit.first));
        Event::RoomTaken {
            nodes,
            unused,
            kept_broken: kept_broken.iter().filter(|node| down.contains(node)).copied().collect(),
            visits: visiting
                .flat_map(|unit| unit.visits.iter().map(|guard| (unit.first, guard.clone())))
                .collect(),
        }
    }

    fn attempt_ended(&self, node: NodeIx, number: u64, outcome: &Outcome) -> [Option<Event>; 2] {
        let Some(attempt) =
            self.ledger.node(node).running_attempt().filter(|attempt| attempt.number == number)
        else {
            return [None, None];
        };
        let known = self.ledger.mask();
        let new = Vec::from_iter(outcome.secrets.iter().filter(|secret| !known.knows(secret)).cloned());
        let mask = if new.is_empty() { Arc::clone(known) } else { Arc::new(known.and(&new)) };
        let ended = |mut outcome: Outcome| {
            outcome.cause.iter_mut().chain([&mut outcome.output]).for_each(|text| mask.hide(text));
            outcome.secrets = Box::default();
            // A cut before the masking would leave a part of a secret that no mask finds.
            if self.ledger.plan().playbook().is_some() {
                outcome.cause = outcome.cause.map(|it| text::tail(&it, CAUSE_LINES, CAUSE_BYTES).to_owned());
            }
            Some(Event::AttemptEnded { node, outcome })
        };
        match outcome.verdict {
            Verdict::WrongBoot if self.ledger.is_killing() => [ended(Outcome::new(Verdict::Cancelled)), None],
            Verdict::WrongBoot => {
                let again = Event::AttemptStarted {
                    node,
                    on: attempt.on,
                    deadline: attempt.deadline,
                    action: Some(Arc::clone(&attempt.action)),
                    run_as: attempt.run_as.clone(),
                    // The first start has counted already.
                    only_looks: true,
                    blobs: Vec::new(),
                    is_unstamped: false,
                };
                [ended(outcome.clone()), Some(again)]
            }
            _ if new.is_empty() => [ended(outcome.clone()), None],
            _ => [Some(Event::Playbook(PlaybookEvent::Concealed(new))), ended(outcome.clone())],
        }
    }

    fn met_wrong_boot(&self, node: NodeIx) -> bool {
        let run =
            (node.index() < self.ledger.plan().nodes.len()).then(|| self.ledger.node(node).running_task());
        run.flatten()
            .and_then(|run| run.outcome())
            .is_some_and(|outcome| outcome.verdict == Verdict::WrongBoot)
    }

    fn next(&mut self, now: Timestamp) -> Option<Decision> {
        let ledger = &self.ledger;
        let event = if ledger.has_ended() {
            None
        } else if self.last_moment_to_begin().is_some_and(|moment| moment <= now) {
            Some(Event::Overdue)
        } else if let (Some(reason), None, false) = (ledger.closing(), ledger.stop(), ledger.is_admitted()) {
            Some(Event::Stopped(reason.clone()))
        } else if !ledger.has_begun() {
            ledger.stop().map(|_| Event::Began)
        } else if let (Some(group), None) = (ledger.breached(), ledger.stop()) {
            Some(Event::Stopped(StopReason::Budget(group)))
        } else if self.drain_deadline().is_some_and(|deadline| deadline <= now) {
            Some(Event::DrainExpired)
        } else if ledger.is_admitted()
            && let Some(zones) = ledger.newly_awaited_zones(&self.served_zones)
        {
            Some(Event::ZonesAwaited { zones })
        } else {
            return self.scheduler.next(ledger, now).or_else(|| self.ending().map(Decision::Record));
        };
        event.map(Decision::Record)
    }

    fn ending(&self) -> Option<Event> {
        let ledger = &self.ledger;
        match ledger.stop() {
            None if ledger.open_nodes() > 0 => ledger
                .closing()
                .filter(|_| ledger.yielded().is_some() || self.scheduler.is_at_rest(ledger))
                .cloned()
                .map(Event::Stopped),
            _ if ledger.open_nodes() > 0 => None,
            Some(_) => Some(Event::Ended { error: ledger.reason() }),
            None => ledger.may_advance().then(|| Event::Ended { error: self.scheduler.error(ledger) }),
        }
    }

    fn last_moment_to_begin(&self) -> Option<Timestamp> {
        self.ledger
            .last_moment_to_begin()
            .filter(|_| self.ledger.closing().is_none() && self.ledger.stop().is_none())
    }

    fn drain_deadline(&self) -> Option<Timestamp> {
        let stop = self.ledger.stop().filter(|stop| !stop.kills)?;
        Some(stop.at + self.drain_limit?)
    }
}
