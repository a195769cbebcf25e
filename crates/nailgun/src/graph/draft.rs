//! A plan in the making, for either method.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use drover_model::{
    Circumstances, Edges, Graph, Group, MASTER, Method, Node, NodeIx, Place, Plan, Program, Rehearsal,
    Reporting, Role, Task, TaskIx, TaskName, Terms, Work,
};

use super::works::{Definition, Works};
use crate::json::{Checked, Json};
use crate::{Context, limits};

/// The key of the sync points in `tasks_graph`.
pub(super) const VIRTUAL_NODE: &str = "null";
/// The group of the nodes that the request puts in none.
pub(crate) const UNGROUPED: &str = "ungrouped";

pub(super) struct Draft<'a, 'c> {
    context: &'c Context<'c>,
    noop: bool,
    pub(super) nodes: Vec<Node>,
    node_by_uid: HashMap<Cow<'a, str>, NodeIx>,
    pub(super) tasks: Vec<Task>,
    /// Where each task is written.
    pub(super) origins: Vec<Json<'a>>,
    pub(super) names: Vec<TaskName>,
    name_by_text: HashMap<Cow<'a, str>, u32>,
    pub(super) works: Works<'a, 'c>,
}

impl<'a, 'c> Draft<'a, 'c> {
    pub(super) fn new(method: Method, args: Json<'a>, context: &'c Context<'c>) -> Checked<Self> {
        let [noop, debug] = args.fields(["noop_run", "debug"])?;
        let (noop, debug) = (noop.flag_or(false)?, debug.flag_or(false)?);
        let circumstances =
            Circumstances { method, noop, debug, simulated: context.simulated, node_is_local: false };
        Ok(Self {
            context,
            noop,
            nodes: Vec::new(),
            node_by_uid: HashMap::new(),
            tasks: Vec::new(),
            origins: Vec::new(),
            names: Vec::new(),
            name_by_text: HashMap::new(),
            works: Works::new(context.task_types, circumstances),
        })
    }

    pub(super) fn find_node(&self, uid: &str) -> Option<NodeIx> {
        self.node_by_uid.get(uid).copied()
    }

    pub(super) fn find_name(&self, text: &str) -> Option<u32> {
        self.name_by_text.get(text).copied()
    }

    /// Finds or adds a node.
    pub(super) fn node(&mut self, uid: Cow<'a, str>, role: Role, at: Json<'a>) -> Checked<NodeIx> {
        if let Some(node) = self.find_node(&uid) {
            return Ok(node);
        }
        at.within_limit(self.nodes.len() + 1, limits::NODES, "nodes")?;
        let target = (self.context.target_of)(&uid)
            .map_err(|problem| at.fault(problem).within(format!("node {uid:?}")))?;
        let node = NodeIx::new(self.nodes.len());
        self.nodes.push(Node { uid: uid.to_string(), target, role });
        self.node_by_uid.insert(uid, node);
        Ok(node)
    }

    /// Finds or adds a task's name.
    pub(super) fn name(&mut self, text: Cow<'a, str>) -> u32 {
        *self.name_by_text.entry(text).or_insert_with_key(|text| {
            self.names.push(TaskName { text: text.to_string(), limit: None });
            self.names.len() as u32 - 1
        })
    }

    pub(super) fn work_on(&mut self, node: NodeIx, definition: &Definition<'a>) -> Checked<u32> {
        self.works.check(definition, self.nodes[node.index()].target.is_local())
    }

    pub(super) fn add_task(&mut self, task: Task, origin: Json<'a>) -> Checked<TaskIx> {
        origin.within_limit(self.tasks.len() + 1, limits::TASKS, "tasks")?;
        self.tasks.push(Task { fail_on_error: task.fail_on_error && !self.noop, ..task });
        self.origins.push(origin);
        Ok(TaskIx::new(self.tasks.len() - 1))
    }

    pub(super) fn uid(&self, node: Option<NodeIx>) -> &str {
        node.map_or(VIRTUAL_NODE, |node| &self.nodes[node.index()].uid)
    }

    /// Such as `node "1", task "a"`.
    pub(super) fn describe(&self, node: Option<NodeIx>, name: u32) -> String {
        let name = &self.names[name as usize].text;
        match node {
            Some(node) => format!("node {:?}, task {name:?}", self.nodes[node.index()].uid),
            None => format!("sync point {name:?}"),
        }
    }

    pub(super) fn finish(
        mut self,
        edges: Edges,
        mut groups: Vec<Group>,
        reporting: Reporting,
    ) -> Checked<Plan> {
        let mut is_grouped = vec![false; self.nodes.len()];
        groups.iter().flat_map(|group| &group.members).for_each(|node| is_grouped[node.index()] = true);
        let members = (0..self.nodes.len()).filter(|&node| !is_grouped[node]).map(NodeIx::new).collect();
        groups.push(Group { name: UNGROUPED.to_owned(), members, budget: Some(0) });
        groups.retain(|group| !group.members.is_empty());
        let works = self.works.take();
        self.add_auxiliaries(&works)?;
        let graph = Graph { tasks: self.tasks, names: self.names, works, edges, failures_block: !self.noop };
        let program = Program::Graph(Arc::new(graph));
        let terms = Terms { rehearsal: self.noop.then_some(Rehearsal::NoopRun), ..Terms::default() };
        Ok(Plan { nodes: self.nodes, groups, program, max_busy: self.context.max_busy, reporting, terms })
    }

    /// Lists the nodes that have no tasks of their own, but that some task runs on or touches.
    fn add_auxiliaries(&mut self, works: &[Work]) -> Checked {
        let mut is_seen = vec![false; works.len()];
        for index in 0..self.tasks.len() {
            let (Task { node, name, work, .. }, origin) = (self.tasks[index], self.origins[index]);
            let is_new = !std::mem::replace(&mut is_seen[work as usize], true);
            let (Work::Run(job), true) = (&works[work as usize], is_new) else { continue };
            let master = (job.place == Place::Master).then_some(MASTER);
            for uid in job.touches.iter().map(String::as_str).chain(master) {
                let added = origin
                    .within_limit(uid.len(), limits::ID_BYTES, "bytes in a node's uid")
                    .and_then(|()| self.node(uid.to_owned().into(), Role::Auxiliary, origin));
                added.map_err(|fault| fault.within(self.describe(node, name)))?;
            }
        }
        Ok(())
    }
}
