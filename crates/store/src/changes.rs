//! What one turn of the engine has changed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use drover_guard::Guards;
use drover_model::playbook::PlaybookEvent;
use drover_model::{
    Attempt, Blob, CommandKind, Event, GroupIx, Ledger, Node, NodeIx, NodeState, Occasion, Outcome,
    ReportPart, TaskIx, TaskStatus, Timestamp, Verdict, Whereabouts, text,
};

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
    /// An older drover could read the deployment until now, and must not from here on.
    pub raises_reader: bool,
    /// They say which host of the fleet each node is.
    pub guards: Arc<Guards>,
    pub(crate) changed_nodes: BTreeSet<NodeIx>,
    pub(crate) changed_groups: BTreeSet<GroupIx>,
    /// The plan has new members, or other groups.
    pub(crate) is_rebatched: bool,
    /// The hosts that have ended or given room back, each with whether it has finished its last play.
    pub(crate) freed_hosts: BTreeMap<NodeIx, bool>,
    pub(crate) has_unused_room: bool,
    /// Those of the freed hosts that are broken, whether or not they have ended.
    pub(crate) forfeited: BTreeSet<NodeIx>,
    pub(crate) delegates: BTreeSet<String>,
    /// A failure has its node.
    pub(crate) occasions: Vec<(Occasion, Option<NodeIx>)>,
    pub(crate) endings: Vec<Ending>,
    /// For each node, the ending of its attempt that the end of its task would complete.
    open_endings: HashMap<NodeIx, usize>,
    pub(crate) outputs: Vec<(u64, String)>,
    pub(crate) strays: Vec<NewStray>,
    pub(crate) blobs: Vec<Blob>,
    /// What the playbook tasks that are about to end had to say.
    messages: HashMap<NodeIx, Vec<String>>,
    task_durations: Vec<(TaskStatus, Duration)>,
}

#[derive(Debug)]
pub(crate) struct NewStray {
    pub(crate) number: u64,
    /// The node that is held for it.
    pub(crate) node: NodeIx,
    pub(crate) whereabouts: Whereabouts,
}

/// A row of `attempts`.
#[derive(Debug)]
pub(crate) struct Ending {
    pub(crate) node: Option<NodeIx>,
    pub(crate) task: TaskIx,
    pub(crate) started_at: Timestamp,
    pub(crate) attempt: Option<(u64, Verdict)>,
    pub(crate) exit_status: Option<i32>,
    pub(crate) task_status: Option<TaskStatus>,
    pub(crate) cause: Option<String>,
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
            is_rebatched: false,
            freed_hosts: BTreeMap::new(),
            has_unused_room: false,
            forfeited: BTreeSet::new(),
            delegates: BTreeSet::new(),
            occasions: Vec::new(),
            endings: Vec::new(),
            open_endings: HashMap::new(),
            outputs: Vec::new(),
            strays: Vec::new(),
            blobs: Vec::new(),
            raises_reader: false,
            guards: Arc::default(),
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
        self.note_hosts(ledger, &event);
        self.occasions.extend(occasion(ledger, &event));
        if matches!(event, Event::Ended { .. })
            && ledger.plan().members().any(|(node, _)| ledger.changes_on(node) > Some(0))
        {
            self.occasions.push((Occasion::Changed, None));
        }
        let is_last = matches!(event, Event::Playbook(PlaybookEvent::Finished { .. }));
        match &mut event {
            Event::TaskStarted { node, .. } | Event::NodeEnded { node, .. } => {
                _ = self.changed_nodes.insert(*node)
            }
            Event::AttemptStarted { node, blobs, .. } => {
                self.open_endings.remove(node);
                self.changed_nodes.insert(*node);
                self.blobs.append(blobs);
            }
            Event::AttemptEnded { node, outcome } if outcome.verdict != Verdict::WrongBoot => {
                if let Some(attempt) = ledger.attempt(*node) {
                    self.end_attempt(attempt, outcome, ledger.folder_makers(*node));
                }
            }
            Event::TaskEnded { node, task, status, cause } => {
                let run =
                    node.and_then(|node| ledger.node(node).task.as_ref()).filter(|run| run.attempt.is_some());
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
                let last_step = ledger.node(*node).running_task().and_then(|run| run.attempt.as_ref());
                if let Some(last_step) = last_step.filter(|_| !result.output.is_empty()) {
                    self.outputs.retain(|(number, _)| *number != last_step.number);
                    self.outputs.push((last_step.number, result.output.clone()));
                }
                // What a connection's plugin has started has no record, so only an operator can tell that it has ended.
                let has_record =
                    last_step.and_then(|it| it.outcome.as_ref()).is_some_and(|it| it.may_be_alive);
                if let Some(last_step) = last_step.filter(|_| is_last && result.left_stray && !has_record) {
                    self.strays.push(NewStray {
                        number: last_step.number,
                        node: *node,
                        whereabouts: Whereabouts::Unknown,
                    });
                }
            }
            Event::Playbook(PlaybookEvent::Batching(_)) => self.is_rebatched = true,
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

    /// What an attempt printed, if it ended in this commit.
    pub fn output(&self, attempt: u64) -> Option<&str> {
        self.outputs.iter().find(|(number, _)| *number == attempt).map(|(_, output)| output.as_str())
    }

    fn note_hosts(&mut self, ledger: &Ledger, event: &Event) {
        let uid = |node| &ledger.plan().node(node).uid;
        match *event {
            Event::NodeEnded { node, .. } => _ = self.freed_hosts.insert(node, false),
            Event::RoomForfeited { node } => {
                self.freed_hosts.insert(node, false);
                self.forfeited.insert(node);
            }
            Event::RoomReturned { node, is_mended } => _ = self.freed_hosts.insert(node, is_mended),
            Event::RoomTaken { ref nodes, ref unused, .. } => {
                nodes.iter().for_each(|node| _ = self.freed_hosts.remove(node));
                unused.iter().for_each(|&node| _ = self.freed_hosts.entry(node).or_default());
                self.has_unused_room |= !unused.is_empty();
            }
            Event::AttemptStarted { node, on, .. } if uid(node) != uid(on) => {
                _ = self.delegates.insert(uid(on).clone())
            }
            _ => {}
        }
    }

    fn end_attempt(&mut self, attempt: Attempt, outcome: &mut Outcome, folder_makers: Vec<Attempt>) {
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
        // A plugin's folders leave a node that is out of reach when its command does.
        let makers = folder_makers.into_iter().filter(|_| outcome.may_be_alive);
        let makers = Vec::from_iter(makers.map(|maker| (maker.id.number, (maker.on, maker.record()))));
        let own = outcome.strays.drain(..).map(|stray| (attempt.id.number, stray));
        self.strays.extend(own.chain(makers).map(|(number, (on, record))| {
            // A node that all deployments share is never held, so the one for which the command works is.
            let node = if Node::is_shared(&attempt.plan.node(on).uid) { attempt.node } else { on };
            NewStray { number, node, whereabouts: Whereabouts::Record(record) }
        }));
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
}

fn occasion(ledger: &Ledger, event: &Event) -> Option<(Occasion, Option<NodeIx>)> {
    let is_pause =
        |kind| matches!(kind, CommandKind::Pause | CommandKind::PauseAfterHost) && ledger.stop().is_none();
    let occasion = match event {
        Event::NodeEnded { node, state: NodeState::Error, .. } => {
            return Some((Occasion::NodeFailed, Some(*node)));
        }
        Event::Admitted => Occasion::Started,
        Event::Held { .. } => Occasion::Waiting,
        Event::ZonesAwaited { zones } if !zones.is_empty() && ledger.stop().is_none() => Occasion::Waiting,
        Event::Commanded(command) if is_pause(command.kind) => Occasion::Waiting,
        Event::Commanded(_) if ledger.has_just_resumed() && ledger.may_advance() => Occasion::Resumed,
        Event::Ended { error: None } => Occasion::Ready,
        Event::Ended { error: Some(_) } => Occasion::Error,
        _ => return None,
    };
    Some((occasion, None))
}
