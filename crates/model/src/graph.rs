//! A static graph of tasks.

use std::num::NonZeroU32;

use crate::{Edges, NodeIx, TaskIx, Work};

/// Names and works are shared between tasks, because a fleet mostly repeats them on every node.
#[derive(Clone, Debug, PartialEq)]
pub struct Graph {
    pub tasks: Vec<Task>,
    pub names: Vec<TaskName>,
    pub works: Vec<Work>,
    /// Free of cycles.
    pub edges: Edges,
    /// False in a noop run, where a failed task holds up no other node, and spends no budget.
    pub failures_block: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Task {
    /// A member. A task with no node is a sync point, and its work is [`Work::Nothing`].
    pub node: Option<NodeIx>,
    /// A position in [`Graph::names`].
    pub name: u32,
    /// A position in [`Graph::works`].
    pub work: u32,
    pub fail_on_error: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaskName {
    pub text: String,
    /// How many nodes may run tasks of this name at once.
    pub limit: Option<NonZeroU32>,
}

impl Default for Graph {
    fn default() -> Self {
        let edges = Edges::new(0, Vec::new());
        Self { tasks: Vec::new(), names: Vec::new(), works: Vec::new(), edges, failures_block: true }
    }
}

impl Graph {
    pub fn task(&self, task: TaskIx) -> &Task {
        &self.tasks[task.index()]
    }

    pub fn name(&self, task: TaskIx) -> &TaskName {
        &self.names[self.task(task).name as usize]
    }

    pub fn work(&self, task: TaskIx) -> &Work {
        &self.works[self.task(task).work as usize]
    }
}
