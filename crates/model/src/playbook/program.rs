//! The outline of a compiled playbook.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Inheritance;
use crate::{Blob, NodeIx, Secret, TaskIx, Tolerance};

/// A position in [`Playbook::steps`].
pub type StepIx = usize;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Playbook {
    pub plays: Vec<Play>,
    /// Of all plays, in the order in which they run.
    pub batches: Vec<Batch>,
    /// Each play's in written order, with roles and imports in place and then its handlers. Includes follow.
    pub steps: Vec<Step>,
    /// How many steps it may grow to. It numbers tasks, so it never changes.
    pub stride: usize,
    /// How many definitions its sources have.
    pub definitions: usize,
    pub source: Source,
    /// The files that the source names.
    pub blobs: Vec<Blob>,
    /// Likely mistakes, which do not keep it from running.
    pub warnings: Vec<String>,
    /// What nobody is to be shown.
    pub secrets: Vec<Secret>,
    /// It holds secrets, so it is stored only under a key.
    pub is_secret: bool,
    /// It changes no host, and tells what it would change.
    pub is_check: bool,
    /// A task may change who is in a later play.
    pub may_recast: bool,
    /// Set for a retry and a rollback, whose plays take no host that was left out of them.
    pub inherited: Option<Inheritance>,
    #[serde(skip)]
    pub(super) parts: BTreeMap<(StepIx, String), StepIx>,
    /// How often each name of a task has been asked for.
    #[serde(skip)]
    names: HashMap<Arc<str>, u32>,
}

/// The variables and expressions, which only an [`Evaluator`](super::Evaluator) reads.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    /// A retry keeps the source of its original, so this may be older than the plan's own format.
    pub format: u32,
    pub json: Arc<RawValue>,
}

impl PartialEq for Source {
    fn eq(&self, other: &Self) -> bool {
        self.format == other.format && self.json.get() == other.json.get()
    }
}

/// Leaves the text out, because it may hold secrets.
impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Play {
    pub name: String,
    pub first_step: StepIx,
    pub strategy: Strategy,
    /// How many hosts of a batch may fail.
    pub max_fail: Option<Tolerance>,
    /// After how many of its batches the deployment pauses.
    pub pause_after: Option<NonZeroU32>,
    /// How many tasks a host ends if nothing fails and nothing is notified.
    pub expected_tasks: u32,
    /// In the order in which they run.
    pub handlers: Vec<Handler>,
    /// A notification that no handler answers is no failure.
    pub excuses_unheard: bool,
    /// It may come to a `clear_host_errors`.
    pub may_clear: bool,
    /// Only the run can tell its hosts.
    pub is_cast_late: bool,
    /// How many approvals end its pause, if a resume does not.
    pub approvals: Option<NonZeroU32>,
    pub soak: Option<Soak>,
    /// It takes no host down, so no guard holds it up.
    pub is_harmless: bool,
}

/// After each batch, a task watches all the hosts that have finished the play.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Soak {
    pub step: StepIx,
    pub lasts: Duration,
    pub every: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handler {
    /// With and without its role's.
    pub names: Vec<String>,
    pub listen: Vec<String>,
    /// Numbers the lists in which a play's handlers were written.
    pub list: u32,
    /// Its steps end with a [`Step::Return`].
    pub entry: StepIx,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// A step ends on all hosts of a batch before the next begins.
    #[default]
    Linear,
    /// Each host goes at its own pace.
    Free,
    /// As `Free`, with at most this many hosts in progress.
    Window(NonZeroU32),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// A position in [`Playbook::plays`].
    pub play: usize,
    pub hosts: Vec<NodeIx>,
}

/// A batch, as people count it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Stage {
    /// The play's name.
    pub play: String,
    /// From 1.
    pub play_number: usize,
    pub plays: usize,
    /// From 1, among the play's own.
    pub batch: usize,
    pub batches: usize,
}

/// Only a task makes events. The other steps steer a host between tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Task(Arc<Task>),
    /// A block is laid out as `Enter`, its body, `Rescue`, its rescue, `Always`, its always and `Leave`.
    Enter(Block),
    Rescue,
    Always,
    Leave,
    /// With `once`, a host that has run this role in this play goes on behind its `LeaveRole`.
    EnterRole {
        role: u64,
        once: bool,
        leave: StepIx,
    },
    LeaveRole,
    /// Runs the handlers that the host has notified.
    Flush,
    /// In format 1 a flush has a copy of each handler, behind this. A host that has not notified it goes on at `after`.
    Handler {
        handler: u32,
        after: StepIx,
    },
    /// The end of an included file, or of a handler.
    Return,
    /// The end of a play.
    End,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Block {
    /// Its [`Step::Rescue`], if it has a rescue.
    pub rescue: Option<StepIx>,
    pub always: StepIx,
    pub leave: StepIx,
    /// It stands for `force_handlers`: its always runs the handlers.
    pub forces_handlers: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Task {
    /// No other step has the same.
    pub name: String,
    /// What a retry knows it by, where that is not its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub known_as: Option<String>,
    /// The file and the line.
    pub place: Option<String>,
    pub is_handler: bool,
    /// Tells the evaluator which task of its source this is.
    pub definition: usize,
    pub effect: Effect,
    pub loops: bool,
    /// One host carries it out for its whole batch.
    pub once: bool,
    /// A failure here is a failure of every host in the batch.
    pub fatal: bool,
    pub throttle: Option<NonZeroU32>,
    /// Format 1 knows its handlers beforehand, by number.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notify: Vec<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    #[default]
    Action,
    /// An include. Its results say which of the parts that have grown from it the host runs.
    Call,
    /// An include of format 1. Its results say which of the files that begin at `branches` the host runs, before it goes on at `after`.
    Include {
        branches: Vec<StepIx>,
        after: StepIx,
    },
    Meta(Meta),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Meta {
    Noop,
    EndHost,
    EndRole,
    EndBatch,
    EndPlay,
    ClearHostErrors,
    /// The handlers follow, up to `after`.
    FlushHandlers {
        after: StepIx,
    },
}

impl Play {
    /// The positions of the handlers that answer to `topic`. Of several with one name, the first in the last list does.
    pub fn notified_by<'a>(&'a self, topic: &'a str) -> impl Iterator<Item = u32> + 'a {
        let answers = |(_, handler): &(u32, &Handler)| {
            handler.names.iter().chain(&handler.listen).any(|name| name == topic)
        };
        let mut ranked = Vec::from_iter((0..).zip(&self.handlers).filter(answers));
        ranked.sort_by_key(|(_, handler)| std::cmp::Reverse(handler.list));
        let (mut is_named, mut listening) = (false, HashSet::new());
        ranked.into_iter().filter_map(move |(position, handler)| {
            let has_name =
                handler.names.iter().any(|name| name == topic) && !std::mem::replace(&mut is_named, true);
            let listens = handler.listen.iter().any(|name| name == topic)
                && handler.names.last().is_none_or(|name| listening.insert(name));
            (has_name || listens).then_some(position)
        })
    }
}

impl Playbook {
    /// One with no plays.
    pub fn new(source: Source, stride: usize) -> Self {
        let (plays, batches, steps, blobs, warnings, secrets, parts, names) = Default::default();
        let (definitions, is_secret, is_check, may_recast, inherited) = Default::default();
        Self {
            plays,
            batches,
            steps,
            stride,
            definitions,
            source,
            blobs,
            warnings,
            secrets,
            is_secret,
            is_check,
            may_recast,
            inherited,
            parts,
            names,
        }
    }

    /// Adds a step, and numbers a task whose name is taken.
    pub fn push(&mut self, mut step: Step) -> StepIx {
        if self.names.is_empty() {
            self.names =
                self.steps.iter().filter_map(|step| Some((step.task()?.name.as_str().into(), 1))).collect();
        }
        if let Step::Task(task) = &mut step {
            let mut name = task.name.clone();
            while self.names.contains_key(name.as_str()) {
                let uses = self.names.entry(task.name.as_str().into()).or_default();
                *uses += 1;
                name = format!("{} ({uses})", task.name);
            }
            self.names.insert(name.as_str().into(), 1);
            if name != task.name {
                let task = Arc::make_mut(task);
                let written = std::mem::replace(&mut task.name, name);
                task.known_as.get_or_insert(written);
            }
        }
        self.steps.push(step);
        self.steps.len() - 1
    }

    pub fn stage(&self, batch: usize) -> Stage {
        let play = self.batches[batch].play;
        let start = self.batches.partition_point(|batch| batch.play < play);
        let batches = self.batches.partition_point(|batch| batch.play <= play) - start;
        Stage {
            play: self.plays[play].name.clone(),
            play_number: play + 1,
            plays: self.plays.len(),
            batch: batch - start + 1,
            batches,
        }
    }

    /// A loop of includes, or a second flush, takes a host through a step again. Each round is a task of its own.
    pub fn task_at(&self, step: StepIx, round: usize) -> Option<TaskIx> {
        round.checked_mul(self.stride)?.checked_add(step)?.try_into().ok().map(TaskIx)
    }

    pub fn task(&self, task: TaskIx) -> Option<&Task> {
        self.steps.get(task.index().checked_rem(self.stride)?)?.task()
    }

    pub fn task_name(&self, task: TaskIx) -> Cow<'_, str> {
        let name = self.task(task).map_or("", |task| &task.name);
        match task.index().checked_div(self.stride) {
            None | Some(0) => name.into(),
            Some(round) => format!("{name} [round {}]", round + 1).into(),
        }
    }

    /// Its tasks and its handlers, as far as they are known before the run.
    pub fn tasks_of<'a>(&'a self, play: &'a Play) -> impl Iterator<Item = &'a Task> {
        let own = self.steps[play.first_step..].iter().take_while(|step| !matches!(step, Step::End));
        own.chain(play.handlers.iter().map(|handler| &self.steps[handler.entry])).filter_map(Step::task)
    }
}

impl Task {
    /// It stays the same when other tasks are added or taken away.
    pub fn identity(&self) -> &str {
        self.known_as.as_deref().unwrap_or(&self.name)
    }
}

impl Step {
    pub fn task(&self) -> Option<&Task> {
        if let Self::Task(task) = self { Some(task) } else { None }
    }
}

impl std::fmt::Display for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.batches > 1 {
            write!(f, "batch {} of ", self.batch)?;
        }
        write!(f, "play \"{}\"", self.play)
    }
}
