//! What a playbook's expressions came to. With these in the journal, a replay evaluates nothing.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Batching, Growth, InventoryChange, Pace};
use crate::{Mask, Node, NodeIx, Secret, TaskIx, TaskStatus, weight};

/// Items and results may hold secrets. Of a result, only the label, the message, the remarks and the output are fit to
/// be shown.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PlaybookEvent {
    BatchBegan {
        batch: usize,
    },
    /// Whether the condition of a `meta` task holds. Format 1 does not name the task, here or in `Listed`.
    Decided {
        node: NodeIx,
        task: Option<TaskIx>,
        holds: bool,
    },
    /// The items of a task's loop.
    Listed {
        node: NodeIx,
        task: Option<TaskIx>,
        items: Vec<Value>,
    },
    /// What the templates in a task's pace came to for the first host that has arrived there.
    Paced {
        node: NodeIx,
        task: TaskIx,
        pace: Pace,
    },
    /// The conditions of the host's task or item hold, and its templated keywords came to these values.
    Resolved {
        node: NodeIx,
        task: TaskIx,
        keywords: Arc<Map<String, Value>>,
    },
    /// The host's task, or its current item, runs once more.
    Retried {
        node: NodeIx,
        task: TaskIx,
        delay: Duration,
        retries_left: u32,
    },
    ItemFinished {
        node: NodeIx,
        task: TaskIx,
        result: Arc<TaskResult>,
    },
    /// The result that the recap counts. The task's end follows.
    Finished {
        node: NodeIx,
        task: TaskIx,
        result: Arc<TaskResult>,
    },
    /// Each host that has finished the play runs its soak once more.
    SoakRound,
    /// The batch's soak is over, whether or not it has passed.
    Soaked,
    Grown(Arc<Growth>),
    Batching(Arc<Batching>),
    /// An auxiliary, for a task that logs in where or as no node of the plan does.
    LoginAdded(Box<Node>),
    /// The run has come upon these.
    Concealed(Vec<Secret>),
    /// No later batch will run. The hosts of this one may yet run `always` sections and forced handlers.
    Halted {
        reason: String,
        max_fail_passed: bool,
    },
}

impl PlaybookEvent {
    /// Whether it adds to the plan, or to the secrets that are masked.
    pub(crate) fn is_addition(&self) -> bool {
        matches!(self, Self::Grown(_) | Self::Batching(_) | Self::LoginAdded(_) | Self::Concealed(_))
    }

    pub(crate) fn weight(&self) -> usize {
        match self {
            Self::Listed { items, .. } => items.iter().map(weight::of).sum(),
            Self::ItemFinished { result, .. } | Self::Finished { result, .. } => {
                result.weight() + result.output.len()
            }
            Self::Resolved { keywords, .. } => weight::of_map(keywords),
            Self::Grown(growth) => growth.source.json.get().len(),
            _ => 0,
        }
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    // In the order of precedence among a loop's items.
    Skipped,
    #[default]
    Ok,
    /// A failure or an unreachable host that the task excuses.
    Ignored,
    /// A failure that a `rescue` encloses.
    Rescued,
    Failed,
    Unreachable,
}

impl From<Status> for TaskStatus {
    fn from(status: Status) -> Self {
        match status {
            Status::Skipped => Self::Skipped,
            Status::Ok => Self::Ready,
            Status::Ignored => Self::Ignored,
            Status::Rescued | Status::Failed | Status::Unreachable => Self::Error,
        }
    }
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskResult {
    pub status: Status,
    pub changed: bool,
    /// Names an item. Outside a loop, it is what this host makes of a templated task name.
    pub label: Option<String>,
    /// Why it failed, or what `debug` has to say.
    pub message: Option<String>,
    /// The result as expressions see it, where one can.
    pub value: Map<String, Value>,
    /// From `set_fact`.
    pub variables: Map<String, Value>,
    /// Gathered from the host.
    pub facts: Map<String, Value>,
    pub calls: Vec<Call>,
    /// What it notifies handlers of, if it has changed something.
    pub notify: Vec<String>,
    pub effects: Option<Box<ResultEffects>>,
    pub remarks: Option<Box<Remarks>>,
    /// It comes from drover's own action, and lacks fields that Ansible's would have.
    pub is_partial: bool,
    /// As of a `meta` task, it is neither shown nor counted.
    pub is_quiet: bool,
    /// `no_log` holds for it, so its value is for expressions alone.
    pub is_hidden: bool,
    /// Its host could not be reached, even if that is ignored.
    pub is_unreached: bool,
    /// No further item of its loop runs.
    pub ends_loop: bool,
    /// Its command may still be alive, so the host runs nothing more: no rescue, no always and no handler.
    pub left_stray: bool,
    /// It has failed for all hosts, and no rescue catches that.
    pub ends_run: bool,
    /// How long the host waits before it goes on.
    pub rest: Duration,
    /// The deployment pauses here, for this reason.
    pub pause: Option<String>,
    /// A plugin's result and diff, as the output of its last step. It is stored apart from the journal.
    pub output: String,
}

/// The rarer things that later tasks learn from a result.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct ResultEffects {
    /// From `include_vars`. Unlike all else in a result, they may be templates.
    pub included: Map<String, Value>,
    /// The host that gets the result's variables and facts, if that is a delegate.
    pub delegate: Option<String>,
    pub inventory: Vec<InventoryChange>,
    /// Those changes hold even if the task, or its loop, does not pass.
    pub is_immediate: bool,
    /// The hosts that the inventory has lost. They leave their play.
    pub departed: BTreeSet<String>,
    pub clears_facts: bool,
    pub resets_connection: bool,
    /// From the expressions of `register`, or from a plugin. They never go to a delegate.
    pub registered: Map<String, Value>,
}

/// What is shown with a result, beside its message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remarks {
    pub delegate: Option<String>,
    pub diff: Option<String>,
    /// The whole result, for one who has asked for it with `-v`.
    pub detail: Option<String>,
    pub warnings: Vec<String>,
}

impl TaskResult {
    /// About how many bytes of memory it holds.
    pub fn weight(&self) -> usize {
        let maps = [&self.value, &self.variables, &self.facts];
        maps.into_iter().map(weight::of_map).sum::<usize>() + self.message.as_ref().map_or(0, String::len)
    }

    pub fn effects_mut(&mut self) -> &mut ResultEffects {
        self.effects.get_or_insert_default()
    }

    pub fn remarks_mut(&mut self) -> &mut Remarks {
        self.remarks.get_or_insert_default()
    }

    /// All of it that is ever shown.
    fn shown_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let remarks = self
            .remarks
            .iter_mut()
            .flat_map(|it| it.diff.iter_mut().chain(&mut it.detail).chain(&mut it.warnings));
        self.label
            .iter_mut()
            .chain(&mut self.message)
            .chain(&mut self.pause)
            .chain(remarks)
            .chain([&mut self.output])
    }

    #[must_use]
    pub fn masked(mut self, mask: &Mask) -> Self {
        self.shown_mut().for_each(|text| mask.hide(text));
        let diffs = self.remarks.iter_mut().flat_map(|remarks| &mut remarks.diff);
        diffs.chain([&mut self.output]).for_each(crate::secret::hide_replaced_secrets);
        self
    }
}

/// Leaves the values out, so that no log can show them.
impl fmt::Debug for TaskResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TaskResult")
            .field("status", &self.status)
            .field("changed", &self.changed)
            .field("message", &self.message)
            .finish_non_exhaustive()
    }
}

/// One pass through an included file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    /// The step at which it begins, or in format 1 a position among the include's branches.
    pub branch: usize,
    /// The include's loop variables.
    pub variables: Map<String, Value>,
    /// Only format 2 has these: the loop variables of outer includes that its own `vars` override.
    pub overridden: Vec<String>,
    /// Hosts whose calls have the same key run the file together. In formats 1 and 2 the file alone decides that.
    pub key: Option<u64>,
}
