//! Hooks whose `task_uuid` is null, as those are that remove a deleted cluster's images. Each runs under an id made
//! for it, and is answered with null.

use drover_model::DeploymentId;

const PREFIX: &str = "anonymous:";

pub(crate) fn new_uuid() -> String {
    format!("{PREFIX}{}", DeploymentId::random())
}

pub(crate) fn is_made_up(task_uuid: &str) -> bool {
    task_uuid.strip_prefix(PREFIX).is_some_and(|id| id.parse::<DeploymentId>().is_ok())
}
