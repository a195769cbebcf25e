//! Builds the evaluator of a stored plan, whatever its format.

use std::sync::Arc;

use drover_interpret as evaluate;
use drover_model::playbook::{Evaluator, Unready};
use drover_model::{DeploymentId, Plan};
use drover_project::{PlaybookRuntime, StoredFiles};
use drover_variables::source::Source;
use drover_variables::stored::{self, Damaged};

use crate::format1;

/// What the engine needs in order to run the plan, unless that is no playbook. It may block.
pub fn evaluator(
    deployment: DeploymentId,
    plan: &Arc<Plan>,
    runtime: &PlaybookRuntime,
    files: StoredFiles<'_>,
) -> Result<Option<Box<dyn Evaluator>>, Unready> {
    open(plan, runtime, |source| evaluate::evaluator(deployment, plan, source, runtime, files))
}

/// One that only follows a journal, for its hosts' variables. It needs neither the project's files nor ansible-core.
pub fn listener(plan: &Arc<Plan>, runtime: &PlaybookRuntime) -> Result<Option<Box<dyn Evaluator>>, String> {
    open(plan, runtime, |source| evaluate::listener(plan, source, runtime))
}

fn open<E: From<String>>(
    plan: &Arc<Plan>,
    runtime: &PlaybookRuntime,
    build: impl FnOnce(Source) -> Result<Box<dyn Evaluator>, E>,
) -> Result<Option<Box<dyn Evaluator>>, E> {
    let Some(stored) = plan.playbook().map(|playbook| &playbook.source) else { return Ok(None) };
    let evaluator = match stored.format {
        1 => format1::evaluator(plan, stored, runtime).map_err(E::from),
        _ => build(stored::read_source(stored).ok_or(Damaged).map_err(String::from)?),
    };
    evaluator.map(Some)
}
