//! `copy_files`: streams files from `master` to the node.

use drover_model::{Job, MASTER, Outcome, Work};
use drover_transport::attempt::{Execution, Input, OrOutcome, failure};
use serde::{Deserialize, Serialize};

use super::file::{Placement, placing};
use super::kind::{Limits, Request, TaskType};
use crate::fields::Checked;

pub(super) const COPY_FILES: TaskType =
    TaskType { name: "copy_files", check, execute: |run| Box::pin(execute(run)) };

#[derive(Serialize, Deserialize)]
struct CopyFiles {
    files: Vec<CopiedFile>,
}

#[derive(Serialize, Deserialize)]
struct CopiedFile {
    src: String,
    dst: String,
    placement: Placement,
}

fn check(task: &Request<'_>) -> Checked<Work> {
    let defaults = Placement::DEFAULT.overridden(&task.fields)?;
    let files = task.fields.each("files", |file| {
        Ok(CopiedFile {
            src: file.required("src")?,
            dst: file.required("dst")?,
            placement: defaults.overridden(file)?,
        })
    })?;
    let job = task.job(&CopyFiles { files }, Limits { timeout: 300, retries: None })?;
    Ok(task.unless_noop(Job { touches: vec![MASTER.to_owned()], ..job }))
}

async fn execute(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let CopyFiles { files } = run.parameters()?;
    let node = run.attempt.plan.find_node(MASTER).ok_or_else(|| failure("the plan does not list master"))?;
    let files =
        files.into_iter().map(|file| (Input::File { node, path: file.src }, file.dst, file.placement));
    Ok(run.script(placing(files)).await?.judged())
}
