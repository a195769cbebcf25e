//! Canaries and `pause` tasks. One that a deployment has not passed holds its retry too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::playbook::{Playbook, UnpassedPause};
use drover_model::{Event, HoldKind, Ledger, NodeIx, NodeState, Quorum};
use serde::{Deserialize, Serialize};

use super::rollout::Rollout;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Checkpoints {
    /// By play, the uids of the hosts that may go before a canary's hold which the original has not passed.
    inherited: BTreeMap<usize, BTreeSet<String>>,
    /// The plays whose canary has made its hold, and those of them after which a batch has begun.
    reached: BTreeSet<usize>,
    passed: BTreeSet<usize>,
    /// The host whose `pause` task has made the latest hold.
    pub(super) pausing: Option<NodeIx>,
}

impl Checkpoints {
    pub(super) fn inherited(playbook: &Playbook) -> Self {
        let canaries = playbook.inherited.iter().flat_map(|inherited| &inherited.canaries);
        let known = canaries.filter_map(|(play, hosts)| Some((playbook.find_play(play)?, hosts.clone())));
        let inherited = known.filter(|(play, _)| playbook.plays[*play].pause_after.is_some()).collect();
        Self { inherited, ..Self::default() }
    }

    pub(super) fn note_batch(&mut self) {
        self.passed.clone_from(&self.reached);
    }
}

impl Rollout {
    /// A batch of this play has just ended.
    pub(super) fn hold_at_canary(&mut self, play: usize) {
        let is_due = self.playbook().plays[play]
            .pause_after
            .is_some_and(|after| after.get() == self.batches_run[play]);
        if is_due && !self.checkpoints.inherited.contains_key(&play) {
            self.hold_for_canary(play);
        }
    }

    /// A retry has fewer hosts in other batches, so it goes by who is next, and not by how many batches have run.
    pub(super) fn hold_at_inherited_canaries(&mut self) {
        let Some(next) = self.upcoming().map(|batch| self.playbook().batches[batch].play) else { return };
        let is_due = |(play, hosts): &(&usize, &BTreeSet<String>)| {
            let is_beyond =
                |&node: &NodeIx| self.takes_part(node) && !hosts.contains(&self.plan.node(node).uid);
            !self.checkpoints.reached.contains(play)
                && (next > **play || next == **play && self.members().iter().any(is_beyond))
        };
        let due = Vec::from_iter(self.checkpoints.inherited.iter().filter(is_due).map(|(&play, _)| play));
        due.into_iter().for_each(|play| self.hold_for_canary(play));
    }

    pub(super) fn hold_at_inherited_pauses(&mut self) {
        let Some(inherited) = self.plan.playbook().and_then(|playbook| playbook.inherited.as_ref()) else {
            return;
        };
        let due = inherited.pauses.iter().filter(|pause| inherited.from_failure || !pause.comes_again);
        self.holds.extend(due.map(|pause| Event::Held {
            kind: HoldKind::Task,
            reason: pause.reason.clone(),
            quorum: None,
        }));
    }

    fn hold_for_canary(&mut self, ix: usize) {
        let play = &self.playbook().plays[ix];
        let reason = format!(
            "play \"{}\" pauses after batch {}",
            play.name,
            play.pause_after.map_or(0, |it| it.get())
        );
        let quorum =
            play.approvals.map(|needed| Quorum { guard: None, needed: needed.get(), approvers: Vec::new() });
        let reason =
            quorum.iter().fold(reason, |reason, quorum| format!("{reason}, and {}", quorum.describe()));
        self.holds.push_back(Event::Held { kind: HoldKind::Canary, reason, quorum });
        self.checkpoints.reached.insert(ix);
    }

    pub(super) fn unpassed_canaries(&self) -> BTreeMap<Arc<str>, BTreeSet<String>> {
        let playbook = self.playbook();
        let canary = |play: usize| {
            let count = playbook.plays[play].pause_after?.get() as usize;
            let batches =
                Vec::from_iter(playbook.batches.iter().filter(|batch| batch.play == play).take(count));
            let hosts =
                batches.iter().flat_map(|batch| &batch.hosts).map(|&node| self.plan.node(node).uid.clone());
            let own = (batches.len() == count).then(|| hosts.collect());
            Some((playbook.play_key(play), self.checkpoints.inherited.get(&play).cloned().or(own)?))
        };
        (0..playbook.plays.len())
            .filter(|play| !self.checkpoints.passed.contains(play))
            .filter_map(canary)
            .collect()
    }

    pub(super) fn unpassed_pauses(&self, ledger: &Ledger) -> Vec<UnpassedPause> {
        let made =
            ledger.unended_holds().iter().filter(|hold| hold.kind == HoldKind::Task).map(|hold| &hold.reason);
        let due = self.holds.iter().filter_map(|hold| match hold {
            Event::Held { kind: HoldKind::Task, reason, .. } => Some(reason),
            _ => None,
        });
        let comes_again =
            self.checkpoints.pausing.is_some_and(|node| ledger.node(node).state != NodeState::Ready);
        let own = made.chain(due).map(|reason| UnpassedPause { reason: reason.clone(), comes_again });
        // A retry from the start counts on meeting these again. If it has not, its own retry may begin behind them.
        let is_unmet = self.checkpoints.pausing.is_none();
        let inherited = self.playbook().inherited.iter().filter(|it| is_unmet && !it.from_failure);
        own.chain(inherited.flat_map(|it| &it.pauses).filter(|pause| pause.comes_again).cloned()).collect()
    }
}
