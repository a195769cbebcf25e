//! `upload_file` and `upload_files`: write what the task itself carries.

use drover_model::{Job, Work};
use serde::{Deserialize, Serialize};

use super::file::Placement;
use super::{Limits, Request, TaskType};
use crate::fields::{Checked, Fields};

pub(super) const UPLOAD_FILE: TaskType = TaskType { name: "upload_file", check: check_one };
pub(super) const UPLOAD_FILES: TaskType = TaskType { name: "upload_files", check: check_many };

const LIMITS: Limits = Limits { timeout: 60, retries: Some((3, 1)) };

#[derive(Serialize, Deserialize)]
struct Upload {
    path: String,
    data: String,
    placement: Placement,
}

#[derive(Serialize, Deserialize)]
struct Uploads {
    nodes: Vec<NodeUploads>,
}

#[derive(Serialize, Deserialize)]
struct NodeUploads {
    uid: String,
    files: Vec<Upload>,
}

impl Upload {
    fn read(fields: &Fields<'_>, path_key: &str, defaults: &Placement) -> Checked<Self> {
        Ok(Self {
            path: fields.required(path_key)?,
            data: fields.content("data")?.ok_or_else(|| fields.fault("data", "is required"))?,
            placement: defaults.overridden(fields)?,
        })
    }
}

fn check_one(task: &Request<'_>) -> Checked<Work> {
    let upload = Upload::read(&task.fields, "path", &Placement::DEFAULT)?;
    Ok(task.unless_noop(task.job(&upload, LIMITS)?))
}

fn check_many(task: &Request<'_>) -> Checked<Work> {
    let defaults = Placement::DEFAULT.overridden(&task.fields)?;
    let nodes = task.fields.each("nodes", |node| {
        let files = node.each("files", |file| Upload::read(file, "dst", &defaults))?;
        Ok(NodeUploads { uid: node.required("uid")?, files })
    })?;
    let mut touches: Vec<_> = nodes.iter().map(|node| node.uid.clone()).collect();
    touches.sort_unstable();
    touches.dedup();
    Ok(task.unless_noop(Job { touches, ..task.job(&Uploads { nodes }, LIMITS)? }))
}
