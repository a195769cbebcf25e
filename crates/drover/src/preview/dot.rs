//! A plan in Graphviz's DOT language.

use std::collections::BTreeMap;
use std::fmt::{self, Formatter};

use drover_model::playbook::Playbook;
use drover_model::{Graph, NodeIx, Plan, Program, TaskIx, Work};

use super::overview::uids;
use crate::text;

pub(super) struct Drawing<'a> {
    pub(super) name: &'a str,
    pub(super) plan: &'a Plan,
    /// The uids of the nodes to draw. Empty means all.
    pub(super) only: &'a [String],
}

impl fmt::Display for Drawing<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "digraph {} {{\n  node [shape=box];", quoted(self.name))?;
        match &self.plan.program {
            Program::Graph(graph) => self.tasks(f, graph)?,
            Program::Playbook(playbook) => self.batches(f, playbook)?,
        }
        write!(f, "}}")
    }
}

impl Drawing<'_> {
    fn shows(&self, node: NodeIx) -> bool {
        self.only.is_empty() || self.only.contains(&self.plan.node(node).uid)
    }

    /// A frame for each node. Sync points are diamonds outside the frames, and tasks that run nothing are dashed.
    fn tasks(&self, f: &mut Formatter<'_>, graph: &Graph) -> fmt::Result {
        let is_shown: Vec<_> =
            graph.tasks.iter().map(|task| task.node.is_none_or(|node| self.shows(node))).collect();
        let mut by_node: BTreeMap<NodeIx, Vec<TaskIx>> = BTreeMap::new();
        let label = |task| quoted(&graph.name(task).text);
        for task in (0..graph.tasks.len()).filter(|&task| is_shown[task]).map(TaskIx::new) {
            match graph.task(task).node {
                Some(node) => by_node.entry(node).or_default().push(task),
                None => writeln!(f, "  t{} [label={}, shape=diamond];", task.0, label(task))?,
            }
        }
        for (node, tasks) in by_node {
            writeln!(
                f,
                "  subgraph cluster_{} {{\n    label={};",
                node.0,
                quoted(&self.plan.node(node).uid)
            )?;
            for task in tasks {
                let style = if *graph.work(task) == Work::Nothing { ", style=dashed" } else { "" };
                writeln!(f, "    t{} [label={}{style}];", task.0, label(task))?;
            }
            writeln!(f, "  }}")?;
        }
        let mut edges =
            graph.edges.pairs().filter(|(from, to)| is_shown[from.index()] && is_shown[to.index()]);
        edges.try_for_each(|(from, to)| writeln!(f, "  t{} -> t{};", from.0, to.0))
    }

    /// Which tasks a host runs depends on their results, so a playbook is drawn as its batches, a frame for each play.
    fn batches(&self, f: &mut Formatter<'_>, playbook: &Playbook) -> fmt::Result {
        let shown = playbook.batches.iter().filter(|batch| batch.hosts.iter().any(|&node| self.shows(node)));
        for (index, batch) in shown.enumerate() {
            let (play, hosts) =
                (quoted(&playbook.plays[batch.play].name), quoted(&uids(self.plan, &batch.hosts)));
            writeln!(f, "  subgraph cluster_{} {{ label={play}; b{index} [label={hosts}]; }}", batch.play)?;
            if let Some(previous) = index.checked_sub(1) {
                writeln!(f, "  b{previous} -> b{index};")?;
            }
        }
        Ok(())
    }
}

/// Graphviz reads backslashes and HTML's entities in a label.
fn quoted(name: &str) -> String {
    format!("\"{}\"", text::line(name).replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;"))
}
