//! `sync`: rsync, run on the node.

use drover_model::{Outcome, Work};
use drover_transport::attempt::{Execution, OrOutcome};
use drover_transport::sh::{quote, quote_all, quote_path};
use serde::{Deserialize, Serialize};

use super::kind::{Limits, Request, TaskType};
use super::scripts::script;
use crate::fields::Checked;

pub(super) const SYNC: TaskType = TaskType { name: "sync", check, execute: |run| Box::pin(execute(run)) };

#[derive(Serialize, Deserialize)]
struct Rsync {
    src: String,
    dst: String,
}

fn check(task: &Request<'_>) -> Checked<Work> {
    let rsync = Rsync { src: task.fields.required("src")?, dst: task.fields.required("dst")? };
    Ok(task.unless_noop(task.job(&rsync, Limits { timeout: 300, retries: Some((10, 1)) })?))
}

async fn execute(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let Rsync { src, dst } = run.parameters()?;
    let (options, src, dst) = (quote_all(&run.settings().rsync_options), quote(&src), quote_path(&dst));
    let text = format!(
        "need rsync
        try 'cannot create the folder '{dst} mkdir -p {dst}
        rsync {options} -- {src} {dst} || {{ status=$?; fail \"rsync ended with status $status\" $status; }}"
    );
    Ok(run.script(script(&text)).await?.judged())
}
