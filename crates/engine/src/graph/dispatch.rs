//! Which startable task goes next: one a node, the weightiest first, within the limits on names.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};

use drover_model::{Graph, Ledger, NodeIx, TaskIx, Work, ZoneIx};
use serde::{Deserialize, Serialize};

use super::flow::Flow;
use crate::queue::StartQueue;

/// Entries for tasks that have since started or become blocked are dropped when they surface. That is also how a
/// replay, which never calls [`next`](Self::next), arrives at the right lists.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Dispatch {
    weights: Vec<Weight>,
    sync_points: VecDeque<TaskIx>,
    startable: Vec<BinaryHeap<(Weight, Reverse<TaskIx>)>>,
    idle_nodes: StartQueue,
    /// Nodes with a task to start, that may not begin.
    deferred: BTreeSet<NodeIx>,
    /// By task name.
    slots: Vec<Slots>,
    /// Names that have had a slot freed while tasks were held back.
    freed_names: BTreeSet<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Slots {
    taken: u32,
    held_back: VecDeque<TaskIx>,
}

/// The bits of a float that is not negative, which sort as the float does.
type Weight = u64;

/// The work behind each task, counted along every path. That is exact for a tree and takes one pass, where an
/// exact count for any graph would take a pass per task.
fn weigh(graph: &Graph) -> Vec<Weight> {
    let mut behind = vec![0.0_f64; graph.tasks.len()];
    for task in graph.edges.order().unwrap_or_default().into_iter().rev() {
        let own_work = |task| f64::from(matches!(graph.work(task), Work::Run(_)));
        let successors = graph.edges.successors(task).iter();
        behind[task.index()] = successors.fold(0.0, |sum, &next| sum + behind[next.index()] + own_work(next));
    }
    behind.into_iter().map(f64::to_bits).collect()
}

impl Dispatch {
    pub(super) fn new(graph: &Graph, node_count: usize) -> Self {
        Self {
            weights: weigh(graph),
            sync_points: VecDeque::new(),
            startable: vec![BinaryHeap::new(); node_count],
            idle_nodes: StartQueue::new(node_count),
            deferred: BTreeSet::new(),
            slots: vec![Slots::default(); graph.names.len()],
            freed_names: BTreeSet::new(),
        }
    }

    pub(super) fn offer(&mut self, graph: &Graph, ledger: &Ledger, task: TaskIx) {
        let Some(node) = graph.task(task).node else {
            return self.sync_points.push_back(task);
        };
        self.startable[node.index()].push((self.weights[task.index()], Reverse(task)));
        if ledger.node(node).running_task().is_none() {
            self.idle_nodes.push_back(node);
        }
    }

    pub(super) fn take_slot(&mut self, graph: &Graph, task: TaskIx) {
        self.slots[graph.task(task).name as usize].taken += 1;
    }

    pub(super) fn free_slot(&mut self, graph: &Graph, ledger: &Ledger, task: TaskIx) {
        let name = graph.task(task).name;
        let slots = &mut self.slots[name as usize];
        slots.taken -= 1;
        if let Some(longest_held) = slots.held_back.pop_front() {
            self.freed_names.insert(name);
            self.offer(graph, ledger, longest_held);
        }
    }

    /// The node goes to the front: under a cap on busy nodes, that keeps few connections in use.
    pub(super) fn free_node(&mut self, node: NodeIx) {
        self.idle_nodes.push_front(node);
    }

    pub(super) fn recall(&mut self, node: NodeIx) {
        self.deferred.remove(&node);
        self.idle_nodes.push_back(node);
    }

    pub(super) fn recall_deferred(&mut self) {
        std::mem::take(&mut self.deferred).into_iter().for_each(|node| self.idle_nodes.push_back(node));
    }

    pub(super) fn next(
        &mut self,
        graph: &Graph,
        ledger: &Ledger,
        flow: &Flow,
        is_probed: impl Fn(ZoneIx) -> bool,
        may_run: &mut impl FnMut(NodeIx) -> bool,
    ) -> Option<TaskIx> {
        if !ledger.may_advance() {
            return None;
        }
        while let Some(task) = self.sync_points.pop_front() {
            if flow.is_waiting(task) {
                return Some(task);
            }
        }
        let is_open = |zone| is_probed(zone) && ledger.may_start_in(zone);
        while (0..ledger.zones().len()).map(ZoneIx::new).any(is_open) {
            match self.idle_nodes.pop(ledger, is_open) {
                Some(node) if ledger.node(node).running_task().is_some() => {}
                Some(node) => {
                    let Some(task) = self.best_of(graph, flow, node) else { continue };
                    if may_run(node) {
                        return Some(task);
                    }
                    self.startable[node.index()].push((self.weights[task.index()], Reverse(task)));
                    self.deferred.insert(node);
                }
                None => {
                    let task = self.release_one(graph)?;
                    self.offer(graph, ledger, task);
                }
            }
        }
        None
    }

    fn best_of(&mut self, graph: &Graph, flow: &Flow, node: NodeIx) -> Option<TaskIx> {
        loop {
            let (_, Reverse(task)) = self.startable[node.index()].pop()?;
            let name = graph.task(task).name;
            if !flow.is_waiting(task) {
                continue;
            }
            if matches!(graph.work(task), Work::Nothing) || self.has_room(graph, name) {
                return Some(task);
            }
            self.slots[name as usize].held_back.push_back(task);
        }
    }

    /// A held task whose name has room. They are let go one by one, because its node may be busy or prefer another
    /// task, and letting all go for every freed slot would take quadratic time.
    fn release_one(&mut self, graph: &Graph) -> Option<TaskIx> {
        loop {
            let name = *self.freed_names.first()?;
            if self.has_room(graph, name)
                && let Some(task) = self.slots[name as usize].held_back.pop_front()
            {
                return Some(task);
            }
            self.freed_names.remove(&name);
        }
    }

    fn has_room(&self, graph: &Graph, name: u32) -> bool {
        graph.names[name as usize].limit.is_none_or(|limit| self.slots[name as usize].taken < limit.get())
    }
}
