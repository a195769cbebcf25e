//! How each host's tasks ended, counted as `PLAY RECAP` counts them.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{PlaybookEvent, Status, TaskResult};
use crate::NodeIx;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recap {
    hosts: HashMap<NodeIx, (Counts, Status)>,
    max_fail_passed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Counts {
    pub ok: u32,
    pub changed: u32,
    pub unreachable: u32,
    pub failed: u32,
    pub skipped: u32,
    pub rescued: u32,
    pub ignored: u32,
}

impl Recap {
    pub fn apply(&mut self, event: &PlaybookEvent) {
        match event {
            PlaybookEvent::Finished { node, result, .. } if !result.is_quiet => {
                let (counts, last) = self.hosts.entry(*node).or_default();
                counts.add(result);
                *last = result.status;
            }
            PlaybookEvent::Halted { max_fail_passed, .. } => self.max_fail_passed |= max_fail_passed,
            _ => {}
        }
    }

    /// None for a host on which no task has ended.
    pub fn counts(&self, node: NodeIx) -> Option<Counts> {
        self.hosts.get(&node).map(|&(counts, _)| counts)
    }

    pub fn last_status(&self, node: NodeIx) -> Option<Status> {
        self.hosts.get(&node).map(|&(_, last)| last)
    }

    pub fn max_fail_passed(&self) -> bool {
        self.max_fail_passed
    }
}

impl Counts {
    fn add(&mut self, result: &TaskResult) {
        match result.status {
            Status::Ok | Status::Ignored => {
                // An include counts once for each file that it brings in, and once more for a failure.
                self.ok += (result.calls.len() as u32 + u32::from(result.status == Status::Ignored)).max(1);
                self.changed += u32::from(result.changed);
                self.ignored += u32::from(result.status == Status::Ignored);
            }
            Status::Skipped => self.skipped += 1,
            Status::Rescued => self.rescued += 1,
            Status::Failed => self.failed += 1,
            Status::Unreachable => self.unreachable += 1,
        }
    }

    /// In the order in which a recap lists them.
    pub fn named(self) -> [(&'static str, u32); 7] {
        [
            ("ok", self.ok),
            ("changed", self.changed),
            ("unreachable", self.unreachable),
            ("failed", self.failed),
            ("skipped", self.skipped),
            ("rescued", self.rescued),
            ("ignored", self.ignored),
        ]
    }
}
