//! `task_deploy`: tasks by node, and the edges between them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use drover_model::{Cycle, Edges, Method, NodeIx, Plan, Reporting, Role, Task, TaskIx};
use serde::Deserialize;

use super::draft::Draft;
use super::works::{Definition, NOTHING};
use super::{groups, subgraphs, transitions};
use crate::envelope::Args;
use crate::json::{Checked, Fault, Json, Object, optional};
use crate::{Context, limits};

/// The key of the sync points in `tasks_graph`.
pub(super) const VIRTUAL_NODE: &str = "null";
const TASKS_SHOWN_OF_A_CYCLE: usize = 20;

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(bound = "'de: 'a")]
struct WrittenTask<'a> {
    id: Option<Json<'a>>,
    #[serde(rename = "type")]
    task_type: Option<Json<'a>>,
    parameters: Option<Json<'a>>,
    fail_on_error: Option<Json<'a>>,
    requires: Option<Json<'a>>,
    required_for: Option<Json<'a>>,
}

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct WrittenEdge<'a> {
    name: Option<Json<'a>>,
    node_id: Option<Json<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(bound = "'de: 'a")]
struct Metadata<'a> {
    fault_tolerance_groups: Option<Json<'a>>,
    node_statuses_transitions: Option<Json<'a>>,
    subgraphs: Option<Json<'a>>,
}

pub(crate) fn task_deploy<'a>(whole: Json<'a>, args: Args<'a>, context: &Context<'_>) -> Checked<'a, Plan> {
    let mut reader = Reader {
        draft: Draft::new(Method::TaskDeploy, args, context)?,
        directory: optional("tasks_directory", args.tasks_directory, read_directory)?.unwrap_or_default(),
        edge_lists: Vec::new(),
        by_name: Vec::new(),
        node_rows: Vec::new(),
        sync_row: None,
    };
    let is_object =
        |graph: Json<'a>| graph.is_object().then_some(graph).ok_or_else(|| graph.fault("must be an object"));
    whole
        .required("tasks_graph", args.tasks_graph, is_object)?
        .each_entry(|(uid, tasks)| reader.node(uid, tasks))?;
    let edges = reader.edges()?;
    let mut draft = reader.draft;
    edges.order().map_err(|cycle| show_cycle(&draft, &cycle))?;

    let metadata: Metadata<'a> =
        optional("tasks_metadata", args.tasks_metadata, Json::object)?.unwrap_or_default();
    optional("subgraphs", metadata.subgraphs, |list| subgraphs::apply(list, &mut draft, &edges))?;
    let groups = optional("fault_tolerance_groups", metadata.fault_tolerance_groups, |list| {
        groups::read(list, &draft)
    })?;
    let transitions =
        optional("node_statuses_transitions", metadata.node_statuses_transitions, transitions::read)?;
    draft.finish(
        edges,
        groups.unwrap_or_default(),
        Reporting::Tasks(Box::new(transitions.unwrap_or_default())),
    )
}

type Directory<'a> = HashMap<Cow<'a, str>, WrittenTask<'a>>;

fn read_directory<'a>(written: Json<'a>) -> Checked<'a, Directory<'a>> {
    let mut directory = Directory::new();
    written.each_entry(|(key, task)| {
        let id = key.id().map_err(|fault| fault.within("an id"))?;
        let task =
            task.map(Json::object).transpose().map_err(|fault| fault.within(format!("task {id:?}")))?;
        directory.extend(task.map(|task| (id, task)));
        key.within_limit(directory.len(), limits::TASKS, "tasks")
    })?;
    Ok(directory)
}

/// Reads all tasks first and their edges second, because an edge may name a task that comes later.
struct Reader<'a, 'c> {
    draft: Draft<'a, 'c>,
    directory: Directory<'a>,
    /// Each task's `requires` and `required_for`, still unread.
    edge_lists: Vec<[Option<Json<'a>>; 2]>,
    /// All tasks with their names, in one row a node, each row sorted by name.
    by_name: Vec<(u32, TaskIx)>,
    node_rows: Vec<Range<usize>>,
    sync_row: Option<Range<usize>>,
}

impl<'a> Reader<'a, '_> {
    fn node(&mut self, key: Json<'a>, tasks: Option<Json<'a>>) -> Checked<'a> {
        let uid = key.id().map_err(|fault| fault.within("tasks_graph: a node's uid"))?;
        let place = format!("node {uid:?}");
        if self.row_of(&uid).is_some() {
            return Err(key.fault("is in tasks_graph twice").within(place));
        }
        let node = (uid != VIRTUAL_NODE).then(|| self.draft.node(uid, Role::Member, key)).transpose()?;
        let first = self.by_name.len();
        if let Some(tasks) = tasks {
            // A task's own faults name the node already.
            let mut is_in_task = false;
            let read = tasks.each(|Object(task): Object<WrittenTask<'a>>| {
                let id =
                    task.task_type.unwrap_or(tasks).required("a task's id", task.id, |id| Ok((id, id.id()?)));
                let (origin, name) = id.map(|(origin, id)| (origin, self.draft.name(id)))?;
                let added = self.task(node, name, origin, task);
                is_in_task = added.is_err();
                added.map_err(|fault| fault.within(self.draft.describe(node, name)))
            });
            read.map_err(|fault| if is_in_task { fault } else { fault.within(place) })?;
        }
        let row = first..self.by_name.len();
        self.by_name[row.clone()].sort_unstable();
        if let Some(&[_, (name, task)]) = self.by_name[row.clone()].array_windows().find(|[a, b]| a.0 == b.0)
        {
            let fault = self.draft.origins[task.index()].fault("id: is used twice on this node");
            return Err(fault.within(self.draft.describe(node, name)));
        }
        match node {
            Some(_) => self.node_rows.push(row),
            None => self.sync_row = Some(row),
        }
        Ok(())
    }

    fn task(
        &mut self,
        node: Option<NodeIx>,
        name: u32,
        origin: Json<'a>,
        own: WrittenTask<'a>,
    ) -> Checked<'a> {
        let listed =
            self.directory.get(self.draft.names[name as usize].text.as_str()).copied().unwrap_or_default();
        let definition = own.task_type.or(listed.task_type).map(|task_type| Definition {
            task_type,
            parameters: own.parameters.or(listed.parameters),
            is_shared: own.parameters.is_none(),
        });
        let work = match (node, definition) {
            (Some(node), Some(definition)) => self.draft.work_on(node, &definition)?,
            (Some(_), None) => return Err(origin.fault("type: is required")),
            (None, Some(definition)) if self.draft.works.has_work(&definition)? => {
                return Err(definition
                    .task_type
                    .fault("type: a sync point has no node to do work on; use skipped"));
            }
            (None, _) => NOTHING,
        };
        let limit = &mut self.draft.names[name as usize].limit;
        *limit = limit.iter().copied().chain(self.draft.works.limit(work)).min();
        let fail_on_error =
            optional("fail_on_error", own.fail_on_error.or(listed.fail_on_error), Json::flag)?;
        let task = self
            .draft
            .add_task(Task { node, name, work, fail_on_error: fail_on_error.unwrap_or(true) }, origin)?;
        self.by_name.push((name, task));
        self.edge_lists.push([own.requires.or(listed.requires), own.required_for.or(listed.required_for)]);
        Ok(())
    }

    fn row_of(&self, uid: &str) -> Option<Range<usize>> {
        if uid == VIRTUAL_NODE {
            return self.sync_row.clone();
        }
        self.draft.find_node(uid).map(|node| self.node_rows[node.index()].clone())
    }

    fn edges(&mut self) -> Checked<'a, Edges> {
        let mut pairs = Vec::new();
        for (index, lists) in std::mem::take(&mut self.edge_lists).into_iter().enumerate() {
            let (this, Task { node, name, .. }) = (TaskIx::new(index), self.draft.tasks[index]);
            for (list, (field, comes_after)) in
                lists.into_iter().zip([("requires", true), ("required_for", false)])
            {
                let read = optional(field, list, |list| {
                    list.each(|Object(edge)| {
                        let other = self.resolve(&edge, list)?;
                        pairs.push(if comes_after { (other, this) } else { (this, other) });
                        list.within_limit(pairs.len(), limits::EDGES, "edges")
                    })
                });
                read.map_err(|fault| fault.within(self.draft.describe(node, name)))?;
            }
        }
        Ok(Edges::new(self.draft.tasks.len(), pairs))
    }

    fn resolve(&self, edge: &WrittenEdge<'a>, list: Json<'a>) -> Checked<'a, TaskIx> {
        let name = list.required("name", edge.name, Json::id)?;
        let uid = optional("node_id", edge.node_id, Json::id)?.unwrap_or(VIRTUAL_NODE.into());
        let row = self.row_of(&uid).map(|row| &self.by_name[row]);
        let found = row.zip(self.draft.find_name(&name)).and_then(|(row, name)| {
            row.binary_search_by_key(&name, |&(name, _)| name).ok().map(|position| row[position].1)
        });
        found.ok_or_else(|| {
            edge.name.unwrap_or(list).fault(match row {
                _ if edge.node_id.is_none() => {
                    format!("there is no sync point {name:?}; an edge to a node's task needs its node_id")
                }
                Some(_) => format!("node {uid:?} has no task {name:?}"),
                None => format!("task {name:?} is on node {uid:?}, which is not in the graph"),
            })
        })
    }
}

fn show_cycle<'a>(draft: &Draft<'a, '_>, Cycle(tasks): &Cycle) -> Fault<'a> {
    let label = |task: &TaskIx| {
        let Task { node, name, .. } = draft.tasks[task.index()];
        let uid = node.map_or(VIRTUAL_NODE, |node| &draft.nodes[node.index()].uid);
        format!("{}/{}", draft.names[name as usize].text.escape_debug(), uid.escape_debug())
    };
    let mut steps: Vec<_> = tasks.iter().take(TASKS_SHOWN_OF_A_CYCLE).map(label).collect();
    if tasks.len() > steps.len() {
        steps.push(format!("({} more)", tasks.len() - steps.len()));
    }
    steps.push(label(&tasks[0]));
    draft.origins[tasks[0].index()]
        .fault(format!("the graph has a cycle (task/node): {}", steps.join(" -> ")))
}
