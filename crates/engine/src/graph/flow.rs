//! How passes and failures travel along a graph's edges. Each edge is visited at most twice in a whole run.

use drover_model::{Graph, NodeIx, TaskIx};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Standing {
    /// It has not started, and still can.
    Waiting,
    Started,
    Ended,
    /// It will never start. A sync point is never blocked.
    Blocked,
}

/// What a step means for the scheduler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Effect {
    Startable(TaskIx),
    /// One of this node's tasks has become blocked.
    Blocked(NodeIx),
}

/// A task is **settled** once it has ended, or is blocked with all its predecessors settled. So a task whose
/// predecessors are all settled has nothing left upstream that runs or can run, which is when a sync point opens.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Flow {
    standing: Vec<Standing>,
    unsettled_predecessors: Vec<u32>,
    tasks_of: Vec<Vec<TaskIx>>,
    /// For each node, how many of its tasks are waiting.
    waiting: Vec<u32>,
    effects: Vec<Effect>,
}

impl Flow {
    pub(super) fn new(graph: &Graph, node_count: usize) -> Self {
        let unsettled_predecessors = graph.edges.predecessor_counts();
        let mut tasks_of = vec![Vec::new(); node_count];
        let mut effects = Vec::new();
        for (index, task) in graph.tasks.iter().enumerate() {
            if let Some(node) = task.node {
                tasks_of[node.index()].push(TaskIx::new(index));
            }
            if unsettled_predecessors[index] == 0 {
                effects.push(Effect::Startable(TaskIx::new(index)));
            }
        }
        Self {
            standing: vec![Standing::Waiting; graph.tasks.len()],
            unsettled_predecessors,
            waiting: tasks_of.iter().map(|tasks| tasks.len() as u32).collect(),
            tasks_of,
            effects,
        }
    }

    pub(super) fn standing(&self, task: TaskIx) -> Standing {
        self.standing[task.index()]
    }

    pub(super) fn is_waiting(&self, task: TaskIx) -> bool {
        self.standing(task) == Standing::Waiting
    }

    pub(super) fn is_startable(&self, task: TaskIx) -> bool {
        self.is_waiting(task) && self.unsettled_predecessors[task.index()] == 0
    }

    pub(super) fn tasks_of(&self, node: NodeIx) -> &[TaskIx] {
        &self.tasks_of[node.index()]
    }

    pub(super) fn has_waiting_tasks(&self, node: NodeIx) -> bool {
        self.waiting[node.index()] > 0
    }

    /// The effects of the steps since the last call, in order.
    pub(super) fn take_effects(&mut self) -> Vec<Effect> {
        std::mem::take(&mut self.effects)
    }

    pub(super) fn start(&mut self, graph: &Graph, task: TaskIx) {
        self.set(graph, task, Standing::Started);
    }

    pub(super) fn pass(&mut self, graph: &Graph, task: TaskIx) {
        self.set(graph, task, Standing::Ended);
        self.settle(graph, vec![task]);
    }

    /// Blocks all that the node has not started, and all that depends on that or on the task in which it `failed`.
    pub(super) fn fail_node(&mut self, graph: &Graph, node: NodeIx, failed: Option<TaskIx>) {
        let mut doomed = self.tasks_of[node.index()].clone();
        let mut settled = Vec::from_iter(failed);
        let doomed_by = |task| if graph.failures_block { graph.edges.successors(task) } else { &[] };
        if let Some(task) = failed {
            self.set(graph, task, Standing::Ended);
            doomed.extend(doomed_by(task));
        }
        while let Some(task) = doomed.pop() {
            if let Some(owner) = graph.task(task).node.filter(|_| self.is_waiting(task)) {
                self.set(graph, task, Standing::Blocked);
                self.effects.push(Effect::Blocked(owner));
                doomed.extend(doomed_by(task));
                if self.unsettled_predecessors[task.index()] == 0 {
                    settled.push(task);
                }
            }
        }
        self.settle(graph, settled);
    }

    fn set(&mut self, graph: &Graph, task: TaskIx, standing: Standing) {
        if let Some(node) = graph.task(task).node.filter(|_| self.is_waiting(task)) {
            self.waiting[node.index()] -= 1;
        }
        self.standing[task.index()] = standing;
    }

    fn settle(&mut self, graph: &Graph, mut settled: Vec<TaskIx>) {
        while let Some(task) = settled.pop() {
            for &next in graph.edges.successors(task) {
                self.unsettled_predecessors[next.index()] -= 1;
                match (self.unsettled_predecessors[next.index()], self.standing(next)) {
                    (0, Standing::Blocked) => settled.push(next),
                    (0, Standing::Waiting) => self.effects.push(Effect::Startable(next)),
                    _ => {}
                }
            }
        }
    }
}
