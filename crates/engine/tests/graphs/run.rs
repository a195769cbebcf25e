//! An engine, and the means to play the world around it.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use drover_engine::{Decision, Engine, Input, Question};
use drover_model::snapshot::{SnapshotReader, SnapshotWriter};
use drover_model::{
    Boot, Command, CommandKind, DeploymentId, Event, Ledger, NodeIx, Outcome, Plan, Timestamp,
};

pub(crate) struct Run {
    pub(crate) engine: Engine,
    pub(crate) now: Timestamp,
    pub(crate) journal: Vec<(Timestamp, Event)>,
    /// As `node/task`, in the order of their starts.
    pub(crate) started: Vec<String>,
    pub(crate) unprobed_nodes: BTreeSet<NodeIx>,
}

pub(crate) fn boot(boot_id: &str) -> Boot {
    Boot { boot_id: boot_id.into(), ..Boot::default() }
}

impl Run {
    pub(crate) fn waiting(plan: Plan) -> Self {
        let engine = Engine::new(DeploymentId::random(), Arc::new(plan));
        Self {
            engine,
            now: Timestamp(0),
            journal: Vec::new(),
            started: Vec::new(),
            unprobed_nodes: BTreeSet::new(),
        }
    }

    pub(crate) fn unprobed(plan: Plan) -> Self {
        let mut run = Self::waiting(plan);
        run.give(Input::Admit);
        run
    }

    pub(crate) fn new(plan: Plan) -> Self {
        let mut run = Self::unprobed(plan);
        run.answer_probes();
        run
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        self.engine.ledger()
    }

    /// Takes turns until the engine has nothing more to say at this moment.
    pub(crate) fn give_all(&mut self, mut inputs: &[Input]) {
        self.now = self.now + Duration::from_micros(1);
        for input in inputs {
            if let Input::Probed { node, .. } = input {
                self.unprobed_nodes.remove(node);
            }
        }
        loop {
            let decided =
                self.engine.decide(self.now, std::mem::take(&mut inputs), &mut |ledger, decision| {
                    let event = match decision {
                        Decision::Record(event) => event,
                        Decision::Ask(Question::Probe { node, .. }) => {
                            self.unprobed_nodes.insert(node);
                            return ControlFlow::Continue(());
                        }
                        Decision::Ask(_) => panic!("a graph has no expressions, and gains no nodes"),
                    };
                    if let Event::TaskStarted { node, task } = event {
                        self.started.push(format!(
                            "{}/{}",
                            ledger.plan().node(node).uid,
                            ledger.plan().task_name(task)
                        ));
                    }
                    self.journal.push((self.now, event));
                    ControlFlow::Continue(())
                });
            decided.unwrap();
            if self.ledger().has_ended() || self.engine.wake_at().is_none_or(|at| at > self.now) {
                return;
            }
        }
    }

    pub(crate) fn give(&mut self, input: Input) {
        self.give_all(&[input]);
    }

    pub(crate) fn wait(&mut self, seconds: u64) {
        self.now = self.now + Duration::from_secs(seconds);
        self.give_all(&[]);
    }

    /// Replaces the engine by one that knows only the journal.
    pub(crate) fn crash(&mut self) {
        self.engine = Engine::new(self.ledger().id(), Arc::clone(self.ledger().plan()));
        self.unprobed_nodes.clear();
        for (at, event) in &self.journal {
            self.engine.apply(*at, event).unwrap();
        }
    }

    /// Replaces the engine by one that knows only a snapshot of it.
    pub(crate) fn restore(&mut self) {
        let mut snapshot = SnapshotWriter::default();
        self.engine.save(&mut snapshot).unwrap();
        let blank = Engine::new(self.ledger().id(), Arc::clone(self.ledger().plan()));
        self.engine = blank.restored(&mut SnapshotReader::new(&snapshot.into_bytes())).unwrap();
        self.unprobed_nodes.clear();
    }

    pub(crate) fn answer_probes(&mut self) {
        let probed = |node| Input::Probed { node, found: Ok(boot("first")) };
        self.give_all(&self.unprobed_nodes.iter().copied().map(probed).collect::<Vec<_>>());
    }

    pub(crate) fn node(&self, uid: &str) -> NodeIx {
        self.ledger().plan().find_node(uid).unwrap()
    }

    pub(crate) fn result(&self, uid: &str, outcome: Outcome) -> Input {
        let node = self.node(uid);
        Input::AttemptEnded {
            node,
            number: self.ledger().node(node).running_attempt().unwrap().number,
            outcome,
        }
    }

    pub(crate) fn end(&mut self, uid: &str, outcome: Outcome) {
        self.give(self.result(uid, outcome));
    }

    pub(crate) fn exit(&mut self, uid: &str, status: i32) {
        self.end(uid, Outcome::exited(status));
    }

    pub(crate) fn order(&self, kind: CommandKind) -> Input {
        let command = Command::new(kind, "on-call", None);
        Input::Command { number: self.ledger().commands_applied() + 1, command }
    }

    pub(crate) fn command(&mut self, kind: CommandKind) {
        self.give(self.order(kind));
    }

    /// The nodes that have an attempt in flight.
    pub(crate) fn busy(&self) -> Vec<String> {
        let busy = self
            .ledger()
            .plan()
            .members()
            .filter(|&(node, _)| self.ledger().node(node).running_attempt().is_some());
        busy.map(|(_, node)| node.uid.clone()).collect()
    }

    /// Such as `error: a=error b=stopped`.
    pub(crate) fn states(&self) -> String {
        let members = self.ledger().plan().members();
        let nodes =
            members.map(|(ix, node)| format!(" {}={}", node.uid, <&str>::from(self.ledger().node(ix).state)));
        format!("{}:{}", <&str>::from(self.ledger().state()), nodes.collect::<String>())
    }

    pub(crate) fn cause(&self, uid: &str) -> &str {
        self.ledger().node(self.node(uid)).cause.as_deref().unwrap_or_default()
    }
}
