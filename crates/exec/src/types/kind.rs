//! What a task type of graphs is made of.

use std::sync::Arc;
use std::time::Duration;

use drover_model::{Action, Circumstances, Job, Method, Outcome, Place, TaskFault, Work};
use drover_transport::attempt::{Execution, OrOutcome};
use futures_util::future::BoxFuture;
use serde::Serialize;

use crate::fields::{Checked, Fields};
use crate::types::fuel::settings::Fuel;

pub(crate) struct TaskType {
    pub(crate) name: &'static str,
    pub(crate) check: fn(&Request<'_>) -> Checked<Work>,
    pub(super) execute: for<'a> fn(&'a Execution<'a>) -> BoxFuture<'a, OrOutcome<Outcome>>,
}

/// A task as a request states it.
pub(crate) struct Request<'a> {
    pub(crate) task_type: &'a str,
    pub(crate) fields: Fields<'a>,
    pub(crate) circumstances: Circumstances,
    pub(crate) fuel: &'a Fuel,
}

/// A type's defaults, in seconds.
pub(super) struct Limits {
    pub(super) timeout: u64,
    /// The retries and the pause between them. A type without them ignores both parameters.
    pub(super) retries: Option<(u32, u64)>,
}

impl Request<'_> {
    pub(super) fn is_hook(&self) -> bool {
        self.circumstances.method == Method::ExecuteTasks
    }

    /// A job on the task's own node, within the task's limits or else the type's.
    pub(super) fn job(&self, parameters: &impl Serialize, defaults: Limits) -> Checked<Job> {
        let timeout = self.fields.seconds("timeout")?.unwrap_or(Duration::from_secs(defaults.timeout));
        if timeout.is_zero() {
            return Err(self.fields.fault("timeout", "must be more than 0"));
        }
        let (stated, retries, interval) = match defaults.retries {
            None => (None, 0, Duration::ZERO),
            Some((retries, interval)) => (
                self.fields.count("retries")?,
                retries,
                self.fields.seconds("interval")?.unwrap_or(Duration::from_secs(interval)),
            ),
        };
        let parameters = serde_json::value::to_raw_value(parameters)
            .map_err(|error| TaskFault { field: "parameters".to_owned(), problem: error.to_string() })?;
        let action = Arc::new(Action { task_type: self.task_type.to_owned(), parameters });
        Ok(Job {
            action,
            place: Place::Node,
            touches: Vec::new(),
            timeout,
            retries: stated.unwrap_or(retries),
            retries_are_stated: stated.is_some(),
            repeats: 0,
            interval,
        })
    }

    /// For the types that a noop run skips.
    pub(super) fn unless_noop(&self, job: Job) -> Work {
        if self.circumstances.noop { Work::Nothing } else { Work::Run(job) }
    }
}
