//! `task_deploy`: tasks by node, and the edges between them.

use std::borrow::Cow;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use drover_model::{Cycle, Edges, Method, NodeIx, Plan, Reporting, Role, Task, TaskIx};

use super::draft::{Draft, VIRTUAL_NODE};
use super::works::{Definition, NOTHING};
use super::{groups, subgraphs, transitions};
use crate::json::{Checked, Fault, Field, Json};
use crate::{Context, limits};

/// Edges run to millions where every node waits for every other. Such long lists repeat each other's edges to the
/// letter, so each is worth remembering by its text.
const LONG_LIST_BYTES: usize = 1 << 10;
const TASKS_SHOWN_OF_A_CYCLE: usize = 20;

type TaskFields<'a> = [Field<'a>; 6];
const TASK_FIELDS: [&str; 6] = ["id", "type", "parameters", "fail_on_error", "requires", "required_for"];

pub(crate) fn task_deploy(args: Json<'_>, context: &Context<'_>) -> Checked<Plan> {
    let [graph, directory, metadata] = args.fields(["tasks_graph", "tasks_directory", "tasks_metadata"])?;
    let mut reader = Reader {
        draft: Draft::new(Method::TaskDeploy, args, context)?,
        directory: directory.optional(read_directory)?.unwrap_or_default(),
        supplied_bytes: 0,
        edge_lists: Vec::new(),
        by_name: Vec::new(),
        node_rows: Vec::new(),
        sync_row: None,
    };
    graph.required(Json::entries)?.try_for_each(|(uid, tasks)| reader.node(uid, tasks))?;
    let edges = reader.edges()?;
    let mut draft = reader.draft;
    edges.order().map_err(|cycle| show_cycle(&draft, &cycle))?;

    let read_metadata = |metadata: Json<'_>| {
        let [subgraphs, groups, transitions] =
            metadata.fields(["subgraphs", "fault_tolerance_groups", "node_statuses_transitions"])?;
        subgraphs.optional(|list| subgraphs::apply(list, &mut draft, &edges))?;
        let groups = groups.optional(|list| groups::read(list, &draft))?.unwrap_or_default();
        Ok((groups, transitions.optional(transitions::read)?.unwrap_or_default()))
    };
    let (groups, transitions) = metadata.optional(read_metadata)?.unwrap_or_default();
    draft.finish(edges, groups, Reporting::Tasks(Box::new(transitions)))
}

/// For each id, the values of [`TASK_FIELDS`].
type Directory<'a> = HashMap<Cow<'a, str>, [Option<Json<'a>>; 6]>;

fn read_directory(written: Json<'_>) -> Checked<Directory<'_>> {
    let mut directory = Directory::new();
    for (key, task) in written.entries()?.filter(|(_, task)| task.non_null().is_some()) {
        let id = key.id().map_err(|fault| fault.within("an id"))?;
        let fields = task.fields(TASK_FIELDS).map_err(|fault| fault.within(format!("task {id:?}")))?;
        directory.insert(id, fields.map(|field| field.value));
        key.within_limit(directory.len(), limits::TASKS, "tasks")?;
    }
    Ok(directory)
}

/// Reads all tasks first and their edges second, because an edge may name a task that comes later.
struct Reader<'a, 'c> {
    draft: Draft<'a, 'c>,
    directory: Directory<'a>,
    /// How much of the directory has been read again for each task that uses it.
    supplied_bytes: usize,
    /// Each task's `requires` and `required_for`, still unread.
    edge_lists: Vec<[Option<Json<'a>>; 2]>,
    /// All tasks with their names, in one row a node, each row sorted by name.
    by_name: Vec<(u32, TaskIx)>,
    node_rows: Vec<Range<usize>>,
    sync_row: Option<Range<usize>>,
}

impl<'a> Reader<'a, '_> {
    fn node(&mut self, key: Json<'a>, tasks: Json<'a>) -> Checked {
        let uid = key.id().map_err(|fault| fault.within("tasks_graph: a node's uid"))?;
        let place = format!("node {uid:?}");
        if self.row_of(&uid).is_some() {
            return Err(key.fault("is in tasks_graph twice").within(place));
        }
        let node = (uid != VIRTUAL_NODE).then(|| self.draft.node(uid, Role::Member, key)).transpose()?;
        let first = self.by_name.len();
        let tasks = tasks.non_null().map(Json::items).transpose().map_err(|fault| fault.within(&place))?;
        for (number, written) in (1..).zip(tasks.into_iter().flatten()) {
            let in_item = |fault: Fault| fault.within(format!("{place}, item {number}"));
            let fields @ [id, ..] = written.fields(TASK_FIELDS).map_err(in_item)?;
            let name = self.draft.name(id.required(Json::id).map_err(in_item)?);
            let added = self.task(node, name, written, fields);
            added.map_err(|fault| fault.within(self.draft.describe(node, name)))?;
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

    fn task(&mut self, node: Option<NodeIx>, name: u32, at: Json<'a>, mut fields: TaskFields<'a>) -> Checked {
        let [_, _, own_parameters, ..] = fields;
        if let Some(listed) = self.directory.get(self.draft.names[name as usize].text.as_str()) {
            for (field, &listed) in fields.iter_mut().zip(listed).filter(|(field, _)| field.value.is_none()) {
                field.value = listed;
                let read_again = listed.filter(|_| field.name != own_parameters.name);
                self.supplied_bytes += read_again.map_or(0, |value| value.source().len());
            }
            at.within_limit(
                self.supplied_bytes,
                limits::BODY_BYTES,
                "bytes that tasks take from tasks_directory",
            )?;
        }
        let [_, task_type, parameters, fail_on_error, requires, required_for] = fields;
        let definition = Definition { task_type, parameters, is_shared: own_parameters.value.is_none() };
        let work = match node {
            Some(node) => self.draft.work_on(node, &definition)?,
            None if task_type.value.is_some() && self.draft.works.has_work(&definition)? => {
                return Err(task_type.fault("a sync point has no node to do work on; use skipped"));
            }
            None => NOTHING,
        };
        let limit = &mut self.draft.names[name as usize].limit;
        *limit = limit.iter().copied().chain(self.draft.works.limit(work)).min();
        let task = Task { node, name, work, fail_on_error: fail_on_error.flag_or(true)? };
        self.by_name.push((name, self.draft.add_task(task, at)?));
        self.edge_lists.push([requires.value, required_for.value]);
        Ok(())
    }

    fn row_of(&self, uid: &str) -> Option<Range<usize>> {
        if uid == VIRTUAL_NODE {
            return self.sync_row.clone();
        }
        self.draft.find_node(uid).map(|node| self.node_rows[node.index()].clone())
    }

    fn edges(&mut self) -> Checked<Edges> {
        let (mut pairs, mut resolved) = (Vec::new(), HashMap::new());
        for (index, lists) in std::mem::take(&mut self.edge_lists).into_iter().enumerate() {
            let (this, Task { node, name, .. }) = (TaskIx::new(index), self.draft.tasks[index]);
            for (list, (field, comes_after)) in
                lists.into_iter().zip([("requires", true), ("required_for", false)])
            {
                let Some(list) = list else { continue };
                let is_long = list.source().len() > LONG_LIST_BYTES;
                let add = |edge: Json<'a>| {
                    let other = match is_long.then(|| resolved.entry(edge.source())) {
                        Some(Entry::Occupied(known)) => *known.get(),
                        Some(Entry::Vacant(unknown)) => *unknown.insert(self.resolve(edge)?),
                        None => self.resolve(edge)?,
                    };
                    pairs.push(if comes_after { (other, this) } else { (this, other) });
                    edge.within_limit(pairs.len(), limits::EDGES, "edges")
                };
                let read = list.items().and_then(|mut edges| edges.try_for_each(add));
                read.map_err(|fault| fault.within(field).within(self.draft.describe(node, name)))?;
            }
        }
        Ok(Edges::new(self.draft.tasks.len(), pairs))
    }

    fn resolve(&self, edge: Json<'a>) -> Checked<TaskIx> {
        let [name, node_id] = edge.fields(["name", "node_id"]).map_err(|fault| fault.within("an edge"))?;
        let name = name.required(Json::id)?;
        let uid = node_id.optional(Json::id)?.unwrap_or(VIRTUAL_NODE.into());
        let row = self.row_of(&uid).map(|row| &self.by_name[row]);
        let found = row.zip(self.draft.find_name(&name)).and_then(|(row, name)| {
            row.binary_search_by_key(&name, |&(name, _)| name).ok().map(|position| row[position].1)
        });
        found.ok_or_else(|| {
            edge.fault(match row {
                _ if node_id.value.is_none() => {
                    format!("there is no sync point {name:?}; an edge to a node's task needs its node_id")
                }
                Some(_) => format!("node {uid:?} has no task {name:?}"),
                None => format!("task {name:?} is on node {uid:?}, which is not in the graph"),
            })
        })
    }
}

fn show_cycle(draft: &Draft<'_, '_>, Cycle(tasks): &Cycle) -> Fault {
    let label = |task: &TaskIx| {
        let Task { node, name, .. } = draft.tasks[task.index()];
        format!("{}/{}", draft.names[name as usize].text.escape_debug(), draft.uid(node).escape_debug())
    };
    let mut steps: Vec<_> = tasks.iter().take(TASKS_SHOWN_OF_A_CYCLE).map(label).collect();
    if tasks.len() > steps.len() {
        steps.push(format!("({} more)", tasks.len() - steps.len()));
    }
    steps.push(label(&tasks[0]));
    draft.origins[tasks[0].index()]
        .fault(format!("the graph has a cycle (task/node): {}", steps.join(" -> ")))
}
