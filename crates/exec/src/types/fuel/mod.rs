//! The task types of a Fuel cluster's life. A graph may name three of them; the rest are steps that drover plans.

mod bootstrap;
mod ceph;
mod checks;
mod cobbler;
mod dump;
mod erase;
mod new_system;
mod node;
mod provision;
pub(crate) mod settings;

use drover_model::Attempt;

pub(super) use self::bootstrap::parts;
pub(super) use self::new_system::boot_another_system;
use super::kind::TaskType;

/// Keeps a stored action apart from that of a site type of the same name.
pub(super) const PREFIX: &str = "fuel.";

const FOR_GRAPHS: &[TaskType] = &[bootstrap::MOVE_TO_BOOTSTRAP, cobbler::SYNC, erase::ERASE_NODE];
const PLANNED: &[TaskType] = &[
    bootstrap::REOPEN_LOGS,
    ceph::CHECK_OSDS,
    ceph::REMOVE_MONITOR,
    checks::DHCP,
    checks::REPOSITORIES,
    checks::LISTEN,
    checks::SEND,
    checks::COLLECT,
    cobbler::REMOVE,
    cobbler::BOOTSTRAP,
    cobbler::BOOT_FROM_DISK,
    dump::DUMP,
    erase::ERASE_DISKS,
    provision::PROVISION,
];

/// By the name without the prefix.
pub(crate) fn find_for_a_graph(name: &str) -> Option<&'static TaskType> {
    FOR_GRAPHS.iter().find(|task_type| task_type.name.strip_prefix(PREFIX) == Some(name))
}

pub(crate) fn find(name: &str) -> Option<&'static TaskType> {
    FOR_GRAPHS.iter().chain(PLANNED).find(|task_type| task_type.name == name)
}

/// Whether the attempt's plan gives its node another operating system, which then has another host key.
pub(super) fn is_reinstalled(attempt: &Attempt) -> bool {
    new_system::has_task(attempt, &[bootstrap::MOVE_TO_BOOTSTRAP.name, provision::PROVISION.name])
}
