//! The guarded nodes of a graph that must go down together, and when each such unit may ask for room.

use std::collections::{BTreeMap, BTreeSet};

use drover_guard::{Guards, UnitKind};
use drover_model::{Edges, Graph, Ledger, NodeIx, NodeState, Plan, Room, TaskIx};

use crate::Unit;

/// A guarded node stays down from its first task to its last, so here all its tasks are one vertex. Vertices that
/// then wait for each other are a component, and one that has guarded nodes is a unit.
#[derive(Clone)]
pub(super) struct Units {
    /// For each guarded node, its component.
    unit_of: BTreeMap<NodeIx, TaskIx>,
    /// For each unit, its nodes that have not ended.
    open: BTreeMap<TaskIx, BTreeSet<NodeIx>>,
    between_components: Edges,
    /// For each component, how many of those before it have, or wait for, a unit that has not ended.
    awaited: Vec<u32>,
    /// The units with a task that could start if they had room.
    keen: BTreeSet<TaskIx>,
    /// The nodes that had begun when they became guarded.
    begun: Vec<NodeIx>,
    /// One of these that has begun waits for nobody, so it would take the room of whoever has the real host down.
    namesakes: BTreeSet<NodeIx>,
}

/// The units of a graph, each with its nodes.
pub fn units_of_graph(plan: &Plan, graph: &Graph, guards: &Guards) -> Vec<Vec<NodeIx>> {
    Units::new(plan, graph, guards)
        .into_iter()
        .flat_map(|units| units.open.into_values())
        .map(Vec::from_iter)
        .collect()
}

impl Units {
    /// None if the graph has no guarded node.
    pub(super) fn new(plan: &Plan, graph: &Graph, guards: &Guards) -> Option<Self> {
        let mut nodes = plan.exposed();
        nodes.retain(|&node| guards.protects(plan, node));
        nodes.first()?;
        let mut first_tasks = BTreeMap::new();
        let vertices = Vec::from_iter((0..graph.tasks.len()).map(TaskIx::new).map(|task| {
            let node = graph.task(task).node.filter(|node| nodes.contains(node));
            node.map_or(task, |node| *first_tasks.entry(node).or_insert(task))
        }));
        let merged = |into: &dyn Fn(TaskIx) -> TaskIx| {
            Edges::new(
                graph.tasks.len(),
                graph.edges.pairs().map(|(before, after)| (into(before), into(after))).collect(),
            )
        };
        let components = merged(&|task| vertices[task.index()]).components();
        let between_components = merged(&|task| components[vertices[task.index()].index()]);
        let unit_of =
            BTreeMap::from_iter(first_tasks.into_iter().map(|(node, task)| (node, components[task.index()])));
        let mut open = BTreeMap::<_, BTreeSet<_>>::new();
        unit_of.iter().for_each(|(&node, &unit)| _ = open.entry(unit).or_default().insert(node));
        let awaited = between_components.predecessor_counts();
        nodes.retain(|&node| guards.identify_member(plan, node).is_namesake);
        let mut units = Self {
            namesakes: nodes,
            unit_of,
            open,
            between_components,
            awaited,
            keen: BTreeSet::new(),
            begun: Vec::new(),
        };
        units.pass(Vec::from_iter(
            (0..graph.tasks.len()).map(TaskIx::new).filter(|&component| units.is_over(component)),
        ));
        Some(units)
    }

    /// Takes note of the nodes that have begun or ended already.
    pub(super) fn caught_up_with(mut self, ledger: &Ledger) -> Self {
        for node in Vec::from_iter(self.unit_of.keys().copied()) {
            match ledger.node(node).state {
                NodeState::Pending => {}
                NodeState::Running => self.begun.push(node),
                NodeState::Ready | NodeState::Error | NodeState::Stopped => self.note_end(node),
            }
        }
        self
    }

    /// Notes that the node has a task to start. True if it needs room first.
    pub(super) fn holds_back(&mut self, ledger: &Ledger, node: NodeIx) -> bool {
        self.unit_of
            .get(&node)
            .filter(|_| !super::has_begun(ledger, node))
            .map(|&unit| self.keen.insert(unit))
            .is_some()
    }

    pub(super) fn note_room(&mut self, node: NodeIx) {
        self.unit_of.get(&node).inspect(|unit| _ = self.keen.remove(unit));
    }

    pub(super) fn note_end(&mut self, node: NodeIx) {
        let Some(&unit) = self.unit_of.get(&node) else { return };
        if self.open.get_mut(&unit).is_some_and(|open| open.remove(&node) && open.is_empty()) {
            self.open.remove(&unit);
            self.keen.remove(&unit);
            self.pass(Vec::from_iter(self.is_over(unit).then_some(unit)));
        }
    }

    /// A unit asks once those that it waits for have ended. So none has room while it waits for another to get some.
    pub(super) fn wanted_room(&self, ledger: &Ledger) -> Vec<Unit> {
        let due = self
            .keen
            .iter()
            .filter(|unit| self.awaited[unit.index()] == 0)
            .filter_map(|unit| self.open.get(unit));
        let lacking = due.map(|nodes| {
            Vec::from_iter(nodes.iter().copied().filter(|&node| !super::has_begun(ledger, node)))
        });
        let is_uncounted = |&node: &NodeIx| {
            ledger.node(node).state == NodeState::Running
                && ledger.node(node).room == Room::Unasked
                && !self.namesakes.contains(&node)
        };
        let begun = Unit::of(self.begun.iter().copied().filter(is_uncounted).collect(), UnitKind::Begun);
        begun.into_iter().chain(lacking.filter_map(|nodes| Unit::of(nodes, UnitKind::Changing))).collect()
    }

    /// What a node that needs room waits for, if that is a unit or a guard.
    pub(super) fn awaited(
        &self,
        ledger: &Ledger,
        node: NodeIx,
        has_startable_task: bool,
    ) -> Option<&'static str> {
        match self.awaited[self.unit_of.get(&node).filter(|_| !super::has_begun(ledger, node))?.index()] {
            0 => has_startable_task.then_some(crate::WAITS_FOR_ROOM),
            _ => Some(
                "it is guarded, so it goes down only after the guarded nodes that it waits for have ended",
            ),
        }
    }

    fn is_over(&self, component: TaskIx) -> bool {
        self.awaited[component.index()] == 0 && !self.open.contains_key(&component)
    }

    fn pass(&mut self, mut over: Vec<TaskIx>) {
        while let Some(component) = over.pop() {
            for &next in self.between_components.successors(component) {
                self.awaited[next.index()] -= 1;
                over.extend(self.is_over(next).then_some(next));
            }
        }
    }
}
