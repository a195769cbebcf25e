//! Reads what users write by hand: Ansible's inventories and host patterns, and the YAML under them.
//!
//! Every mistake is a [`SourceError`] that names its file and line.

mod files;
mod inventory;
mod merge;
mod source;
pub mod tagged;
mod target;
mod truth;
pub mod yaml;

pub use files::{Bundle, Disk, FileKind, Files, MAX_FILE_BYTES, MAX_FOLDER_DEPTH, Packed};
pub use inventory::{Inventory, PatternError, Vars, format1, format2, read_play_vars, read_vars, split_port};
pub use merge::HashBehaviour;
pub use source::{Position, SourceError, SourceErrorKind, decode};
pub use target::{ADDRESS_VARIABLES, TargetError, target_from, zone_from};
pub use truth::truth;
