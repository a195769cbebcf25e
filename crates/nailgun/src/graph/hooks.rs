//! `execute_tasks`: hooks that run one after another, each on all its nodes side by side.

use std::borrow::Cow;
use std::collections::HashSet;

use drover_model::{Edges, Method, Plan, Reporting, Role, Task, TaskIx};
use serde::Deserialize;

use super::draft::Draft;
use super::works::{Definition, NOTHING};
use crate::envelope::Args;
use crate::json::{Checked, Fault, Json, optional};
use crate::{Context, limits};

#[derive(Deserialize)]
#[serde(bound = "'de: 'a")]
struct Hook<'a> {
    id: Option<Json<'a>>,
    diagnostic_name: Option<Json<'a>>,
    #[serde(rename = "type")]
    task_type: Option<Json<'a>>,
    uids: Option<Json<'a>>,
    parameters: Option<Json<'a>>,
    priority: Option<Json<'a>>,
    fail_on_error: Option<Json<'a>>,
}

/// Hooks may share a name and tasks may not, so a task's name is its hook's number in the list, this, and its name.
const AFTER_NUMBER: &str = ". ";

/// The name that the request gave to the hook behind a task.
pub(crate) fn hook_name(task_name: &str) -> &str {
    task_name.split_once(AFTER_NUMBER).map_or(task_name, |(_, name)| name)
}

pub(crate) fn execute_tasks<'a>(whole: Json<'a>, args: Args<'a>, context: &Context<'_>) -> Checked<'a, Plan> {
    let mut sequence =
        Sequence { draft: Draft::new(Method::ExecuteTasks, args, context)?, pairs: Vec::new(), gate: None };
    for (_, number, written) in whole.required("tasks", args.tasks, in_order)? {
        sequence.add(number, written)?;
    }
    let edges = Edges::new(sequence.draft.tasks.len(), sequence.pairs);
    sequence.draft.finish(edges, Vec::new(), Reporting::Failures)
}

/// Each hook with its priority and its number, by rising priority.
fn in_order<'a>(list: Json<'a>) -> Checked<'a, Vec<(f64, usize, Json<'a>)>> {
    let mut hooks = Vec::new();
    list.each(|written: Json<'a>| {
        let number = hooks.len() + 1;
        written.within_limit(number, limits::TASKS, "tasks")?;
        let priority =
            written.object().and_then(|hook: Hook<'a>| optional("priority", hook.priority, Json::number));
        hooks.push((
            priority.map_err(|fault| fault.within(format!("item {number}")))?.unwrap_or(0.0),
            number,
            written,
        ));
        Ok(())
    })?;
    hooks.sort_by(|(one, ..), (other, ..)| one.total_cmp(other));
    Ok(hooks)
}

struct Sequence<'a, 'c> {
    draft: Draft<'a, 'c>,
    pairs: Vec<(TaskIx, TaskIx)>,
    /// The sync point that opens when the hooks so far have ended.
    gate: Option<TaskIx>,
}

impl<'a> Sequence<'a, '_> {
    fn add(&mut self, number: usize, written: Json<'a>) -> Checked<'a> {
        let hook: Hook<'a> = written.object()?;
        let names = [("id", hook.id), ("diagnostic_name", hook.diagnostic_name), ("type", hook.task_type)];
        let given = names.into_iter().find(|(_, name)| name.is_some_and(|name| name.source() != r#""""#));
        let (field, name) = given.unwrap_or(("type", hook.task_type));
        let name = written
            .required(field, name, Json::id)
            .map_err(|fault| fault.within(format!("tasks: item {number}")))?;
        let name = format!("{number}{AFTER_NUMBER}{name}");
        let in_hook = |fault: Fault<'a>| fault.within(format!("task {name:?}"));

        let task_type = written.required("type", hook.task_type, Ok).map_err(in_hook)?;
        let definition = Definition { task_type, parameters: hook.parameters, is_shared: true };
        let fail_on_error =
            optional("fail_on_error", hook.fail_on_error, Json::flag).map_err(in_hook)?.unwrap_or(true);
        let uids = written.required("uids", hook.uids, distinct_uids).map_err(in_hook)?;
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

fn distinct_uids<'a>(list: Json<'a>) -> Checked<'a, Vec<(Cow<'a, str>, Json<'a>)>> {
    let (mut uids, mut seen) = (Vec::new(), HashSet::new());
    list.each(|written: Json<'a>| {
        let uid = written.id()?;
        if seen.insert(uid.clone()) {
            uids.push((uid, written));
        }
        written.within_limit(uids.len(), limits::NODES, "nodes")
    })?;
    Ok(uids)
}
