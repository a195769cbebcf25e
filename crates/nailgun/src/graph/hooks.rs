//! `execute_tasks`: hooks that run one after another, each on all its nodes side by side.

use std::borrow::Cow;
use std::collections::HashSet;

use drover_model::{Edges, Method, Plan, Reporting, Role, Task, TaskIx};

use super::draft::Draft;
use super::works::{Definition, NOTHING};
use crate::json::{Checked, Fault, Field, Json};
use crate::{Context, limits};

/// Hooks may share a name and tasks may not, so a task's name is its hook's number in the list, this, and its name.
const AFTER_NUMBER: &str = ". ";

/// The name that the request gave to the hook behind a task.
pub(crate) fn hook_name(task_name: &str) -> &str {
    task_name.split_once(AFTER_NUMBER).map_or(task_name, |(_, name)| name)
}

pub(crate) fn execute_tasks(args: Json<'_>, context: &Context<'_>) -> Checked<Plan> {
    let [tasks] = args.fields(["tasks"])?;
    let (mut draft, mut pairs) = (Draft::new(Method::ExecuteTasks, args, context)?, Vec::new());
    Sequence { draft: &mut draft, pairs: &mut pairs, gate: None }.add_all(tasks.required(in_order)?)?;
    let edges = Edges::new(draft.tasks.len(), pairs);
    draft.finish(edges, Vec::new(), Reporting::Failures)
}

/// Each hook with its priority and its number, by rising priority.
pub(super) fn in_order(list: Json<'_>) -> Checked<Vec<(f64, usize, Json<'_>)>> {
    let numeric = |priority: Json<'_>| priority.as_number().ok_or_else(|| priority.fault("must be a number"));
    let mut hooks = Vec::new();
    for (number, written) in (1..).zip(list.items()?) {
        written.within_limit(number, limits::TASKS, "tasks")?;
        let priority = written.fields(["priority"]).and_then(|[priority]| priority.optional(numeric));
        let priority = priority.map_err(|fault| fault.within(format!("item {number}")))?;
        hooks.push((priority.unwrap_or(0.0), number, written));
    }
    hooks.sort_by(|(one, ..), (other, ..)| one.total_cmp(other));
    Ok(hooks)
}

pub(super) struct Sequence<'s, 'a, 'c> {
    pub(super) draft: &'s mut Draft<'a, 'c>,
    pub(super) pairs: &'s mut Vec<(TaskIx, TaskIx)>,
    /// The sync point that opens when the hooks so far have ended.
    pub(super) gate: Option<TaskIx>,
}

impl<'a> Sequence<'_, 'a, '_> {
    /// Gives the sync point after the last.
    pub(super) fn add_all(mut self, hooks: Vec<(f64, usize, Json<'a>)>) -> Checked<Option<TaskIx>> {
        hooks.into_iter().try_for_each(|(_, number, written)| self.add(number, written))?;
        Ok(self.gate)
    }

    fn add(&mut self, number: usize, written: Json<'a>) -> Checked {
        let name = name_of(written).map_err(|fault| fault.within(format!("tasks: item {number}")))?;
        let name = format!("{number}{AFTER_NUMBER}{name}");
        let in_hook = |fault: Fault| fault.within(format!("task {name:?}"));
        let [task_type, parameters, uids, fail_on_error] =
            written.fields(["type", "parameters", "uids", "fail_on_error"]).map_err(in_hook)?;
        let definition = Definition { task_type, parameters, is_shared: true };
        let fail_on_error = fail_on_error.flag_or(true).map_err(in_hook)?;
        let uids = uids.required(distinct_uids).map_err(in_hook)?;
        if uids.is_empty() {
            return self.draft.works.check(&definition, false).map(drop).map_err(in_hook);
        }

        let next_gate = self.draft.name(format!("after {name}").into());
        let next_gate = Task { node: None, name: next_gate, work: NOTHING, fail_on_error: true };
        let next_gate = self.draft.add_task(next_gate, written)?;
        let shared_name = self.draft.name(name.clone().into());
        for (uid, at) in uids {
            let node = self.draft.node(uid, Role::Member, at).map_err(in_hook)?;
            let work = self.draft.work_on(node, &definition);
            let work = work.map_err(|fault| fault.within(self.draft.describe(Some(node), shared_name)))?;
            let task = self
                .draft
                .add_task(Task { node: Some(node), name: shared_name, work, fail_on_error }, written)?;
            self.pairs.extend(self.gate.map(|gate| (gate, task)));
            self.pairs.push((task, next_gate));
        }
        self.gate = Some(next_gate);
        Ok(())
    }
}

fn name_of(hook: Json<'_>) -> Checked<Cow<'_, str>> {
    let [id, diagnostic_name, task_type] = hook.fields(["id", "diagnostic_name", "type"])?;
    let is_given = |field: &Field<'_>| field.value.is_some_and(|name| name.as_text().as_deref() != Some(""));
    [id, diagnostic_name].into_iter().find(is_given).unwrap_or(task_type).required(Json::id)
}

fn distinct_uids(list: Json<'_>) -> Checked<Vec<(Cow<'_, str>, Json<'_>)>> {
    let (mut uids, mut seen) = (Vec::new(), HashSet::new());
    for written in list.items()? {
        let uid = written.id()?;
        if seen.insert(uid.clone()) {
            uids.push((uid, written));
        }
        written.within_limit(uids.len(), limits::NODES, "nodes")?;
    }
    Ok(uids)
}
