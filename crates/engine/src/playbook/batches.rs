//! How a batch begins and ends, and which batch is next.

use std::collections::HashSet;
use std::sync::Arc;

use drover_model::{NodeIx, text};

use super::rollout::{BatchRun, Notice, Rollout};

impl Rollout {
    /// The batch that may begin now.
    pub(super) fn upcoming(&self) -> Option<usize> {
        (self.batch.is_none()
            && self.halt.is_none()
            && self.unbatched_play.is_none()
            && self.frontier < self.playbook().batches.len())
        .then_some(self.frontier)
    }

    pub(super) fn begin_batch(&mut self, batch: usize) {
        self.frontier = batch;
        self.checkpoints.note_batch();
        let play_key = self.playbook().play_key(self.playbook().batches[batch].play);
        self.batch = Some(BatchRun { play_key: Arc::clone(&play_key), ..BatchRun::default() });
        self.notices.extend(std::mem::take(&mut self.unlisted).into_iter().map(Notice::Standing));
        for (place, node) in self.members().to_vec().into_iter().enumerate() {
            let position = self.first_position(node, &play_key);
            let host = self.host_mut(node);
            (host.position, host.counted, host.has_begun, host.setback) = (position, false, false, None);
            host.place = place;
            if self.takes_part(node) {
                self.enqueue(node);
            }
        }
        self.settle();
    }

    pub(super) fn end_batch(&mut self) {
        let ends_play = self.batch.take().is_some_and(|run| run.ends_play);
        let playbook = Arc::clone(self.playbook());
        let ix = playbook.batches[self.frontier].play;
        let play = &playbook.plays[ix];
        if !self.members().iter().any(|&node| self.host(node).is_live()) {
            let reason =
                format!("every host of {} failed: {}", playbook.stage(self.frontier), self.failed_hosts());
            self.halt.get_or_insert(reason.into());
        }
        self.batches_run[ix] += 1;
        self.pass_batch();
        self.pass_idle_batches(ix, ends_play);
        if play.soak.is_some()
            && self.halt.is_none()
            && playbook.batches.get(self.frontier).is_none_or(|next| next.play > ix)
        {
            self.pass_last_soak(ix);
        }
        self.halt_before_later_playbook();
        if self.halt.is_some() {
            self.notices.extend(self.plan.members().map(|(node, _)| Notice::Changed(node)));
        } else if self.upcoming().is_some() || self.unbatched_play.is_some() {
            self.hold_at_canary(ix);
            self.hold_at_inherited_canaries();
        }
    }

    /// A failure that a group's budget covers does not hold the next playbook back.
    pub(super) fn halt_before_later_playbook(&mut self) {
        let (playbook, last) = (self.playbook(), self.batches_run.iter().rposition(|&count| count > 0));
        let Some((last, next)) = last.zip(self.upcoming()) else { return };
        let between = last + 1..=playbook.batches[next].play;
        if !playbook.later_playbooks.iter().any(|first| between.contains(first)) {
            return;
        }
        let with_budgets = self.plan.groups.iter().filter(|group| group.budget.is_some());
        let tolerated = HashSet::<&NodeIx>::from_iter(with_budgets.flat_map(|group| &group.members));
        let failed =
            self.plan.members().filter(|(ix, _)| !self.host(*ix).is_live() && !tolerated.contains(ix));
        let uids = text::some_of(failed.map(|(_, node)| node.uid.as_str()), text::HOSTS_NAMED);
        self.halt = (!uids.is_empty()).then(|| format!("an earlier playbook has failed on {uids}").into());
    }

    /// Passes those that have no live host, or whose play has been ended, but none that is to be batched anew.
    fn pass_idle_batches(&mut self, play: usize, has_ended: bool) {
        let playbook = Arc::clone(self.playbook());
        self.pass_batches_while(|rollout| {
            playbook.batches[rollout.frontier].play == play && (has_ended || rollout.is_idle())
        });
        let (later, is_over) = (
            &playbook.plays[play + 1..],
            playbook.batches.get(self.frontier).is_none_or(|next| next.play > play),
        );
        if is_over
            && self.halt.is_none()
            && later.iter().any(|play| self.is_batching_stale || play.is_batched_late)
        {
            self.unbatched_play = Some(play + 1);
        }
        self.pass_batches_while(Self::is_idle);
        if is_over {
            self.end_reserved_hosts();
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.members().iter().any(|&node| self.takes_part(node))
    }

    /// Whether a member of the batch at the frontier runs it.
    pub(super) fn takes_part(&self, node: NodeIx) -> bool {
        self.host(node).is_live() && !self.is_excused(node)
    }

    pub(super) fn pass_batches_while(&mut self, holds: impl Fn(&Self) -> bool) {
        while self.upcoming().is_some() && holds(self) {
            self.pass_batch();
        }
    }

    fn pass_batch(&mut self) {
        let passed = Vec::from_iter(self.members().iter().copied().map(Notice::Changed));
        self.notices.extend(passed);
        self.frontier += 1;
    }
}
