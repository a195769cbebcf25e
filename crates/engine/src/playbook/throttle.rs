//! Caps on how many hosts run one task at a time.

use std::collections::{HashMap, VecDeque};

use drover_model::NodeIx;
use drover_model::playbook::Task;
use serde::{Deserialize, Serialize};

use super::host::Work;

/// By definition, so that the rounds of a looped include and the flushes of a handler share a cap.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Throttles(HashMap<usize, Throttle>);

#[derive(Clone, Default, Serialize, Deserialize)]
struct Throttle {
    running: u32,
    held_back: VecDeque<NodeIx>,
}

impl Throttles {
    pub(super) fn is_full(&self, task: &Task, work: &Work) -> bool {
        work.pace()
            .throttle
            .zip(self.0.get(&task.definition))
            .is_some_and(|(cap, used)| used.running >= cap.get())
    }

    pub(super) fn hold_back(&mut self, task: &Task, node: NodeIx) {
        self.0.entry(task.definition).or_default().held_back.push_back(node);
    }

    pub(super) fn note_start(&mut self, task: &Task) {
        if task.pace.throttle.is_some() || task.is_pace_templated {
            self.0.entry(task.definition).or_default().running += 1;
        }
    }

    /// Names the host whose turn it is now.
    pub(super) fn note_end(&mut self, task: &Task, had_started: bool) -> Option<NodeIx> {
        let throttle = self.0.get_mut(&task.definition)?;
        throttle.running -= u32::from(had_started);
        throttle.held_back.pop_front()
    }

    pub(super) fn release_all(&mut self) -> impl Iterator<Item = NodeIx> {
        let mut released: Vec<_> =
            self.0.values_mut().flat_map(|throttle| throttle.held_back.drain(..)).collect();
        released.sort_unstable();
        released.into_iter()
    }
}
