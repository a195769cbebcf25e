//! From events to the rows that are written with them.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use drover_model::playbook::PlaybookEvent;
use drover_model::{
    Attempt, Event, GroupIx, Ledger, NodeIx, Outcome, ReportPart, TaskIx, TaskStatus, Timestamp, Verdict,
    text,
};

use crate::codec::{self, FORMAT};
use crate::error::{Result, StoreError};
use crate::sql::Rows;

/// An outbox row's number is its commit's position times this, plus its place in the commit.
const MAX_PARTS_PER_COMMIT: u64 = 1 << 20;
const MESSAGE_LINES: usize = 100;
const MESSAGE_BYTES: usize = 4096;

/// One turn of the engine, gathered event by event and then stored in one transaction.
#[derive(Debug)]
pub struct Commit {
    /// Its place in the journal, from 1.
    pub position: u64,
    pub at: Timestamp,
    pub events: Vec<Event>,
    pub parts: Vec<ReportPart>,
    changed_nodes: BTreeSet<NodeIx>,
    changed_groups: BTreeSet<GroupIx>,
    endings: Vec<Ending>,
    /// For each node, the ending of its attempt that the end of its task would complete.
    open_endings: HashMap<NodeIx, usize>,
    outputs: Vec<(u64, String)>,
    strays: Vec<Attempt>,
    /// What the playbook tasks that are about to end had to say.
    messages: HashMap<NodeIx, Vec<String>>,
    task_durations: Vec<(TaskStatus, Duration)>,
}

/// A row of `attempts`.
#[derive(Debug)]
struct Ending {
    node: Option<NodeIx>,
    task: TaskIx,
    started_at: Timestamp,
    attempt: Option<(u64, Verdict)>,
    exit_status: Option<i32>,
    task_status: Option<TaskStatus>,
    cause: Option<String>,
}

impl Commit {
    pub fn new(position: u64, at: Timestamp) -> Self {
        Self {
            position,
            at,
            events: Vec::new(),
            parts: Vec::new(),
            changed_nodes: BTreeSet::new(),
            changed_groups: BTreeSet::new(),
            endings: Vec::new(),
            open_endings: HashMap::new(),
            outputs: Vec::new(),
            strays: Vec::new(),
            messages: HashMap::new(),
            task_durations: Vec::new(),
        }
    }

    /// How each task that ran and has now ended did so, and how long it took.
    pub fn task_durations(&self) -> &[(TaskStatus, Duration)] {
        &self.task_durations
    }

    /// Adds an event that `ledger` has just applied.
    pub fn push(&mut self, ledger: &Ledger, mut event: Event) {
        match &mut event {
            Event::TaskStarted { node, .. } | Event::NodeEnded { node, .. } => {
                _ = self.changed_nodes.insert(*node)
            }
            Event::AttemptStarted { node, .. } => _ = self.open_endings.remove(node),
            Event::AttemptEnded { node, outcome } if outcome.verdict != Verdict::WrongBoot => {
                if let Some(attempt) = ledger.attempt(*node) {
                    self.end_attempt(attempt, outcome);
                }
            }
            Event::TaskEnded { node, task, status, cause } => {
                let run =
                    node.and_then(|node| ledger.node(node).task.as_ref()).filter(|run| run.flight.is_some());
                self.task_durations.extend(run.map(|run| (*status, self.at.since(run.started_at))));
                self.end_task(*node, *task, *status, cause.clone())
            }
            Event::Playbook(
                PlaybookEvent::ItemFinished { node, result, .. }
                | PlaybookEvent::Finished { node, result, .. },
            ) => {
                if let Some(message) = &result.message {
                    self.messages.entry(*node).or_default().push(message.clone());
                }
            }
            Event::NodeCharged { node, .. } => {
                self.changed_nodes.insert(*node);
                self.changed_groups.extend(ledger.groups_of(*node));
            }
            Event::Ended { .. } if !ledger.has_begun() => {
                self.changed_nodes.extend(ledger.plan().members().map(|(node, _)| node));
            }
            _ => {}
        }
        self.events.push(event);
    }

    /// What the attempts that ended in this commit printed, by the node that they worked for.
    pub fn outputs(&self) -> impl Iterator<Item = (NodeIx, &str)> {
        let nodes: HashMap<_, _> =
            self.endings.iter().filter_map(|row| Some((row.attempt?.0, row.node?))).collect();
        self.outputs.iter().filter_map(move |(number, output)| Some((*nodes.get(number)?, output.as_str())))
    }

    fn end_attempt(&mut self, attempt: Attempt, outcome: &mut Outcome) {
        self.open_endings.insert(attempt.node, self.endings.len());
        self.endings.push(Ending {
            node: Some(attempt.node),
            task: attempt.task,
            started_at: attempt.started_at,
            attempt: Some((attempt.id.number, outcome.verdict)),
            exit_status: outcome.exit_status,
            task_status: None,
            cause: outcome.cause.clone(),
        });
        if !outcome.output.is_empty() {
            self.outputs.push((attempt.id.number, std::mem::take(&mut outcome.output)));
        }
        if outcome.may_be_alive {
            self.strays.push(attempt);
        }
    }

    fn end_task(&mut self, node: Option<NodeIx>, task: TaskIx, status: TaskStatus, cause: Option<String>) {
        self.changed_nodes.extend(node);
        let row = node.and_then(|node| self.open_endings.remove(&node)).unwrap_or_else(|| {
            let started_at = self.at;
            self.endings.push(Ending {
                node,
                task,
                started_at,
                attempt: None,
                exit_status: None,
                task_status: None,
                cause: None,
            });
            self.endings.len() - 1
        });
        self.endings[row].task_status = Some(status);
        let messages = node.and_then(|node| self.messages.remove(&node));
        // A task without an attempt, such as `debug`, has no output, so its message is all that there is to show.
        let said = messages.filter(|_| status == TaskStatus::Ready && self.endings[row].attempt.is_none());
        let said =
            said.map(|messages| text::tail(&messages.join("\n"), MESSAGE_LINES, MESSAGE_BYTES).to_owned());
        self.endings[row].cause = cause.or(said);
    }

    /// `ledger` must have applied all of the commit's events, and no more.
    pub(crate) fn tables<'a>(&'a self, ledger: &'a Ledger) -> Result<[Rows<'a>; 7]> {
        let mut body = codec::encode(&self.events)?;
        let records =
            self.strays.iter().map(|attempt| Ok((attempt, serde_json::to_string(&attempt.record())?)));
        let records = records.collect::<serde_json::Result<Vec<_>>>().map_err(StoreError::damaged)?;
        Ok([
            Rows::of("journal", &[()])
                .column("position", |()| self.position)
                .column("format", |()| FORMAT)
                .column("decided_at", |()| self.at)
                .column("body", |()| std::mem::take(&mut body))
                .inserted(),
            node_rows(ledger, &Vec::from_iter(self.changed_nodes.iter().copied()), self.position),
            group_rows(ledger, &Vec::from_iter(self.changed_groups.iter().copied()), false),
            self.attempt_rows(ledger),
            Rows::of("outputs", &self.outputs)
                .column("number", |it| it.0)
                .column("output", |it| &it.1)
                .inserted(),
            Rows::of("strays", &records)
                .column("number", |(attempt, _)| attempt.id.number)
                .column("uid", |(attempt, _)| &ledger.plan().node(attempt.node).uid)
                .column("record", |(_, record)| record.clone())
                .inserted(),
            Rows::of("outbox", &self.parts)
                .column("number", counting_from(self.position * MAX_PARTS_PER_COMMIT))
                .column("kind", |part| <&str>::from(part.kind))
                .column("progress", |part| part.progress)
                .column("size", |part| part.body.len())
                .column("body", |part| codec::compress(&part.body))
                .column("created_at", |_| self.at)
                .inserted(),
        ])
    }

    fn attempt_rows<'a>(&'a self, ledger: &'a Ledger) -> Rows<'a> {
        Rows::of("attempts", &self.endings)
            .column("position", |_| self.position)
            .column("ordinal", counting_from(0))
            .column("node", |row| row.node.map(|node| node.0))
            .column("task_index", |row| row.task.0)
            .column("task", |row| ledger.plan().task_name(row.task).into_owned())
            .column("number", |row| row.attempt.map(|(number, _)| number))
            .column("started_at", |row| row.started_at)
            .column("ended_at", |_| self.at)
            .column("verdict", |row| row.attempt.map(|(_, verdict)| <&str>::from(verdict)))
            .column("exit_status", |row| row.exit_status)
            .column("task_status", |row| row.task_status.map(<&str>::from))
            .column("cause", |row| row.cause.as_ref())
            .inserted()
    }
}

fn counting_from<T>(mut next: u64) -> impl FnMut(&T) -> u64 {
    move |_| {
        next += 1;
        next - 1
    }
}

pub(crate) fn node_rows<'a>(ledger: &'a Ledger, nodes: &[NodeIx], position: u64) -> Rows<'a> {
    let plan = ledger.plan();
    Rows::of("nodes", nodes)
        .column("uid", |&node| &plan.node(node).uid)
        .column("ordinal", |node| node.0)
        .column("address", |&node| plan.node(node).target.address())
        .column("state", |&node| <&str>::from(ledger.node(node).state))
        .column("task", |&node| {
            ledger.node(node).running_task().map(|run| plan.task_name(run.task).into_owned())
        })
        .column("task_started_at", |&node| ledger.node(node).running_task().map(|run| run.started_at))
        .column("tasks_ended", |&node| ledger.node(node).tasks_ended)
        .column("tasks_total", |&node| ledger.node(node).tasks_total)
        .column("charged", |&node| ledger.node(node).charged)
        .column("cause", |&node| ledger.node(node).cause.as_deref())
        .column("position", |_| position)
        .upserted(
            "ON CONFLICT (deployment_id, uid) DO UPDATE SET
                 state = excluded.state, task = excluded.task, task_started_at = excluded.task_started_at,
                 tasks_ended = excluded.tasks_ended, charged = excluded.charged, cause = excluded.cause,
                 position = excluded.position",
        )
}

/// Only `spent` ever changes, so the long list of members is needed only when the rows are new.
pub(crate) fn group_rows<'a>(ledger: &'a Ledger, groups: &[GroupIx], are_new: bool) -> Rows<'a> {
    let group = |ix: &GroupIx| &ledger.plan().groups[ix.index()];
    let members =
        |ix: &GroupIx| group(ix).members.iter().map(|node| node.0).collect::<serde_json::Value>().to_string();
    Rows::of("node_groups", groups)
        .column("ordinal", |ix| ix.0)
        .column("name", |ix| &group(ix).name)
        .column("members", |ix| if are_new { members(ix) } else { String::new() })
        .column("budget", |ix| group(ix).budget)
        .column("spent", |&ix| ledger.spent(ix))
        .upserted("ON CONFLICT (deployment_id, ordinal) DO UPDATE SET spent = excluded.spent")
}
