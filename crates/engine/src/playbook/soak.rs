//! After each batch, watches all the hosts that have finished the play.

use std::sync::Arc;

use drover_model::playbook::{Pace, PlaybookEvent, Status};
use drover_model::{NodeIx, TaskIx, Timestamp};
use serde::{Deserialize, Serialize};

use super::failure::Failure;
use super::host::{Phase, Standing, Work};
use super::position::Position;
use super::rollout::{Notice, Rollout};

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct SoakRun {
    /// When its first round began, and its latest.
    rounds: Option<(Timestamp, Timestamp)>,
}

impl Rollout {
    /// The soak's next event and its time, once no host is busy with it.
    pub(super) fn next_in_soak(&self) -> Option<(Timestamp, PlaybookEvent)> {
        let run = self.batch.as_ref().filter(|run| run.working == 0)?;
        let (rounds, soak) = (run.soak?.rounds, self.play().soak?);
        Some(match rounds {
            None => (Timestamp::default(), PlaybookEvent::SoakRound),
            Some((first, latest)) if self.halt.is_none() && latest < first + soak.lasts => {
                ((latest + soak.every).min(first + soak.lasts), PlaybookEvent::SoakRound)
            }
            Some(_) => (Timestamp::default(), PlaybookEvent::Soaked),
        })
    }

    pub(super) fn begin_round(&mut self, at: Timestamp) {
        let Some(step) = self.play().soak.map(|soak| soak.step) else { return };
        self.run().soak.iter_mut().for_each(|soak| soak.rounds.get_or_insert((at, at)).1 = at);
        for node in self.soaking() {
            let host = self.host_mut(node);
            (host.position, host.phase) = (
                Position::new(step),
                Phase::Working(Box::new(Work::new(TaskIx::new(step), Some(Pace::default()), None))),
            );
            self.run().working += 1;
            self.notices.push(Notice::Due(node));
        }
    }

    /// One failure ends the rollout, and the rest of the round with it.
    pub(super) fn conclude_in_soak(&mut self, node: NodeIx) {
        let result = self.leave_soak(node).and_then(|work| work.result);
        let Some(result) = result.filter(|result| result.status >= Status::Failed) else { return };
        let cause: Arc<str> =
            format!("its soak failed: {}", result.message.as_deref().unwrap_or("no reason given")).into();
        let reason =
            format!("the soak of play \"{}\" failed on {}", self.play().name, self.plan.node(node).uid);
        self.halt.get_or_insert(reason.into());
        let host = self.host_mut(node);
        host.standing = Standing::Failed(Failure::of_its_own(Arc::clone(&cause)));
        (host.blame, host.has_stray) = (Some(cause), result.left_stray);
        self.notices.push(Notice::Standing(node));
        for other in self.soaking() {
            if self.host(other).work().is_some_and(|work| !work.is_under_way()) {
                self.leave_soak(other);
            }
        }
    }

    /// The hosts can become ready, once the play has no further batch.
    pub(super) fn pass_last_soak(&mut self, play: usize) {
        let key = self.playbook().play_key(play);
        for node in self.soaking() {
            self.host_mut(node).is_soaking = false;
            self.host_mut(node).finish_play(&key);
            self.notices.push(Notice::Changed(node));
        }
    }

    pub(super) fn is_last_batch_of_play(&self) -> bool {
        let batches = &self.playbook().batches;
        batches.get(self.frontier + 1).is_none_or(|next| next.play != batches[self.frontier].play)
    }

    fn soaking(&self) -> Vec<NodeIx> {
        self.plan
            .members()
            .map(|(node, _)| node)
            .filter(|&node| self.host(node).is_soaking && self.host(node).is_live())
            .collect()
    }

    fn leave_soak(&mut self, node: NodeIx) -> Option<Box<Work>> {
        let Phase::Working(work) = std::mem::take(&mut self.host_mut(node).phase) else { return None };
        self.run().working -= 1;
        Some(work)
    }
}
