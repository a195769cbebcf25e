//! What a retry takes over from its original. It names plays and tasks, so it holds for mended files too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{InventoryChange, Playbook, Source, Step, StepIx, Task};
use crate::Secret;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RetryState {
    /// What the original did to the inventory.
    pub changes: Vec<InventoryChange>,
    /// All hosts' facts and registered values.
    pub saved_vars: Option<Source>,
    /// Those that the original knew in the end, since the saved variables may hold them.
    pub secrets: Vec<Secret>,
    /// By uid.
    pub hosts: BTreeMap<String, HostProgress>,
    /// Each host goes on where it stopped, and not from the beginning.
    pub from_failure: bool,
    /// By play, for each canary that the original has not passed: the uids of the hosts that may go before its hold.
    pub canaries: BTreeMap<Arc<str>, BTreeSet<String>>,
    pub pauses: Vec<UnpassedPause>,
    /// A host's handlers count as work that is left even before it is back at its bookmark. A journal that was
    /// written without this rule must be replayed without it.
    pub owes_handlers_at_once: bool,
}

/// A `pause` task that nobody has resumed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnpassedPause {
    pub reason: String,
    /// Its host is in the retry, and comes to it again if it starts from the beginning.
    pub comes_again: bool,
}

/// How far one host has come. Plays go by their [`Playbook::play_key`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct HostProgress {
    /// The last play that it has finished.
    pub finished: Option<Arc<str>>,
    /// For each play that it has begun and not finished.
    pub bookmarks: BTreeMap<Arc<str>, Arc<Bookmark>>,
    /// The `run_once` tasks that have passed for it, each with its play.
    pub once: BTreeSet<Arc<(Arc<str>, Vec<Landmark>)>>,
}

/// Where a host goes on in a play.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    /// The includes that lead there, and then the task. If it ends early, the place is the start of a file.
    pub path: Vec<Landmark>,
    /// The handlers that were notified and have not passed, by their [`Task::identity`].
    pub handlers: BTreeSet<String>,
}

/// A task within one play or included file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Landmark {
    pub task: String,
    /// How many earlier tasks of the play or file have the same identity.
    pub twins: usize,
    /// For an include, the position in its loop.
    pub call: usize,
    /// The place is right behind the task.
    pub is_behind: bool,
}

impl Playbook {
    /// Tells a play from the others, also once plays have been added before it.
    pub fn play_key(&self, play: usize) -> Arc<str> {
        let name = &self.plays[play].name;
        match self.plays[..play].iter().filter(|earlier| earlier.name == *name).count() {
            0 => name.as_str().into(),
            twins => format!("{name} ({})", twins + 1).into(),
        }
    }

    pub fn find_play(&self, key: &str) -> Option<usize> {
        (0..self.plays.len()).find(|&play| *self.play_key(play) == *key)
    }

    /// The tasks of the play, the handler or the included file that begins at `entry`.
    pub fn part_at(&self, entry: StepIx) -> impl Iterator<Item = (StepIx, &Task)> {
        let steps = (entry..)
            .zip(&self.steps[entry..])
            .take_while(|(_, step)| !matches!(step, Step::End | Step::Return));
        steps.filter_map(|(ix, step)| Some((ix, step.task()?)))
    }

    /// None unless `step` is a task.
    pub fn landmark(&self, entry: StepIx, step: StepIx) -> Option<Landmark> {
        let task = self.steps[step].task()?.identity();
        let twins = self.part_at(entry).filter(|&(ix, other)| ix < step && other.identity() == task).count();
        Some(Landmark { task: task.to_owned(), twins, call: 0, is_behind: false })
    }

    pub fn find_landmark(&self, entry: StepIx, landmark: &Landmark) -> Option<StepIx> {
        self.part_at(entry)
            .filter(|(_, task)| task.identity() == landmark.task)
            .nth(landmark.twins)
            .map(|(ix, _)| ix)
    }

    /// What these files lack of the plays and tasks that hosts are to go on at, if they lack anything.
    pub fn misfit(&self, retry_state: &RetryState) -> Option<String> {
        retry_state.hosts.iter().find_map(|(uid, progress)| {
            let bookmarks = progress
                .bookmarks
                .iter()
                .filter(|(_, mark)| retry_state.from_failure || !mark.handlers.is_empty());
            let finished =
                progress.finished.iter().filter(|_| retry_state.from_failure).map(|play| (play, None));
            bookmarks.map(|(play, mark)| (play, mark.path.first())).chain(finished).find_map(
                |(key, landmark)| {
                    let Some(play) = self.find_play(key) else {
                        return Some(format!(
                            "{uid} had come to the play \"{key}\", and no play is called so now"
                        ));
                    };
                    let is_missing =
                        |it: &&Landmark| self.find_landmark(self.plays[play].first_step, it).is_none();
                    landmark
                        .filter(|_| retry_state.from_failure)
                        .filter(is_missing)
                        .map(|it| format!("{uid} {}", it.absence()))
                },
            )
        })
    }
}

impl Landmark {
    pub fn absence(&self) -> String {
        format!(
            "was to go on at the task \"{}\", which is no longer there; retry without --from-failure",
            self.task
        )
    }
}
