//! What graphs and playbooks share: inputs, commands, budgets, and the end.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use drover_model::playbook::{Answer, Evaluator, PlaybookEvent};
use drover_model::{
    Boot, Command, DeploymentId, Event, HoldKind, IllegalEvent, Ledger, NodeIx, Outcome, Plan, Program,
    Quorum, StopReason, TaskIx, TaskState, Timestamp, Verdict, Why,
};

use crate::Guarded;
use crate::graph::GraphScheduler;
use crate::playbook::PlaybookScheduler;
use crate::scheduler::{Decision, Scheduler, Ticket};

/// News from outside. Any of it may come late or twice.
#[derive(Clone, Debug)]
pub enum Input {
    /// Its turn has come, but another deployment holds some of its nodes.
    Begin,
    /// Its turn has come, and its nodes are its own.
    Admit,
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
    /// The guards have made room for these nodes. Such answers are numbered from 1.
    Room {
        number: u32,
        nodes: Vec<NodeIx>,
    },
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
    drain_limit: Option<Duration>,
    /// The last turn was cut short, or there has been none since a replay.
    has_more: bool,
}

impl Engine {
    pub fn new(id: DeploymentId, plan: Arc<Plan>) -> Self {
        let scheduler: Box<dyn Scheduler> = match &plan.program {
            Program::Graph(graph) => Box::new(GraphScheduler::new(&plan, graph)),
            Program::Playbook(playbook) => Box::new(PlaybookScheduler::new(&plan, playbook)),
        };
        Self { ledger: Ledger::new(id, plan), scheduler, drain_limit: None, has_more: true }
    }

    /// A playbook needs this before its first event, unless the engine is only to follow a journal.
    pub fn with_evaluator(mut self, evaluator: Box<dyn Evaluator>) -> Self {
        self.scheduler.set_evaluator(evaluator);
        self
    }

    pub fn with_guarded(mut self, guarded: Guarded) -> Self {
        self.scheduler.set_guarded(guarded);
        self
    }

    /// Turns a stop into a kill once it has waited this long.
    pub fn with_drain_limit(self, drain_limit: Option<Duration>) -> Self {
        Self { drain_limit, ..self }
    }

    /// One that has applied the same events, and asks its questions anew.
    pub fn duplicate(&self) -> Self {
        Self { ledger: self.ledger.clone(), scheduler: self.scheduler.duplicate(), has_more: true, ..*self }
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
            for event in self.interpret(input).into_iter().flatten() {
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
    pub fn wanted_room(&self) -> Vec<Vec<NodeIx>> {
        if self.ledger.may_begin_hosts() { self.scheduler.wanted_room(&self.ledger) } else { Vec::new() }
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

    /// The events that record an input, or none if it is stale.
    fn interpret(&mut self, input: &Input) -> [Option<Event>; 2] {
        let ledger = &self.ledger;
        let began = (!ledger.has_begun()).then_some(Event::Began);
        match input {
            _ if ledger.has_ended() => [None, None],
            Input::Begin => [began, None],
            Input::Admit => {
                let is_due = !ledger.is_admitted() && ledger.stop().is_none() && ledger.closing().is_none();
                [began, is_due.then_some(Event::Admitted)]
            }
            Input::Decline(error) => [began.map(|_| Event::Ended { error: Some(error.clone()) }), None],
            Input::Probed { node, found } => [self.scheduler.hear_probe(ledger, *node, found), None],
            Input::Answered { ticket, answer } => {
                self.scheduler.hear_answer(ticket, answer);
                [None, None]
            }
            Input::Claimed(refused) => {
                self.scheduler.hear_claim(refused);
                [None, None]
            }
            Input::Room { number, nodes } if *number == ledger.grants() + 1 && !nodes.is_empty() => {
                let wanted = HashSet::<_>::from_iter(self.wanted_room().into_iter().flatten());
                let (nodes, unused) = nodes.iter().partition(|node| wanted.contains(node));
                [Some(Event::RoomTaken { nodes, unused }), None]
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
            outcome.secrets.clear();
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
        } else {
            return self.scheduler.next(ledger, now).or_else(|| self.ending().map(Decision::Record));
        };
        event.map(Decision::Record)
    }

    fn ending(&self) -> Option<Event> {
        let ledger = &self.ledger;
        match ledger.stop() {
            None if ledger.open_nodes() > 0 => {
                ledger.closing().filter(|_| self.scheduler.is_at_rest(ledger)).cloned().map(Event::Stopped)
            }
            _ if ledger.open_nodes() > 0 => None,
            Some(_) => Some(Event::Ended { error: ledger.reason() }),
            None => ledger.may_advance().then(|| Event::Ended { error: self.scheduler.error(ledger) }),
        }
    }

    fn last_moment_to_begin(&self) -> Option<Timestamp> {
        self.ledger
            .plan()
            .terms
            .not_after
            .filter(|_| self.ledger.closing().is_none() && self.ledger.stop().is_none())
    }

    fn drain_deadline(&self) -> Option<Timestamp> {
        let stop = self.ledger.stop().filter(|stop| !stop.kills)?;
        Some(stop.at + self.drain_limit?)
    }
}
