//! Holds each event to the place where its host stands.
//!
//! A replay works that place out again, by today's rules. If they have changed, or the journal is damaged, an event
//! for another task must not be taken for this one's.

use drover_model::playbook::{Effect, PlaybookEvent};
use drover_model::{Event, IllegalEvent, NodeIx, TaskIx};

use super::host::Work;
use super::rollout::Rollout;

impl Rollout {
    pub(super) fn check(&self, event: &Event) -> Result<(), IllegalEvent> {
        let is_next = match *event {
            Event::TaskStarted { node, task } => {
                self.work_at(node, Some(task)).is_some_and(|work| !work.started)
            }
            Event::AttemptStarted { node, .. } | Event::AttemptEnded { node, .. } => {
                self.work_at(node, None).is_some_and(|work| work.started && work.result.is_none())
            }
            Event::TaskEnded { node, task, .. } => {
                node.is_some_and(|node| self.work_at(node, Some(task)).is_some())
            }
            Event::Playbook(ref event) => self.is_next(event),
            _ => true,
        };
        is_next.then_some(()).ok_or(IllegalEvent("it is not its host's next step"))
    }

    fn is_next(&self, event: &PlaybookEvent) -> bool {
        let unfinished = |node, task| self.work_at(node, task).filter(|work| work.result.is_none());
        let planned = |work: &Work| self.playbook().task(work.task);
        match *event {
            PlaybookEvent::BatchBegan { batch } => self.upcoming() == Some(batch),
            PlaybookEvent::Decided { node, task, .. } => unfinished(node, task)
                .and_then(planned)
                .is_some_and(|task| matches!(task.effect, Effect::Meta(_))),
            PlaybookEvent::Listed { node, task, .. } => unfinished(node, task)
                .filter(|work| work.items.is_none())
                .and_then(planned)
                .is_some_and(|task| task.loops),
            PlaybookEvent::ItemFinished { node, task, .. } => {
                unfinished(node, Some(task)).is_some_and(|work| {
                    work.items.as_ref().is_some_and(|items| work.item_results.len() < items.len())
                })
            }
            PlaybookEvent::Paced { node, task, .. } => {
                unfinished(node, Some(task)).is_some_and(|work| work.pace.is_none())
            }
            PlaybookEvent::Resolved { node, task, .. }
            | PlaybookEvent::Retried { node, task, .. }
            | PlaybookEvent::Finished { node, task, .. } => unfinished(node, Some(task)).is_some(),
            PlaybookEvent::SoakRound | PlaybookEvent::Soaked => {
                self.next_in_soak().is_some_and(|(_, next)| next == *event)
            }
            PlaybookEvent::Batching(ref batching) => {
                (self.unbatched_play.is_some() || self.upcoming().is_some()) && batching.kept == self.frontier
            }
            PlaybookEvent::Grown(_)
            | PlaybookEvent::LoginAdded(_)
            | PlaybookEvent::Concealed(_)
            | PlaybookEvent::Halted { .. } => true,
        }
    }

    /// The host's work, if that is on `task`, or on any where an event names none.
    fn work_at(&self, node: NodeIx, task: Option<TaskIx>) -> Option<&Work> {
        self.hosts.get(node.index())?.work().filter(|work| task.is_none_or(|task| task == work.task))
    }
}
