//! What is left of a graph once the tasks that passed are taken out.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use drover_model::{Edges, Graph, Group, MASTER, Node, NodeIx, Plan, Program, Role, Task, TaskIx, Work};

/// The plan for some of a graph's nodes, as if the tasks of the others had passed.
pub fn part_of_graph(whole: &Plan, graph: &Graph, is_kept: impl Fn(&str) -> bool) -> Option<Plan> {
    plan(whole, graph, |task| graph.task(task).node.is_none_or(|node| !is_kept(&whole.node(node).uid)))
}

/// A passed task that lies between two that are left stays as a sync point, which keeps their order with no more
/// edges than before. It also keeps the reach of a failure, because whatever passed downstream of a task that did
/// not pass was already out of its reach.
pub(super) fn plan(plan: &Plan, graph: &Graph, has_passed: impl Fn(TaskIx) -> bool) -> Option<Plan> {
    let all = || (0..graph.tasks.len()).map(TaskIx::new);
    let is_left = |task: TaskIx| graph.task(task).node.is_some() && !has_passed(task);
    let left: Vec<_> = all().filter(|&task| is_left(task)).collect();
    if left.is_empty() {
        return None;
    }
    let downstream = graph.edges.reachable_from(left.iter().copied());
    let upstream = graph.edges.reversed().reachable_from(left.iter().copied());
    let kept: Vec<_> = all().filter(|task| downstream[task.index()] && upstream[task.index()]).collect();
    let new_task = |task| kept.binary_search(&task).ok().map(TaskIx::new);
    let pairs = graph.edges.pairs().filter_map(|(before, after)| new_task(before).zip(new_task(after)));

    let members = Vec::from_iter(BTreeSet::from_iter(left.iter().filter_map(|&task| graph.task(task).node)));
    let new_node = |node| members.binary_search(&node).ok().map(NodeIx::new);
    let nothing = graph.works.len() as u32;
    let tasks = kept.iter().map(|&task| match *graph.task(task) {
        old if is_left(task) => Task { node: old.node.and_then(new_node), ..old },
        old => Task { node: None, work: nothing, ..old },
    });
    // The budget stays as it was, since a node that failed before and fails again is still one failure.
    let groups = plan.groups.iter().map(|group| Group {
        members: group.members.iter().copied().filter_map(new_node).collect(),
        ..group.clone()
    });
    let graph_left = Graph {
        tasks: tasks.collect(),
        names: graph.names.clone(),
        works: graph.works.iter().cloned().chain([Work::Nothing]).collect(),
        edges: Edges::new(kept.len(), pairs.collect()),
        failures_block: graph.failures_block,
    };
    Some(Plan {
        nodes: nodes(plan, graph, &left, &members),
        groups: groups.filter(|group| !group.members.is_empty()).collect(),
        program: Program::Graph(Arc::new(graph_left)),
        max_busy: plan.max_busy,
        reporting: plan.reporting.clone(),
        terms: plan.terms.clone(),
    })
}

/// The members, in order, and then the other nodes that their tasks may need.
fn nodes(plan: &Plan, graph: &Graph, left: &[TaskIx], members: &[NodeIx]) -> Vec<Node> {
    let touched = left.iter().flat_map(|&task| match graph.work(task) {
        Work::Run(job) => job.touches.as_slice(),
        Work::Nothing | Work::Pretend => &[],
    });
    let mut needed: HashSet<_> = touched.map(String::as_str).chain([MASTER]).collect();
    let mut nodes: Vec<_> = members.iter().map(|&node| plan.node(node).clone()).collect();
    nodes.iter().for_each(|member| _ = needed.remove(member.uid.as_str()));
    let auxiliaries = plan.nodes.iter().filter(|node| needed.contains(node.uid.as_str()));
    nodes.extend(auxiliaries.map(|node| Node { role: Role::Auxiliary, ..node.clone() }));
    nodes
}
