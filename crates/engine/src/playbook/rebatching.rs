//! Who is in the plays to come, once tasks have changed that.

use std::collections::HashMap;
use std::sync::Arc;

use drover_model::playbook::{Answer, Batching, Effect, Evaluated, Evaluator, Meta, Play, PlaybookEvent};
use drover_model::{Event, NodeIx, TaskIx};

use super::failure::Failure;
use super::host::{Host, Standing};
use super::rollout::{Notice, Rollout};
use crate::scheduler::{Decision, Question, Ticket};

/// How far the next batching has come. None of this is journalled, so a new owner begins again.
#[derive(Default)]
pub(super) enum Rebatching {
    #[default]
    Idle,
    Asked,
    Unclaimed(Batching),
    Claiming(Batching),
    Ready(Batching),
}

impl Rebatching {
    pub(super) fn next(&mut self, rollout: &Rollout, evaluator: &dyn Evaluator) -> Option<Decision> {
        let play = rollout.unbatched_play?;
        let (state, decision) = match std::mem::take(self) {
            Self::Idle => match evaluator.batching(&rollout.plan, rollout.frontier, play) {
                Evaluated::Now(answer) => {
                    self.hear_answer(rollout, &answer);
                    return self.next(rollout, evaluator);
                }
                Evaluated::Later(inquiry) => {
                    let ticket = Ticket {
                        node: NodeIx(0),
                        task: TaskIx::new(play),
                        item: 0,
                        retries: 0,
                        finished_attempts: 0,
                        need: None,
                    };
                    (Self::Asked, Some(Decision::Ask(Question::Evaluate { ticket, inquiry })))
                }
            },
            Self::Unclaimed(batching) if !batching.joining.is_empty() => {
                let nodes = batching.joining.iter().map(|(_, node)| node.clone()).collect();
                (Self::Claiming(batching), Some(Decision::Ask(Question::Claim(nodes))))
            }
            Self::Unclaimed(batching) | Self::Ready(batching) => (
                Self::Idle,
                Some(Decision::Record(Event::Playbook(PlaybookEvent::Batching(batching.into())))),
            ),
            waiting => (waiting, None),
        };
        *self = state;
        decision
    }

    pub(super) fn hear_answer(&mut self, rollout: &Rollout, answer: &Answer) {
        if let (Self::Idle | Self::Asked, Answer::Batching(batching)) = (&self, answer)
            && rollout.unbatched_play.is_some()
            && batching.kept == rollout.frontier
        {
            *self = Self::Unclaimed(Batching::clone(batching));
        }
    }

    /// A host that is added never waits for another deployment, since this one holds others meanwhile.
    pub(super) fn hear_claim(&mut self, refused: &[(String, String)]) {
        let Self::Claiming(batching) = self else { return };
        let refused = HashMap::<_, _>::from_iter(refused.iter().cloned());
        batching.barred.extend(
            batching.joining.iter().filter_map(|(ix, node)| Some((*ix, refused.get(&node.uid)?.clone()))),
        );
        *self = Self::Ready(std::mem::take(batching));
    }
}

impl Rollout {
    /// The plan has the new batches already.
    pub(super) fn rebatch(&mut self, batching: &Batching) {
        (self.unbatched_play, self.is_batching_stale) = (None, false);
        self.find_last_batches();
        for (node, cause) in &batching.barred {
            let (host, cause) = (self.host_mut(*node), Arc::<str>::from(cause.as_str()));
            host.standing = Standing::Failed(Failure::of_its_own(Arc::clone(&cause)));
            (host.blame, host.last_chance) = (Some(cause), None);
            self.notices.push(Notice::Standing(*node));
        }
        let mut upcoming = batching.batches.iter().flat_map(|batch| &batch.hosts);
        let departed = upcoming.find(|&&node| self.host(node).has_ended && self.host(node).is_live());
        let departed = departed
            .map(|&node| format!("a later play takes {}, which has ended already", self.plan.node(node).uid));
        self.halt = batching.error.clone().or(departed).map(Arc::from);
        self.pass_batches_while(Self::is_idle);
        self.halt_before_later_playbook();
        self.hold_at_inherited_canaries();
        self.notices.extend(self.plan.members().map(|(node, _)| Notice::Changed(node)));
    }

    pub(super) fn find_last_batches(&mut self) {
        let playbook = Arc::clone(self.playbook());
        let joining = (self.hosts.len()..self.plan.nodes.len()).map(NodeIx::new);
        self.hosts.extend(Vec::from_iter(
            joining.map(|node| Host { progress: self.inherited_progress(node), ..Host::default() }),
        ));
        self.hosts.iter_mut().for_each(|host| (host.last_batch, host.last_chance) = (None, None));
        let clears = |play: &Play| {
            play.may_clear
                || playbook.tasks_of(play).any(|task| task.effect == Effect::Meta(Meta::ClearHostErrors))
        };
        let clears = Vec::from_iter(playbook.plays.iter().map(clears));
        for (ix, batch) in playbook.batches.iter().enumerate() {
            for node in &batch.hosts {
                let host = &mut self.hosts[node.index()];
                host.last_batch = Some(ix);
                host.last_chance = clears[batch.play].then_some(ix).or(host.last_chance);
            }
        }
    }

    /// Whether a host may yet be put in a play that it is not in now.
    pub(super) fn may_be_rebatched(&self) -> bool {
        let playbook = self.playbook();
        let has_later_play =
            playbook.batches.get(self.frontier).is_some_and(|batch| batch.play + 1 < playbook.plays.len());
        self.unbatched_play.is_some() || playbook.may_rebatch && has_later_play
    }

    /// The hosts that were kept only in case of another batching can end, once there can be none.
    pub(super) fn end_reserved_hosts(&mut self) {
        if self.playbook().may_rebatch && !self.may_be_rebatched() {
            self.notices.extend(self.plan.members().map(|(node, _)| Notice::Changed(node)));
        }
    }
}
