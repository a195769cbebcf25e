//! The task types. A new one is a file here, and a line in [`BUILT_IN`].

pub(crate) mod ansible;
mod copy_files;
mod file;
mod puppet;
mod reboot;
mod shell;
pub(crate) mod site;
mod sync;
mod upload;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use drover_model::playbook::TASK_TYPE_PREFIX;
use drover_model::{Action, Attempt, Circumstances, Job, Method, Outcome, Place, TaskFault, Work};
use futures_util::future::BoxFuture;
use serde::Serialize;

use crate::attempt::{Run, Script, Step};
use crate::fields::{Checked, Fields};
use crate::link::Route;
use crate::sh::{compact, quote_in_one_line, quote_path, reporting};

const BUILT_IN: &[TaskType] = &[
    shell::SHELL,
    shell::MASTER_SHELL,
    puppet::PUPPET,
    upload::UPLOAD_FILE,
    upload::UPLOAD_FILES,
    copy_files::COPY_FILES,
    sync::SYNC,
    reboot::REBOOT,
];

/// The types that do nothing.
pub(crate) const IDLE: [&str; 3] = ["skipped", "noop", "stage"];

pub(crate) struct TaskType {
    name: &'static str,
    pub(crate) check: fn(&Request<'_>) -> Checked<Work>,
    execute: for<'a> fn(&'a Run<'a>) -> BoxFuture<'a, Step<Outcome>>,
}

pub(crate) fn find(name: &str) -> Option<&'static TaskType> {
    BUILT_IN.iter().find(|task_type| task_type.name == name)
}

pub(crate) fn names<'a>() -> impl Iterator<Item = &'a str> {
    BUILT_IN.iter().map(|task_type| task_type.name).chain(IDLE)
}

pub(crate) fn is_reserved(name: &str) -> bool {
    names().any(|built_in| built_in == name) || name.starts_with(TASK_TYPE_PREFIX)
}

pub(crate) async fn execute(run: &Run<'_>) -> Step<Outcome> {
    let task_type = &run.attempt.action.task_type;
    if let Some(action) = task_type.strip_prefix(TASK_TYPE_PREFIX) {
        return ansible::execute(run, action).await;
    }
    match find(task_type) {
        Some(built_in) => (built_in.execute)(run).await,
        None => Box::pin(site::execute(run)).await,
    }
}

/// Where an attempt has left records, and under which ids.
pub(crate) fn records(attempt: &Attempt) -> Vec<(Route, String)> {
    upload::records(attempt).unwrap_or_else(|| vec![(Route::of(attempt), attempt.id.to_string())])
}

/// A script that may use the functions of `helpers.sh`.
fn script(text: &str) -> Script {
    static HELPERS: LazyLock<String> = LazyLock::new(|| compact(include_str!("helpers.sh")));
    Script::new([&HELPERS, text].concat())
}

/// A command of the user's, which sees nothing of `helpers.sh`.
fn command(cmd: &str, cwd: &str) -> Script {
    let (cmd, cwd) = (quote_in_one_line(cmd), quote_path(cwd));
    let refuse = reporting("cause", &format!("'cannot enter the folder '{cwd}"));
    Script { prefers_bash: true, ..Script::new(format!("cd {cwd} || {{ {refuse}; exit 1; }}; eval {cmd}")) }
}

/// A task as a request states it.
pub(crate) struct Request<'a> {
    pub(crate) task_type: &'a str,
    pub(crate) fields: Fields<'a>,
    pub(crate) circumstances: Circumstances,
}

/// A type's defaults, in seconds.
struct Limits {
    timeout: u64,
    /// The retries and the pause between them. A type without them ignores both parameters.
    retries: Option<(u32, u64)>,
}

impl Request<'_> {
    fn is_hook(&self) -> bool {
        self.circumstances.method == Method::ExecuteTasks
    }

    /// A job on the task's own node, within the task's limits or else the type's.
    fn job(&self, parameters: &impl Serialize, defaults: Limits) -> Checked<Job> {
        let timeout = self.fields.seconds("timeout")?.unwrap_or(Duration::from_secs(defaults.timeout));
        if timeout.is_zero() {
            return Err(self.fields.fault("timeout", "must be more than 0"));
        }
        let (retries, interval) = match defaults.retries {
            None => (0, Duration::ZERO),
            Some((retries, interval)) => (
                self.fields.count("retries")?.unwrap_or(retries),
                self.fields.seconds("interval")?.unwrap_or(Duration::from_secs(interval)),
            ),
        };
        let parameters = serde_json::value::to_raw_value(parameters)
            .map_err(|error| TaskFault { field: "parameters".to_owned(), problem: error.to_string() })?;
        let action = Arc::new(Action { task_type: self.task_type.to_owned(), parameters });
        Ok(Job { action, place: Place::Node, touches: Vec::new(), timeout, retries, repeats: 0, interval })
    }

    /// For the types that a noop run skips.
    fn unless_noop(&self, job: Job) -> Work {
        if self.circumstances.noop { Work::Nothing } else { Work::Run(job) }
    }
}
