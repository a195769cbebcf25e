//! What the scheduler knows about one host.

use std::sync::Arc;

use drover_model::playbook::{FinishedAttempt, HostProgress, Need, Pace, TaskResult};
use drover_model::{NodeIx, TaskIx, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::failure::Failure;
use super::position::Position;
use crate::scheduler::Ticket;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Host {
    pub(super) standing: Standing,
    pub(super) phase: Phase,
    pub(super) position: Position,
    /// Its place among the hosts of its batch.
    pub(super) place: usize,
    /// Where a host that goes at its own pace stood after its last task. It has since moved on to the next, but
    /// until that starts, another host's failure finds it here.
    pub(super) last_position: Option<Position>,
    /// What befell it while it ran a task, and takes effect when that has ended.
    pub(super) deferred: Vec<Interruption>,
    /// Whether it counts against its batch's `max_fail_percentage`.
    pub(super) counted: bool,
    /// It has left a command that may be alive, so nothing brings it back.
    pub(super) has_stray: bool,
    /// It has come to a task in its present play.
    pub(super) has_begun: bool,
    /// It has finished a play whose last soak has not passed.
    pub(super) is_soaking: bool,
    /// For a retry: how far it has come, and where a failure that no rescue has made good would have it go on.
    pub(super) progress: HostProgress,
    pub(super) setback: Option<Position>,
    /// Which `meta` task has ended a play of its early.
    pub(super) early_end: Option<Arc<str>>,
    /// It has its final state.
    pub(super) has_ended: bool,
    /// Why it counts against its groups' budgets.
    pub(super) blame: Option<Arc<str>>,
    /// The last batch that it is in, and the last in which `clear_host_errors` can bring it back.
    pub(super) last_batch: Option<usize>,
    pub(super) last_chance: Option<usize>,
}

/// How a host left its last play.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) enum Standing {
    #[default]
    Live,
    Failed(Failure),
    Unreachable(Arc<str>),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) enum Phase {
    /// It has no part in the current batch, or has left it.
    #[default]
    Out,
    /// It waits for a place in the window.
    Queued,
    /// It is between two tasks.
    Moving,
    /// It waits while another host carries out this task for the batch.
    Following {
        task: TaskIx,
        meeting: usize,
    },
    Working(Box<Work>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Interruption {
    Fail(Failure),
    End,
}

/// A host's progress through one task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Work {
    pub(super) task: TaskIx,
    /// None until this host has evaluated it for all.
    pub(super) pace: Option<Pace>,
    /// The meeting at which other hosts may wait for this one.
    pub(super) leads: Option<usize>,
    pub(super) started: bool,
    pub(super) items: Option<Arc<[Value]>>,
    /// Only the last has variables and facts: those of all of them.
    pub(super) item_results: Vec<Arc<TaskResult>>,
    /// The conditions of the task, or of its current item, were found to hold.
    pub(super) admitted: bool,
    pub(super) retries: u32,
    /// The attempts of the action's present run. An action plugin takes several.
    pub(super) finished_attempts: Vec<Arc<FinishedAttempt>>,
    /// What the templated keywords of the task, or of its current item, came to.
    pub(super) keywords: Option<Arc<Map<String, Value>>>,
    pub(super) not_before: Timestamp,
    pub(super) result: Option<Arc<TaskResult>>,
    /// The node on which its next attempt is to run has not answered a probe, for this reason.
    pub(super) unanswered: Option<String>,
}

impl Work {
    pub(super) fn new(task: TaskIx, pace: Option<Pace>, leads: Option<usize>) -> Self {
        Self {
            task,
            pace,
            leads,
            started: false,
            items: None,
            item_results: Vec::new(),
            admitted: false,
            retries: 0,
            finished_attempts: Vec::new(),
            keywords: None,
            not_before: Timestamp::default(),
            result: None,
            unanswered: None,
        }
    }

    /// A pace that could not be evaluated fails the task for all hosts.
    pub(super) fn pace(&self) -> Pace {
        self.pace.unwrap_or(Pace { once: true, ..Pace::default() })
    }

    /// A loop that builds a list sets it once for each item, so keeping every version would take quadratic memory.
    pub(super) fn add_item_result(&mut self, result: &Arc<TaskResult>) {
        let mut result = Arc::clone(result);
        let sets_any = |earlier: &&mut Arc<TaskResult>| {
            let is_own = [&**earlier, &result]
                .iter()
                .all(|it| it.effects.as_ref().is_none_or(|it| it.delegate.is_none()));
            is_own && (!earlier.variables.is_empty() || !earlier.facts.is_empty())
        };
        if let Some(earlier) = self.item_results.last_mut().filter(sets_any) {
            let (earlier, later) = (Arc::make_mut(earlier), Arc::make_mut(&mut result));
            for (old, new) in
                [(&mut earlier.variables, &mut later.variables), (&mut earlier.facts, &mut later.facts)]
            {
                old.append(new);
                *new = std::mem::take(old);
            }
        }
        self.item_results.push(result);
    }

    pub(super) fn ticket(&self, node: NodeIx, need: Need) -> Ticket {
        let (item, finished_attempts) = (self.item_results.len(), self.finished_attempts.len());
        Ticket { node, task: self.task, item, retries: self.retries, finished_attempts, need: Some(need) }
    }

    /// Whether it must be seen through to its end.
    pub(super) fn is_under_way(&self) -> bool {
        self.started || self.result.is_some()
    }
}

impl Host {
    pub(super) fn is_live(&self) -> bool {
        matches!(self.standing, Standing::Live)
    }

    pub(super) fn is_in_progress(&self) -> bool {
        !matches!(self.phase, Phase::Out | Phase::Queued)
    }

    pub(super) fn work(&self) -> Option<&Work> {
        match &self.phase {
            Phase::Working(work) => Some(work),
            _ => None,
        }
    }

    pub(super) fn work_mut(&mut self) -> Option<&mut Work> {
        match &mut self.phase {
            Phase::Working(work) => Some(work),
            _ => None,
        }
    }
}
