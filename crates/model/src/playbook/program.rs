//! The outline of a compiled playbook.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Handler, Play, RetryState, Step, StepIx, Task};
use crate::{Blob, NodeIx, Secret, TaskIx};

#[derive(Clone, Debug, PartialEq)]
pub struct Playbook {
    pub plays: Vec<Play>,
    /// The first play of each playbook that was named after another. None of them begins once a host has failed.
    pub later_playbooks: Vec<usize>,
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
    pub may_rebatch: bool,
    /// Set for a retry and a rollback, whose plays take no host that was left out of them.
    pub inherited: Option<RetryState>,
    pub index: StepIndex,
}

/// What a playbook works out from its steps as it grows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StepIndex {
    /// Where each include's parts begin, by their names.
    pub(super) parts: BTreeMap<(StepIx, String), StepIx>,
    /// The handlers of each part that has any, by its first step.
    pub(super) handlers: HashMap<StepIx, Vec<Handler>>,
    /// How often each name of a task has been asked for.
    names: HashMap<Arc<str>, u32>,
}

/// The variables and expressions, which only an [`Evaluator`](super::Evaluator) reads.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    /// A retry keeps the source of its original, so this may be older than the plan's own format.
    pub format: u32,
    #[serde(with = "crate::snapshot::raw_json")]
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Batch {
    /// A position in [`Playbook::plays`].
    pub play: usize,
    pub hosts: Vec<NodeIx>,
    /// Hosts may change places between the batches of one play that have the same number here.
    pub set: Option<u32>,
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

impl Playbook {
    /// One with no plays.
    pub fn new(source: Source, stride: usize) -> Self {
        let (plays, batches, steps, blobs, warnings, secrets, index) = Default::default();
        let (definitions, is_secret, is_check, may_rebatch, inherited) = Default::default();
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
            may_rebatch,
            later_playbooks: Vec::new(),
            inherited,
            index,
        }
    }

    /// Adds a step, and numbers a task whose name is taken.
    pub fn push(&mut self, mut step: Step) -> StepIx {
        if self.index.names.is_empty() {
            self.index.names =
                self.steps.iter().filter_map(|step| Some((step.task()?.name.as_str().into(), 1))).collect();
        }
        if let Step::Task(task) = &mut step {
            let mut name = task.name.clone();
            while self.index.names.contains_key(name.as_str()) {
                let uses = self.index.names.entry(task.name.as_str().into()).or_default();
                *uses += 1;
                name = format!("{} ({uses})", task.name);
            }
            self.index.names.insert(name.as_str().into(), 1);
            if name != task.name {
                let task = Arc::make_mut(task);
                let written = std::mem::replace(&mut task.name, name);
                task.known_as.get_or_insert(written);
            }
        }
        self.steps.push(step);
        self.steps.len() - 1
    }

    pub fn play_of(&self, batch: usize) -> &Play {
        &self.plays[self.batches[batch].play]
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

impl fmt::Display for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.batches > 1 {
            write!(f, "batch {} of ", self.batch)?;
        }
        write!(f, "play \"{}\"", self.play)
    }
}
