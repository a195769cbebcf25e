//! What a retry has to do and to know: gathered while the original runs, and followed while the retry does.

use std::collections::HashSet;
use std::sync::Arc;

use drover_model::playbook::{
    Bookmark, Effect, HostProgress, Landmark, Playbook, RetryState, Source, Status, Task, TaskResult,
};
use drover_model::{Ledger, NodeIx, NodeState, Plan, Program};

use super::bookmark::{Bearing, Seek};
use super::failure::Failure;
use super::host::{Host, Standing};
use super::position::{Pass, Position};
use super::rollout::Rollout;

/// Two hosts may have different items at the same position of a loop.
fn by_identity(pass: Pass) -> usize {
    pass.identity.map_or(pass.call, |identity| identity as usize)
}

impl Host {
    pub(super) fn finish_play(&mut self, play: &Arc<str>) {
        self.progress.bookmarks.remove(play);
        self.progress.finished = Some(Arc::clone(play));
    }
}

impl Rollout {
    /// The whole playbook again, on the hosts that did not end ready.
    pub(super) fn remainder(
        &self,
        ledger: &Ledger,
        original: &Playbook,
        saved_vars: Option<Source>,
    ) -> Option<Plan> {
        let left = Vec::from_iter(
            self.plan.members().filter(|&(node, _)| ledger.node(node).state != NodeState::Ready),
        );
        let hosts = left.iter().map(|&(ix, node)| (node.uid.clone(), self.progress(ix))).collect();
        let mut playbook = original.clone();
        playbook.batches.clone_from(&self.playbook().batches);
        let (changes, secrets) = (self.changes.clone(), ledger.mask().secrets().cloned().collect());
        playbook.inherited = Some(RetryState {
            changes,
            saved_vars,
            secrets,
            hosts,
            from_failure: false,
            canaries: self.unpassed_canaries(),
            pauses: self.unpassed_pauses(ledger),
            owes_handlers_at_once: true,
        });
        let uids = HashSet::<_>::from_iter(left.iter().map(|(_, node)| node.uid.as_str()));
        Plan { program: Program::Playbook(Arc::new(playbook)), ..Plan::clone(&self.plan) }
            .restricted(|uid| uids.contains(uid))
    }

    /// Those that were notified and have not passed, in any play.
    pub(super) fn owed_handlers(&self, node: NodeIx) -> Vec<String> {
        self.progress(node)
            .bookmarks
            .values()
            .flat_map(|bookmark| bookmark.handlers.iter().cloned())
            .collect()
    }

    fn progress(&self, node: NodeIx) -> HostProgress {
        let (host, mut progress) = (self.host(node), self.host(node).progress.clone());
        if let Some(run) = self.batch.as_ref().filter(|run| host.is_in_progress() && run.soak.is_none()) {
            progress.bookmarks.insert(Arc::clone(&run.play_key), self.bookmark(node));
        }
        progress
    }

    fn bookmark(&self, node: NodeIx) -> Arc<Bookmark> {
        let (playbook, play, host) = (self.playbook(), self.play(), self.host(node));
        let mut position = host.position.clone();
        if let Some(seek) = position.seek.as_ref().filter(|seek| seek.skips) {
            return Arc::clone(&seek.bookmark);
        }
        position.note_unfinished_handler(playbook);
        let place = host.setback.clone().or_else(|| position.start_of_entered_block());
        let path = place.as_ref().unwrap_or(&position).path_for_retry(playbook, play);
        Arc::new(Bookmark { path, handlers: position.pending_handlers(playbook, play) })
    }

    /// The host is about to leave the play. One that has yet to be soaked has not finished it.
    pub(super) fn note_departure(&mut self, node: NodeIx, standing: &Standing) {
        let (key, is_live) = (Arc::clone(&self.run().play_key), matches!(standing, Standing::Live));
        if is_live && self.play().soak.is_none() {
            self.host_mut(node).finish_play(&key);
        } else if self.host(node).is_in_progress() {
            let bookmark = self.bookmark(node);
            self.host_mut(node).progress.bookmarks.insert(key, bookmark);
            self.host_mut(node).is_soaking = is_live;
        }
    }

    /// The host's task has ended, and it still stands there.
    pub(super) fn note_outcome(
        &mut self,
        node: NodeIx,
        task: &Task,
        once: bool,
        result: Option<&TaskResult>,
    ) {
        let (playbook, has_failed) =
            (Arc::clone(self.playbook()), result.is_none_or(|result| result.status > Status::Ignored));
        // A pause is there for the tasks around it, so it holds whenever those run again.
        let stands = |result: &TaskResult| {
            result.status != Status::Skipped && result.pause.is_none() && result.rest.is_zero()
        };
        let host = self.host_mut(node);
        let earlier = host.setback.take().filter(|_| host.position.has_failure());
        if has_failed || earlier.is_some() {
            host.setback =
                host.position.start_of_entered_block().or(earlier).or_else(|| Some(host.position.clone()));
        }
        if has_failed {
            host.position.note_unfinished_handler(&playbook);
        } else if once
            && result.is_some_and(stands)
            && let Some(key) = self.once_key(node, task, by_identity).map(Arc::new)
        {
            for member in self.members().to_vec() {
                self.host_mut(member).progress.once.insert(Arc::clone(&key));
            }
        }
    }

    fn once_key(
        &self,
        node: NodeIx,
        task: &Task,
        number: fn(Pass) -> usize,
    ) -> Option<(Arc<str>, Vec<Landmark>)> {
        let may_run_once = (task.pace.once || task.is_pace_templated) && task.effect == Effect::Action;
        let run = self.batch.as_ref().filter(|_| may_run_once && !task.is_handler)?;
        Some((Arc::clone(&run.play_key), self.host(node).position.path(self.playbook(), self.play(), number)))
    }

    fn retry_state(&self, node: NodeIx) -> Option<(&HostProgress, bool)> {
        let inherited = self.playbook().inherited.as_ref()?;
        Some((inherited.hosts.get(&self.plan.node(node).uid)?, inherited.from_failure))
    }

    /// What the host begins a retry with.
    pub(super) fn inherited_progress(&self, node: NodeIx) -> HostProgress {
        let own = |(progress, from_failure): (&HostProgress, bool)| HostProgress {
            finished: progress.finished.clone().filter(|_| from_failure),
            ..progress.clone()
        };
        self.retry_state(node).map(own).unwrap_or_default()
    }

    /// Whether it finished the play at the frontier in the original, and so has no part in it now.
    pub(super) fn is_excused(&self, node: NodeIx) -> bool {
        let finished = self
            .retry_state(node)
            .filter(|it| it.1)
            .and_then(|(progress, _)| self.playbook().find_play(progress.finished.as_ref()?));
        finished >= Some(self.playbook().batches[self.frontier].play)
    }

    pub(super) fn first_position(&self, node: NodeIx, play: &str) -> Position {
        let owes_at_once = self.playbook().inherited.as_ref().is_some_and(|it| it.owes_handlers_at_once);
        let seek = self.retry_state(node).and_then(|(progress, skips)| {
            Some(Seek::new(progress.bookmarks.get(play)?, skips, owes_at_once))
        });
        Position { seek, ..Position::new(self.play().first_step) }
    }

    /// Moves a host past the task at which it stands, if the original has done that. Includes are entered all the
    /// same, for their handlers and variables.
    pub(super) fn passes_over(&mut self, node: NodeIx, task: &Task) -> bool {
        let is_skipping = self.host(node).position.seek.as_ref().is_some_and(|seek| seek.skips);
        let has_passed = || {
            self.retry_state(node).is_some_and(|(progress, _)| {
                // An original of format 2 has numbered the passes by their positions.
                let keys =
                    [by_identity, |pass: Pass| pass.call].map(|number| self.once_key(node, task, number));
                keys.iter().flatten().any(|key| progress.once.contains(key))
            })
        };
        let passes = is_skipping && matches!(task.effect, Effect::Action | Effect::Meta(_)) || has_passed();
        if passes {
            self.host_mut(node).position.note_run();
            self.host_mut(node).position.skip(task);
        }
        passes
    }

    /// Follows the host's way to its bookmark. True if it stands at an include that it has to enter.
    pub(super) fn follow_seek(&mut self, node: NodeIx) -> Result<bool, Failure> {
        let Some(skips) = self.host(node).position.seek.as_ref().map(|seek| seek.skips) else {
            return Ok(false);
        };
        let (position, playbook, play) = self.position_in_play(node);
        let before = position.seek.clone();
        match position.take_bearing(playbook, play) {
            Bearing::Missing(landmark) if skips => {
                self.host_mut(node).position.seek = before;
                Err(Failure::of_its_own(format!("it {}", landmark.absence()).into()))
            }
            bearing => Ok(skips && bearing == Bearing::AtInclude),
        }
    }
}
