//! The forks of one helper that wait for their next plugin, and when it is worth making another.
//!
//! A new fork costs as much as five plugins do, and its own memory. While every core is at work on a plugin it would
//! make nothing faster, so the next plugin waits for a fork to come free.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::plugin_process::Fork;

/// A plugin that works for longer is probably waiting for something, and leaves its core to others.
const PATIENCE_FOR_A_CORE: Duration = Duration::from_millis(100);
/// Plugins that poll begin to work again and again.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct SpareForks {
    cores: NonZeroUsize,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Each with the moment since which it is idle, the latest last.
    idle: Vec<(Fork, Instant)>,
    /// Since when each plugin that does not wait for a step has been at work, the latest last.
    working_since: Vec<Instant>,
}

/// Counts a plugin as at work, until it is dropped.
pub(crate) struct Work(Arc<SpareForks>, Instant);

impl SpareForks {
    pub(crate) fn new(cores: NonZeroUsize) -> Arc<Self> {
        Arc::new(Self { cores, state: Mutex::default(), changed: Condvar::new() })
    }

    /// Waits for a core. With no fork, the caller is to make one.
    pub(crate) fn take(self: &Arc<Self>) -> (Option<Fork>, Work) {
        let (mut state, began) = (self.state.lock(), Instant::now());
        while let Some(&since) = state.working_since.iter().nth_back(self.cores.get() - 1)
            && since.elapsed() < PATIENCE_FOR_A_CORE
            && began.elapsed() < LONGEST_WAIT
        {
            self.changed.wait_until(&mut state, since + PATIENCE_FOR_A_CORE);
        }
        (state.idle.pop().map(|(fork, _)| fork), self.note_work(&mut state))
    }

    pub(crate) fn begin_work(self: &Arc<Self>) -> Work {
        self.note_work(&mut self.state.lock())
    }

    fn note_work(self: &Arc<Self>, state: &mut State) -> Work {
        let now = Instant::now();
        state.working_since.push(now);
        Work(Arc::clone(self), now)
    }

    pub(crate) fn keep(&self, fork: Fork) {
        self.state.lock().idle.push((fork, Instant::now()));
    }

    pub(crate) fn dismiss_those_idle_for(&self, limit: Duration) {
        self.state.lock().idle.retain(|(_, since)| since.elapsed() < limit);
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        let own = state.working_since.iter().position(|&since| since == self.1);
        own.map(|place| state.working_since.remove(place));
        self.0.changed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugin_waits_for_a_core_but_not_for_one_that_hangs() {
        let (spare, began) = (SpareForks::new(NonZeroUsize::new(2).unwrap()), Instant::now());
        let _hanging = [spare.take(), spare.take()];
        let _third = spare.take();
        assert!(began.elapsed() >= PATIENCE_FOR_A_CORE);
        assert_eq!(spare.state.lock().working_since.len(), 3);
    }
}
