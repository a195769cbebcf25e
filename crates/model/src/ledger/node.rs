//! The state of one node: its task, and that task's attempt.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Room, percent};
use crate::{Action, Boot, NodeIx, NodeState, Outcome, TaskIx, TaskStatus, Timestamp, Verdict};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeStatus {
    pub state: NodeState,
    /// The boot on which it was last seen.
    pub boot: Option<Arc<Boot>>,
    /// The task that it runs, or ended last.
    pub task: Option<TaskRun>,
    pub tasks_ended: u32,
    pub tasks_total: u32,
    /// Whether it counts against its groups' budgets.
    pub charged: bool,
    /// Why it was charged, or did not end ready.
    pub cause: Option<Arc<str>>,
    /// The last task that failed, if any did, and when that was or the node was charged.
    pub failure: Option<(Option<TaskIx>, Timestamp)>,
    pub room: Room,
    /// An attempt that does more than look was started for it, outside harmless plays.
    pub is_touched: bool,
    /// The same, in its present play.
    pub is_touched_in_play: bool,
    /// It is broken, and so goes before the others.
    pub goes_first: bool,
    /// Other work has broken it, and this deployment is no repair of that.
    pub stays_broken: bool,
    pub owed_handlers: Vec<String>,
    /// It has come to a play that is not harmless, or is in a graph.
    pub is_exposed: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TaskRun {
    pub task: TaskIx,
    pub started_at: Timestamp,
    /// None while it runs.
    pub status: Option<TaskStatus>,
    /// Attempts that have ended, and those of them that passed. One for the wrong boot does not count.
    pub attempts: u32,
    pub passes: u32,
    /// The latest attempt.
    pub attempt: Option<AttemptRun>,
    /// The steps of its plugins that have made a temporary folder.
    pub(super) folder_makers: Vec<AttemptRun>,
}

/// An attempt, from its start until the next one replaces it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttemptRun {
    pub number: u64,
    pub on: NodeIx,
    pub action: Arc<Action>,
    pub run_as: Option<String>,
    pub boot: Option<Arc<Boot>>,
    pub started_at: Timestamp,
    pub deadline: Option<Timestamp>,
    pub is_unstamped: bool,
    /// None while it runs. Only the end of the output is kept.
    pub outcome: Option<Outcome>,
}

impl Default for NodeStatus {
    fn default() -> Self {
        Self {
            state: NodeState::Pending,
            boot: None,
            task: None,
            tasks_ended: 0,
            tasks_total: 0,
            charged: false,
            cause: None,
            failure: None,
            room: Room::Unasked,
            is_touched: false,
            is_touched_in_play: false,
            goes_first: false,
            stays_broken: false,
            owed_handlers: Vec::new(),
            is_exposed: false,
        }
    }
}

impl NodeStatus {
    pub fn running_task(&self) -> Option<&TaskRun> {
        self.task.as_ref().filter(|run| run.status.is_none())
    }

    /// The attempt whose outcome is awaited.
    pub fn running_attempt(&self) -> Option<&AttemptRun> {
        self.task.as_ref()?.attempt.as_ref().filter(|attempt| attempt.outcome.is_none())
    }

    /// It was offline, or it went away and nobody knows what its last task did.
    pub(crate) fn is_inaccessible(&self) -> bool {
        let is_gone = |outcome: &Outcome| matches!(outcome.verdict, Verdict::Unreachable | Verdict::Lost);
        self.state == NodeState::Error
            && self.task.as_ref().is_none_or(|run| run.outcome().is_some_and(is_gone))
    }

    /// A playbook's total is an estimate, which handlers, rescues and includes add to. A host that has finished may
    /// have needed less.
    pub fn tasks_expected(&self) -> u32 {
        if self.state == NodeState::Ready && self.cause.is_none() && !self.charged {
            return self.tasks_ended;
        }
        self.tasks_total.max(self.tasks_ended + u32::from(self.running_task().is_some()))
            + self.owed_handlers.len() as u32
    }

    pub fn progress(&self) -> u8 {
        percent(self.tasks_ended.into(), self.tasks_total.into(), self.state.is_final())
    }
}

impl TaskRun {
    /// How the latest attempt ended, if it has.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.attempt.as_ref()?.outcome.as_ref()
    }
}
