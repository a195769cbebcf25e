//! The `[nodes]` table of the settings.

use std::collections::BTreeMap;
use std::num::{NonZeroU32, NonZeroUsize};
use std::time::Duration;

use drover_model::Place;
use serde::Deserialize;

/// How drover reaches nodes, and what it keeps on them.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Where a node keeps the records of attempts. A relative path starts at the home of the user who runs them.
    pub record_folder: String,
    /// How long a claim outlives its attempt. A start that is older is refused.
    pub claim_retention_seconds: NonZeroU32,
    /// How much of an attempt's output is kept: half from its head, and half from its tail.
    pub max_output_bytes: NonZeroU32,
    /// How much of each stream a playbook can register. A task that prints more fails.
    pub max_result_bytes: NonZeroU32,
    /// The time between TERM and KILL.
    pub kill_grace_seconds: u32,
    /// How many `ssh` processes may run. The limits on open files and processes can lower it.
    pub max_connections: NonZeroUsize,
    /// How many logins may be under way at once.
    pub max_handshakes: NonZeroUsize,
    /// How long an unused connection stays open.
    pub idle_seconds: u32,
    /// How long an attempt without a deadline keeps trying to get back to its node.
    pub reconnect_seconds: u32,
    /// The options that `sync` gives to rsync.
    pub rsync_options: Vec<String>,
    /// The shell command with which a node reboots itself.
    pub reboot_command: String,
    /// Task types that the site adds, by name.
    pub site_types: BTreeMap<String, SiteType>,
}

/// A task type that is a command, which gets the task as JSON on its input.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SiteType {
    pub command: String,
    pub runs_on: Place,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            record_folder: ".local/state/drover/records".to_owned(),
            claim_retention_seconds: const { NonZeroU32::new(7 * 24 * 3600).unwrap() },
            max_output_bytes: const { NonZeroU32::new(256 * 1024).unwrap() },
            max_result_bytes: const { NonZeroU32::new(16 << 20).unwrap() },
            kill_grace_seconds: 5,
            max_connections: const { NonZeroUsize::new(1024).unwrap() },
            max_handshakes: const { NonZeroUsize::new(32).unwrap() },
            idle_seconds: 300,
            reconnect_seconds: 300,
            rsync_options: ["-c", "-r", "--delete", "-l"].map(str::to_owned).to_vec(),
            reboot_command: "reboot".to_owned(),
            site_types: BTreeMap::new(),
        }
    }
}

pub fn seconds(count: impl Into<u32>) -> Duration {
    Duration::from_secs(count.into().into())
}
