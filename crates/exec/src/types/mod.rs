//! The task types. A new one is a file here, and a line in [`BUILT_IN`].

pub(crate) mod ansible;
mod copy_files;
mod file;
pub(crate) mod fuel;
mod kind;
mod puppet;
mod reboot;
mod scripts;
mod shell;
pub(crate) mod site;
mod sync;
mod upload;

use drover_model::playbook::TASK_TYPE_PREFIX;
use drover_model::{Action, Attempt, Outcome};
use drover_transport::attempt::{Execution, OrOutcome};
use drover_transport::link::Route;

pub use self::ansible::{parcels, playbook_actions};
pub(crate) use self::kind::Request;
use self::kind::TaskType;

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

pub(crate) fn find(name: &str) -> Option<&'static TaskType> {
    BUILT_IN.iter().find(|task_type| task_type.name == name)
}

pub(crate) fn names<'a>() -> impl Iterator<Item = &'a str> {
    BUILT_IN.iter().map(|task_type| task_type.name).chain(IDLE)
}

pub(crate) fn is_reserved(name: &str) -> bool {
    names().any(|built_in| built_in == name)
        || name.starts_with(TASK_TYPE_PREFIX)
        || name.starts_with(fuel::PREFIX)
}

/// Whether it is one of Fuel's, which work on a node and on its master at once.
pub fn is_of_fuel(action: &Action) -> bool {
    action.task_type.starts_with(fuel::PREFIX)
}

pub(crate) async fn execute(run: &Execution<'_>) -> OrOutcome<Outcome> {
    let task_type = &run.attempt.action.task_type;
    if let Some(action) = task_type.strip_prefix(TASK_TYPE_PREFIX) {
        return ansible::execute(run, action).await;
    }
    match find(task_type).or_else(|| fuel::find(task_type)) {
        Some(built_in) => (built_in.execute)(run).await,
        None => Box::pin(site::execute(run)).await,
    }
}

/// Where an attempt has left records, and under which ids.
pub fn records(attempt: &Attempt) -> Vec<(Route, String)> {
    if attempt.boot.is_none() {
        return Vec::new();
    }
    let own = || vec![(Route::of(attempt), attempt.record_name())];
    [upload::records(attempt).unwrap_or_else(own), fuel::parts(attempt)].concat()
}
