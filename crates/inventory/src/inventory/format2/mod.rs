//! An inventory as plans of formats 2 and 3 hold it.

mod types;

pub use self::types::Inventory;
use self::types::{Group, Host, VarsFolders};

drover_model::read_and_write_as! {
    struct Inventory as super::Inventory { hosts, groups, host_vars, lineages, folders, sources }
    struct Host as super::Host { vars, lineage }
    struct Group as super::Group { hosts, children, vars, depth, priority }
    struct VarsFolders as super::VarsFolders { path, is_playbooks, groups, hosts, unreadable }
}
