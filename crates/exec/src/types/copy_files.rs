//! `copy_files`: streams files from `master` to the node.

use drover_model::{Job, MASTER, Work};
use serde::{Deserialize, Serialize};

use super::file::Placement;
use super::{Limits, Request, TaskType};
use crate::fields::Checked;

pub(super) const COPY_FILES: TaskType = TaskType { name: "copy_files", check };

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
