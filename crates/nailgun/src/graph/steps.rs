//! A graph that drover plans itself, for a method that comes without one.

use std::num::NonZeroU32;

use drover_model::{Edges, Group, MASTER, Method, NodeIx, Plan, Reply, Reporting, Role, Task, TaskIx};
use serde_json::Value;

use super::draft::Draft;
use super::hooks::{Sequence, in_order};
use super::works::NOTHING;
use crate::Context;
use crate::json::{Checked, Json};

pub(crate) struct Steps<'a, 'c> {
    draft: Draft<'a, 'c>,
    pairs: Vec<(TaskIx, TaskIx)>,
    args: Json<'a>,
}

/// A node, and where the request gives what its steps need.
#[derive(Clone, Copy)]
pub(crate) struct Worker<'a> {
    pub(crate) node: NodeIx,
    at: Json<'a>,
}

impl<'a, 'c> Steps<'a, 'c> {
    pub(crate) fn new(args: Json<'a>, context: &'c Context<'c>) -> Checked<Self> {
        Ok(Self { draft: Draft::new(Method::ExecuteTasks, args, context)?, pairs: Vec::new(), args })
    }

    pub(crate) fn worker(&mut self, uid: &str, at: Json<'a>) -> Checked<Worker<'a>> {
        Ok(Worker { node: self.draft.node(uid.to_owned().into(), Role::Member, at)?, at })
    }

    pub(crate) fn master(&mut self) -> Checked<Worker<'a>> {
        self.worker(MASTER, self.args)
    }

    /// A worker whose disks are to be overwritten.
    pub(crate) fn expendable(&mut self, uid: &str, at: Json<'a>) -> Checked<Worker<'a>> {
        let (master, worker) = (self.master()?, self.worker(uid, at)?);
        let address = |worker: Worker<'_>| self.draft.nodes[worker.node.index()].target.address();
        match address(worker) == address(master) {
            true => Err(at
                .fault("has the address of master, which is never erased")
                .within(format!("node {uid:?}"))),
            false => Ok(worker),
        }
    }

    /// A task of the type `name`. It is blocked if a task that it comes `after` fails.
    pub(crate) fn add(
        &mut self,
        on: Worker<'a>,
        name: &str,
        parameters: &Value,
        after: &[TaskIx],
    ) -> Checked<TaskIx> {
        self.add_named(on, name.rsplit('.').next().unwrap_or(name), (name, parameters), after)
    }

    pub(crate) fn add_named(
        &mut self,
        on: Worker<'a>,
        name: &str,
        (task_type, parameters): (&str, &Value),
        after: &[TaskIx],
    ) -> Checked<TaskIx> {
        let node = &self.draft.nodes[on.node.index()];
        let work = self.draft.works.plan(task_type, parameters, node.target.is_local()).map_err(|fault| {
            let field = fault
                .field
                .strip_prefix("parameters.")
                .map(|field| field.trim_start_matches("provisioning_info."));
            let message = format!("{}: {}", field.unwrap_or(name), fault.problem);
            let fault = on.at.fault(message);
            if std::ptr::eq(on.at.source(), self.args.source()) {
                fault
            } else {
                fault.within(format!("node {:?}", node.uid))
            }
        })?;
        self.task(Some(on.node), name, work, after)
    }

    /// A sync point, which opens once each of the tasks has ended or can no longer run.
    pub(crate) fn gate(&mut self, name: &str, after: &[TaskIx]) -> Checked<TaskIx> {
        self.task(None, name, NOTHING, after)
    }

    fn task(&mut self, node: Option<NodeIx>, name: &str, work: u32, after: &[TaskIx]) -> Checked<TaskIx> {
        let name = self.draft.name(name.to_owned().into());
        let task = self.draft.add_task(Task { node, name, work, fail_on_error: true }, self.args)?;
        self.pairs.extend(after.iter().map(|&before| (before, task)));
        Ok(task)
    }

    /// How many nodes may run the tasks of that name at once.
    pub(crate) fn limit(&mut self, task: TaskIx, nodes: u32) {
        self.draft.names[self.draft.tasks[task.index()].name as usize].limit = NonZeroU32::new(nodes);
    }

    pub(crate) fn excuse(&mut self, task: TaskIx) {
        self.draft.tasks[task.index()].fail_on_error = false;
    }

    /// Adds hooks as `execute_tasks` has them, and gives the sync point after the last.
    pub(crate) fn hooks(&mut self, list: Json<'a>) -> Checked<Option<TaskIx>> {
        Sequence { draft: &mut self.draft, pairs: &mut self.pairs, gate: None }.add_all(in_order(list)?)
    }

    /// The failure of a node that is in no group stops the deployment.
    pub(crate) fn finish(self, groups: Vec<Group>, reply: Reply) -> Checked<Plan> {
        let edges = Edges::new(self.draft.tasks.len(), self.pairs);
        self.draft.finish(edges, groups, Reporting::Own(Box::new(reply)))
    }
}
