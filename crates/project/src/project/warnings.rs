//! What ansible-core and its plugins have warned of. As in Ansible, a run shows each warning once.

use indexmap::IndexSet;
use parking_lot::Mutex;

/// A plugin may warn of each of a fleet's hosts.
const MOST_WARNINGS: usize = 1_000;

/// All of them, and how many have been taken.
#[derive(Default)]
pub struct PluginWarnings(Mutex<(IndexSet<String>, usize)>);

impl PluginWarnings {
    pub fn add(&self, text: String) {
        let (all, _) = &mut *self.0.lock();
        all.extend((all.len() < MOST_WARNINGS).then_some(text));
    }

    pub fn take_new(&self) -> Vec<String> {
        let (all, taken) = &mut *self.0.lock();
        all.iter().skip(std::mem::replace(taken, all.len())).cloned().collect()
    }
}
