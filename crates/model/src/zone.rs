//! Zones: sets of nodes that workers reach, in place of the deployment's owner.

use std::collections::BTreeSet;
use std::sync::Arc;

/// The variable by which a host names its zone.
pub const ZONE_VARIABLE: &str = "drover_zone";
const MAX_NAME_BYTES: usize = 64;

/// A zone's name becomes a part of the names of holds and exchanges, and so is kept plain.
pub fn check_zone_name(name: &str) -> Result<(), String> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    match is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) {
        true => Ok(()),
        false => Err(format!("a zone's name has 1 to {MAX_NAME_BYTES} letters, digits, `-` or `_`")),
    }
}

/// The zones in which a process can have work done just now.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum ServedZones {
    /// The workers have not had the time to answer yet.
    #[default]
    Unknown,
    /// It needs no workers, as a simulation does not.
    All,
    Only(BTreeSet<Arc<str>>),
}

impl ServedZones {
    /// None if that is not known yet.
    pub fn has(&self, zone: &str) -> Option<bool> {
        match self {
            Self::Unknown => None,
            Self::All => Some(true),
            Self::Only(zones) => Some(zones.contains(zone)),
        }
    }
}
