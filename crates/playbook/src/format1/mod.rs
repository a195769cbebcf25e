//! Playbooks of format 1, as release 0.1 wrote them.
//!
//! That format has no project. It found each task's files, each include's tasks and each host's address before the run.
//! All of that is made to look like a present plan here, so the evaluator knows nothing of it.

mod adapter;
mod files;
mod source;
#[expect(dead_code, reason = "the format has a field that nothing needs any more")]
mod types;

use std::sync::Arc;

use drover_interpret as evaluate;
use drover_model::playbook::{Evaluator, Source};
use drover_model::{NodeIx, Plan};
use drover_project::{PlaybookRuntime, Project};
use drover_variables::stored::{Damaged, parse};

use self::adapter::{Adapter, Settled};
use self::files::CarriedFiles;

pub(super) fn evaluator(
    plan: &Arc<Plan>,
    stored: &Source,
    runtime: &PlaybookRuntime,
) -> Result<Box<dyn Evaluator>, String> {
    let old: types::Source = parse(stored)?;
    let project = Project::in_memory(Arc::new(CarriedFiles::of(&old).ok_or(Damaged)?), runtime);
    let settled = Settled {
        plan: Arc::clone(plan),
        local: old.local.map(NodeIx),
        unusable: old.unusable,
        tasks: old.definitions.iter().map(Into::into).collect(),
    };
    let source = source::source(old.variables, old.definitions, old.simulated);
    Ok(Box::new(Adapter { inner: evaluate::interpreter(plan, source, project)?, settled: Arc::new(settled) }))
}
