//! `puppet`: applies a manifest.

use drover_model::{Job, Work};
use serde::{Deserialize, Serialize};

use super::{Limits, Request, TaskType};
use crate::fields::Checked;

pub(super) const PUPPET: TaskType = TaskType { name: "puppet", check };

#[derive(Serialize, Deserialize)]
struct Puppet {
    manifest: String,
    modules: String,
    cwd: String,
    command_prefix: Option<String>,
    debug: bool,
    noop: bool,
}

fn check(task: &Request<'_>) -> Checked<Work> {
    let fields = &task.fields;
    let puppet = Puppet {
        manifest: fields.required("puppet_manifest")?,
        modules: fields.text_or("puppet_modules", "/etc/puppet/modules")?,
        cwd: fields.text_or("cwd", "/")?,
        command_prefix: fields.text("command_prefix")?,
        debug: fields.flag("debug")?.unwrap_or(false) || task.circumstances.debug,
        noop: task.circumstances.noop,
    };
    let timeout = if task.is_hook() { 300 } else { 5400 };
    let job = task.job(&puppet, Limits { timeout, retries: Some((2, 1)) })?;
    Ok(Work::Run(Job { repeats: fields.count("succeed_retries")?.unwrap_or(0), ..job }))
}
