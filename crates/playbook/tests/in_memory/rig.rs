//! Runs a playbook in memory.
//!
//! A pretended command prints itself. It fails if it has the word `fail`, and finds its host unreachable if it has
//! the word `down`.

use std::collections::BTreeMap;
use std::ops::ControlFlow;
use std::sync::Arc;

use drover_engine::{Decision, Engine, Input, Question};
use drover_exec::playbook_actions;
use drover_inventory::Bundle;
use drover_model::playbook::PlaybookEvent;
use drover_model::snapshot::{SnapshotReader, SnapshotWriter};
use drover_model::{
    Blob, Boot, Command, CommandKind, Connection, DeploymentId, Event, Ledger, NodeIx, Outcome, Plan,
    Timestamp, Verdict,
};
use drover_playbook::{Home, Options, PlaybookRuntime, Problems, Selection, compile, evaluator};
use drover_store::{FORMAT, codec};
use serde_json::{Value, json};

#[derive(Clone, Default)]
pub(crate) struct Project {
    pub(crate) files: Bundle,
    pub(crate) selection: Selection,
    pub(crate) options: Options<'static>,
}

/// One play on h1, h2 and h3, of which `body` is all but `hosts`.
pub(crate) fn play(body: &str) -> Project {
    playbook(&format!("- {{hosts: all, gather_facts: false, {body}}}"))
}

pub(crate) fn playbook(text: &str) -> Project {
    Project::default().file("site.yml", text).inventory("h1\nh2\nh3")
}

impl Project {
    pub(crate) fn file(mut self, path: &str, text: &str) -> Self {
        self.files.insert(path, text).expect("the path is relative");
        self
    }

    pub(crate) fn inventory(self, text: &str) -> Self {
        self.file("hosts.ini", text)
    }

    pub(crate) fn alone(self) -> Self {
        self.inventory("h1")
    }

    pub(crate) fn compile(&self) -> Result<Plan, Problems> {
        let (playbooks, inventories) = (vec!["site.yml".into()], vec!["hosts.ini".into()]);
        let selection = Selection { playbooks, inventories, ..self.selection.clone() };
        let options = Options { has_key: true, ..self.options.clone() };
        compile(Home::Inline(self.files.clone()), selection, &options, &runtime(), &no_file)
            .map(|compiled| compiled.plan)
    }

    #[track_caller]
    pub(crate) fn refusal(&self) -> String {
        self.compile().map(drop).expect_err("the playbook should be refused").to_string()
    }

    #[track_caller]
    pub(crate) fn start(&self) -> Run {
        let plan = self.compile().expect("the playbook is valid");
        let mut run = Run::replaying(&Arc::new(stored_plan(&plan)), &[]);
        run.planned_files = plan.blobs().to_vec();
        run
    }

    /// It runs twice, to show that a snapshot at any step loses nothing of it.
    #[track_caller]
    pub(crate) fn run(&self) -> Run {
        let (whole, mut restored) = (self.start().finish(), self.start());
        while restored.restore().advance(|_| 0) {}
        assert_eq!(restored.summary(), whole.summary(), "snapshots have changed the run");
        whole
    }
}

fn runtime() -> PlaybookRuntime {
    PlaybookRuntime::new(playbook_actions(), None, Default::default())
}

fn no_file(_: &Blob) -> Result<Vec<u8>, String> {
    Err("the plan has all its files".to_owned())
}

fn blank_engine(id: DeploymentId, plan: &Arc<Plan>) -> Engine {
    let evaluator = evaluator(id, plan, &runtime(), &no_file).expect("the plan is whole");
    Engine::new(id, Arc::clone(plan)).with_evaluator(evaluator.expect("it is a playbook"))
}

/// As it comes back from the store.
fn stored_plan(plan: &Plan) -> Plan {
    codec::decode_plan(FORMAT, &codec::encode_plan(plan).expect("it is JSON")).expect("it reads back")
}

fn stored_event(event: &Event) -> Event {
    let body = codec::encode_events(std::slice::from_ref(event)).expect("it is JSON");
    codec::decode_events(FORMAT, &body).expect("it reads back").remove(0)
}

pub(crate) struct Run {
    pub(crate) engine: Engine,
    pub(crate) journal: Vec<(Timestamp, Event)>,
    pub(crate) now: Timestamp,
    /// As it was accepted.
    plan: Arc<Plan>,
    planned_files: Vec<Blob>,
}

impl Run {
    pub(crate) fn replaying(plan: &Arc<Plan>, journal: &[(Timestamp, Event)]) -> Self {
        let mut engine = blank_engine(DeploymentId::random(), plan);
        journal
            .iter()
            .for_each(|(at, event)| engine.apply(*at, &stored_event(event)).expect("the journal is legal"));
        let mut run = Self {
            engine,
            plan: Arc::clone(plan),
            planned_files: Vec::new(),
            journal: journal.to_vec(),
            now: journal.last().map(|(at, _)| *at).unwrap_or_default(),
        };
        run.turn(&[Input::Admit]);
        run
    }

    /// Replaces the engine by one that knows only a snapshot of it.
    fn restore(&mut self) -> &mut Self {
        let mut snapshot = SnapshotWriter::default();
        self.engine.save(&mut snapshot).expect("the state is data");
        let blank = blank_engine(self.ledger().id(), &self.plan);
        self.engine =
            blank.restored(&mut SnapshotReader::new(&snapshot.into_bytes())).expect("it reads back");
        self.turn(&[]);
        self
    }

    /// All that a user could tell two runs apart by.
    fn summary(&self) -> String {
        format!("{:?}", (self.attempts(), self.messages(), self.task_names(), self.outcome()))
    }

    pub(crate) fn ledger(&self) -> &Ledger {
        self.engine.ledger()
    }

    /// Every question is answered at once. Another deployment holds the hosts whose names begin with `taken`.
    fn turn(&mut self, inputs: &[Input]) {
        let mut answers = Vec::new();
        let decided = self.engine.decide(self.now, inputs, &mut |_, decision| {
            match decision {
                Decision::Record(event) => self.journal.push((self.now, event)),
                Decision::Ask(Question::Probe { node, .. }) => {
                    answers.push(Input::Probed { node, found: Ok(Boot::default()) })
                }
                Decision::Ask(Question::Claim(nodes)) => {
                    let taken = nodes.into_iter().filter(|node| node.uid.starts_with("taken"));
                    answers.push(Input::Claimed(
                        taken.map(|node| (node.uid, "another deployment holds it".to_owned())).collect(),
                    ))
                }
                Decision::Ask(Question::Evaluate { .. }) => {
                    panic!("nothing takes time without a disk or a helper")
                }
            }
            ControlFlow::Continue(())
        });
        decided.expect("every event is legal");
        answers.into_iter().for_each(|answer| self.turn(&[answer]));
    }

    pub(crate) fn command(&mut self, kind: CommandKind) {
        let command = Command::new(kind, "a test", None);
        self.turn(&[Input::Command { number: self.ledger().commands_applied() + 1, command }]);
    }

    fn uid(&self, node: NodeIx) -> &str {
        &self.ledger().plan().node(node).uid
    }

    pub(crate) fn node(&self, uid: &str) -> NodeIx {
        self.ledger().plan().find_node(uid).expect("the host is in the plan")
    }

    /// The hosts that have a command in flight.
    pub(crate) fn busy(&self) -> Vec<String> {
        let members = self.ledger().plan().members();
        members
            .filter(|(ix, _)| self.ledger().node(*ix).running_attempt().is_some())
            .map(|(_, node)| node.uid.clone())
            .collect()
    }

    /// Ends the host's command.
    #[track_caller]
    pub(crate) fn answer(&mut self, uid: &str) {
        let node = self.node(uid);
        let attempt = self.ledger().node(node).running_attempt().expect("the host runs a command");
        let command = summary(&parameters(&attempt.action));
        let says = |word| command.split(' ').any(|said| said == word);
        let outcome = if self.ledger().is_killing() {
            Outcome::new(Verdict::Killed)
        } else if says("down") {
            Outcome::new(Verdict::Unreachable)
        } else {
            let rc = i32::from(says("fail"));
            let data = match attempt.action.task_type.as_str() {
                "ansible.setup" => {
                    json!({"ansible_facts": {"ansible_os_family": "Debian", "ansible_hostname": uid}})
                }
                _ => json!({"rc": rc, "changed": true, "stdout": command}),
            };
            Outcome { data: data.as_object().cloned().map(Arc::new), ..Outcome::exited(rc) }
        };
        self.end(uid, outcome);
    }

    pub(crate) fn end(&mut self, uid: &str, outcome: Outcome) {
        let node = self.node(uid);
        let number = self.ledger().node(node).running_attempt().expect("the host runs a command").number;
        self.turn(&[Input::AttemptEnded { node, number, outcome }]);
    }

    /// The content of a file that an action names.
    pub(crate) fn file(&self, named: &Value) -> Vec<u8> {
        let named: Blob = serde_json::from_value(named.clone()).expect("it names a file");
        let rendered = self.journal.iter().flat_map(|(_, event)| match event {
            Event::AttemptStarted { blobs, .. } => &blobs[..],
            _ => &[],
        });
        let stored = self.planned_files.iter().chain(rendered).filter(|blob| blob.digest == named.digest);
        stored.filter_map(|blob| blob.content.as_deref()).next().expect("the file is stored").to_vec()
    }

    /// Lets one thing happen: the end of the command that `pick` chooses, or else a timer. False if nothing can.
    pub(crate) fn advance(&mut self, pick: impl FnOnce(usize) -> usize) -> bool {
        match (self.busy(), self.engine.wake_at()) {
            (busy, _) if !busy.is_empty() => self.answer(&busy[pick(busy.len())]),
            (_, Some(due)) if !self.ledger().has_ended() => {
                self.now = self.now.max(due);
                self.turn(&[]);
            }
            _ => return false,
        }
        true
    }

    /// Runs until it ends, or is paused.
    pub(crate) fn finish(mut self) -> Self {
        while self.advance(|_| 0) {}
        self
    }

    /// Each attempt: its host, where it ran, as whom, and its parameters.
    pub(crate) fn attempts(&self) -> Vec<(&str, &str, Option<&str>, Value)> {
        let attempts = self.journal.iter().filter_map(|(_, event)| match event {
            Event::AttemptStarted { node, on, action: Some(action), run_as, .. } => {
                Some((self.uid(*node), self.uid(*on), run_as.as_deref(), parameters(action)))
            }
            _ => None,
        });
        attempts.collect()
    }

    /// How each attempt's node was reached.
    pub(crate) fn connections(&self) -> impl Iterator<Item = &Connection> {
        self.journal.iter().filter_map(|(_, event)| match event {
            Event::AttemptStarted { on, .. } => Some(&self.ledger().plan().node(*on).target.connection),
            _ => None,
        })
    }

    /// Such as `h1:a h2:a h1:b`.
    pub(crate) fn order(&self) -> String {
        let steps = self
            .attempts()
            .into_iter()
            .map(|(uid, .., parameters)| format!("{uid}:{}", summary(&parameters)));
        steps.collect::<Vec<_>>().join(" ")
    }

    /// Such as `h1: a, b; h2: a`.
    pub(crate) fn ran(&self) -> String {
        let mut hosts = BTreeMap::<_, Vec<_>>::new();
        self.attempts()
            .iter()
            .for_each(|(uid, .., parameters)| hosts.entry(*uid).or_default().push(summary(parameters)));
        hosts
            .iter()
            .map(|(uid, commands)| format!("{uid}: {}", commands.join(", ")))
            .collect::<Vec<_>>()
            .join("; ")
    }

    /// Such as `error: h1=error h2=stopped`.
    pub(crate) fn outcome(&self) -> String {
        let state = |(ix, node): (_, &drover_model::Node)| {
            format!(" {}={}", node.uid, <&str>::from(self.ledger().node(ix).state))
        };
        format!(
            "{}:{}",
            <&str>::from(self.ledger().state()),
            self.ledger().plan().members().map(state).collect::<String>()
        )
    }

    /// Such as `ok=2 failed=1`.
    pub(crate) fn recap(&self, uid: &str) -> String {
        let counts = self.ledger().recap().counts(self.node(uid)).unwrap_or_default().named();
        let counts =
            counts.iter().filter(|(_, count)| *count > 0).map(|(name, count)| format!("{name}={count}"));
        counts.collect::<Vec<_>>().join(" ")
    }

    /// All that results have to show.
    pub(crate) fn messages(&self) -> Vec<&str> {
        let results = self.journal.iter().filter_map(|(_, event)| match event {
            Event::Playbook(
                PlaybookEvent::Finished { result, .. } | PlaybookEvent::ItemFinished { result, .. },
            ) => Some(result),
            _ => None,
        });
        results.flat_map(|result| [result.label.as_deref(), result.message.as_deref()]).flatten().collect()
    }

    /// Each task that ended, with its host.
    pub(crate) fn task_names(&self) -> Vec<(&str, String)> {
        let ended = self.journal.iter().filter_map(|(_, event)| match event {
            Event::TaskEnded { node: Some(node), task, .. } => {
                Some((self.uid(*node), self.ledger().plan().task_name(*task).into_owned()))
            }
            _ => None,
        });
        ended.collect()
    }
}

fn parameters(action: &drover_model::Action) -> Value {
    serde_json::from_str(action.parameters.get()).expect("parameters are JSON")
}

/// A command, or the content of a file, or else its name.
fn summary(parameters: &Value) -> String {
    let text = ["cmd", "content", "src"].iter().find_map(|name| parameters["args"][name].as_str());
    text.unwrap_or("facts").to_owned()
}
