//! `reboot`: passes once the node answers from a new boot.

use drover_model::{TaskFault, Work};
use serde::{Deserialize, Serialize};

use super::{Limits, Request, TaskType};
use crate::fields::Checked;

pub(super) const REBOOT: TaskType = TaskType { name: "reboot", check };

const NOT_LOCAL: &str = "a local node cannot be rebooted, because drover itself runs on it";

#[derive(Serialize, Deserialize)]
struct Reboot {}

fn check(task: &Request<'_>) -> Checked<Work> {
    if task.circumstances.node_is_local {
        return Err(TaskFault { field: "type".to_owned(), problem: NOT_LOCAL.to_owned() });
    }
    Ok(task.unless_noop(task.job(&Reboot {}, Limits { timeout: 900, retries: None })?))
}
