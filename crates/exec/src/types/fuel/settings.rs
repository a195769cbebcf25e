//! The `[fuel]` table of the settings.

use serde::Deserialize;

/// What drover does for Fuel beyond task graphs.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fuel {
    /// Whether the methods and task types are served that erase and provision machines.
    pub lifecycle: bool,
    /// The Cobbler profile of a node that is in no cluster.
    pub bootstrap_profile: String,
    /// The shell command with which an erased node restarts.
    pub reset_command: String,
    /// How long the stop of a graph that has already passed waits for the next graph of its chain.
    pub chain_seconds: u32,
}

impl Default for Fuel {
    fn default() -> Self {
        Self {
            lifecycle: false,
            bootstrap_profile: "ubuntu_bootstrap".to_owned(),
            reset_command: "echo b >/proc/sysrq-trigger".to_owned(),
            chain_seconds: 20,
        }
    }
}
