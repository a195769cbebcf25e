//! What a task does. The task types themselves live with the executor, behind [`TaskTypes`].

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// One thing to run on a node. Only its task type knows what the parameters mean.
#[derive(Clone, Serialize, Deserialize)]
pub struct Action {
    pub task_type: String,
    /// Checked, and complete with defaults. They may hold secrets.
    #[serde(with = "crate::snapshot::raw_json")]
    pub parameters: Box<RawValue>,
}

impl Action {
    pub fn is_of_a_playbook(&self) -> bool {
        self.task_type.starts_with(crate::playbook::TASK_TYPE_PREFIX)
    }
}

impl PartialEq for Action {
    fn eq(&self, other: &Self) -> bool {
        self.task_type == other.task_type && self.parameters.get() == other.parameters.get()
    }
}

/// Leaves the parameters out, so that no log can show them.
impl fmt::Debug for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Action").field("task_type", &self.task_type).finish_non_exhaustive()
    }
}

/// What a task of a graph amounts to.
#[derive(Clone, Debug, PartialEq)]
pub enum Work {
    /// Ends as skipped, without starting.
    Nothing,
    /// Starts and passes without an attempt, as a shell task does in a noop run.
    Pretend,
    Run(Job),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub action: Arc<Action>,
    pub place: Place,
    /// The uids of other nodes that the action reads from or writes to. The plan must list them.
    pub touches: Vec<String>,
    /// One allowance for all attempts.
    pub timeout: Duration,
    /// How many further attempts may follow failed ones.
    pub retries: u32,
    /// The request itself states `retries`. Only then do they also follow a lost attempt, which may have run.
    pub retries_are_stated: bool,
    /// How many further attempts follow ones that passed.
    pub repeats: u32,
    /// The pause between attempts.
    pub interval: Duration,
}

/// Where a job's attempts run. The task occupies its own node either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Node,
    Master,
}

/// The request that a task came in, which decides some defaults.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    TaskDeploy,
    ExecuteTasks,
    /// No request states the task: drover has planned it, for a method that comes without a graph.
    Planned,
}

/// The circumstances of a task that bear on what it does, or on whether it is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Circumstances {
    pub method: Method,
    pub noop: bool,
    pub debug: bool,
    pub simulated: bool,
    pub node_is_local: bool,
}

/// A truth value, in any of the spellings that a task graph may have for one.
pub fn read_flag(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "y" | "1" => Some(true),
        "false" | "no" | "off" | "n" | "0" => Some(false),
        _ => None,
    }
}

/// The known task types.
pub trait TaskTypes: Send + Sync {
    /// Checks a task and fills in its defaults. The answer depends on the arguments alone, so it can be shared
    /// between equal tasks.
    fn check(
        &self,
        task_type: &str,
        parameters: Option<&RawValue>,
        circumstances: Circumstances,
    ) -> Result<Work, TaskFault>;
}

/// Why a task is refused. It never quotes a parameter's value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct TaskFault {
    /// A path from the task, such as `type` or `parameters.files[2].dst`.
    pub field: String,
    pub problem: String,
}
