//! `upload_file` and `upload_files`: write what the task itself carries.

use std::collections::{BTreeMap, HashMap};

use drover_model::{Attempt, Job, NodeIx, Outcome, Verdict, Work};
use drover_transport::attempt::{Execution, Finished, Input, OrOutcome, Script, failure, part_name};
use drover_transport::link::Route;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};

use super::file::{Placement, placing};
use super::kind::{Limits, Request, TaskType};
use crate::fields::{Checked, Fields};

pub(super) const UPLOAD_FILE: TaskType =
    TaskType { name: "upload_file", check: check_one, execute: |run| Box::pin(execute_one(run)) };
pub(super) const UPLOAD_FILES: TaskType =
    TaskType { name: "upload_files", check: check_many, execute: |run| Box::pin(execute_many(run)) };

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

fn uploading(files: impl IntoIterator<Item = Upload>) -> Script {
    placing(files.into_iter().map(|file| (Input::Bytes(file.data.into()), file.path, file.placement)))
}

async fn execute_one(run: &Execution<'_>) -> OrOutcome<Outcome> {
    Ok(run.script(uploading([run.parameters()?])).await?.judged())
}

/// Each listed node gets a part of the attempt, with a claim of its own.
async fn execute_many(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let parts = run.parameters::<Uploads>()?.by_node(run.attempt)?.into_iter().map(async |(node, files)| {
        let listed = run.attempt.plan.node(node);
        let finished = run.part(&node.0.to_string(), (node, Route::to(listed)), uploading(files)).await;
        (&listed.uid, finished.map_or_else(|outcome| outcome, Finished::judged))
    });
    let outcomes = join_all(parts.collect::<Vec<_>>()).await;
    let Some((uid, first)) = outcomes.iter().find(|(_, outcome)| !outcome.passed()) else {
        return Ok(Outcome::exited(0));
    };
    // That another node is out of reach says nothing of the one that owns the task.
    let verdict = if first.verdict == Verdict::Unreachable { Verdict::Failed } else { first.verdict };
    let cause = Some(format!("on node {uid}: {}", first.explanation()));
    let strays: Vec<_> = outcomes.iter().flat_map(|(_, outcome)| outcome.strays.clone()).collect();
    Ok(Outcome { verdict, cause, may_be_alive: !strays.is_empty(), strays, ..first.clone() })
}

/// The parts of an `upload_files` attempt, or none for another type.
pub(super) fn records(attempt: &Attempt) -> Option<Vec<(Route, String)>> {
    if attempt.action.task_type != UPLOAD_FILES.name {
        return None;
    }
    let nodes =
        serde_json::from_str::<Uploads>(attempt.action.parameters.get()).ok()?.by_node(attempt).ok()?;
    let record = |node: NodeIx| (Route::to(attempt.plan.node(node)), part_name(attempt, &node.0.to_string()));
    Some(nodes.into_keys().map(record).collect())
}

impl Uploads {
    fn by_node(self, attempt: &Attempt) -> OrOutcome<BTreeMap<NodeIx, Vec<Upload>>> {
        let positions: HashMap<_, _> = attempt.plan.nodes.iter().map(|node| &node.uid).zip(0..).collect();
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        for NodeUploads { uid, files } in self.nodes.into_iter().filter(|node| !node.files.is_empty()) {
            let position =
                positions.get(&uid).ok_or_else(|| failure(format!("the plan does not list node {uid}")))?;
            by_node.entry(NodeIx(*position)).or_default().extend(files);
        }
        Ok(by_node)
    }
}
