//! Task graphs: the two methods that bring one, and the steps that others are planned as.

mod deploy;
mod draft;
mod groups;
mod hooks;
mod steps;
mod subgraphs;
mod transitions;
mod works;

use std::sync::Arc;

pub(crate) use deploy::task_deploy;
pub(crate) use draft::UNGROUPED;
use drover_model::{Plan, Program, Rehearsal, Terms};
pub(crate) use hooks::{execute_tasks, hook_name};
pub(crate) use steps::{Steps, Worker};

/// What is left of a plan in a dry run: a start and an end.
pub(crate) fn emptied(plan: Plan) -> Plan {
    let terms = Terms { rehearsal: Some(Rehearsal::DryRun), ..Terms::default() };
    Plan { nodes: Vec::new(), groups: Vec::new(), program: Program::Graph(Arc::default()), terms, ..plan }
}
