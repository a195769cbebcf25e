//! `sync`: rsync, run on the node.

use drover_model::Work;
use serde::{Deserialize, Serialize};

use super::{Limits, Request, TaskType};
use crate::fields::Checked;

pub(super) const SYNC: TaskType = TaskType { name: "sync", check };

#[derive(Serialize, Deserialize)]
struct Rsync {
    src: String,
    dst: String,
}

fn check(task: &Request<'_>) -> Checked<Work> {
    let rsync = Rsync { src: task.fields.required("src")?, dst: task.fields.required("dst")? };
    Ok(task.unless_noop(task.job(&rsync, Limits { timeout: 300, retries: Some((10, 1)) })?))
}
