//! Where a task's result, or a `meta` task, takes its host and the others.

use std::sync::Arc;

use drover_model::playbook::{Effect, Meta, Pace, Status, Task, TaskResult};
use drover_model::{NodeIx, Timestamp};

use super::failure::Failure;
use super::host::{Interruption, Phase, Standing, Work};
use super::rollout::{Once, Rollout};

impl Rollout {
    /// The host's task has ended. Without a result it was cancelled.
    pub(super) fn conclude(&mut self, node: NodeIx, at: Timestamp) {
        if self.run().soak.is_some() {
            return self.conclude_in_soak(node);
        }
        let playbook = Arc::clone(self.playbook());
        let Some((work, task)) =
            self.release(node).and_then(|work| playbook.task(work.task).map(|task| (work, task)))
        else {
            return;
        };
        let result = work.result.clone();
        // A timed pause that a stop has cut short has not passed.
        self.note_outcome(node, task, work.pace().once, result.as_deref().filter(|_| work.not_before <= at));
        match result.clone() {
            Some(result) => self.follow_result(node, &work, task, result),
            // The limit has cancelled it, and fails the host below, with its `always` sections still to run.
            None if self.max_fail_passed
                && matches!(self.host(node).deferred[..], [Interruption::Fail(_), ..]) => {}
            None => self.leave(node, Standing::Failed(Failure::of_another("its task was cancelled".into()))),
        }
        if let Some(meeting) = work.leads {
            // A `meta` whose condition failed is undecided, and falls to the next host.
            self.release_followers(meeting, task, !matches!(task.effect, Effect::Meta(_)));
        }
        for interruption in std::mem::take(&mut self.host_mut(node).deferred) {
            self.interrupt(node, &interruption);
        }
        if let Some(effects) =
            result.as_ref().and_then(|result| result.effects.as_ref()).filter(|it| !it.departed.is_empty())
        {
            let members = self.members().iter().copied();
            let departed =
                Vec::from_iter(members.filter(|&node| effects.departed.contains(&self.plan.node(node).uid)));
            departed.into_iter().for_each(|node| self.interrupt(node, &Interruption::End));
        }
        self.settle();
    }

    fn follow_result(&mut self, node: NodeIx, work: &Work, task: &Task, result: Arc<TaskResult>) {
        let position = &mut self.hosts[node.index()].position;
        if result.status != Status::Skipped && !result.is_quiet && !result.is_unreached {
            position.note_run();
        }
        match result.status {
            Status::Ok if task.effect != Effect::Action => self.enter_include(node, result),
            // Some items of an include have passed. In formats 1 and 2 they have no keys, and were left out.
            Status::Ignored if result.calls.iter().any(|call| call.key.is_some()) => {
                self.enter_include(node, result)
            }
            Status::Ok | Status::Skipped | Status::Ignored => {
                if result.status == Status::Ok && result.changed {
                    position.notify(task, &result);
                }
                position.skip(task);
            }
            Status::Rescued | Status::Failed | Status::Unreachable => self.fail(node, work, task, &result),
        }
    }

    /// The condition of the host's `meta` task has been read.
    pub(super) fn decide(&mut self, node: NodeIx, holds: bool) {
        let playbook = Arc::clone(self.playbook());
        let Some((leads, task)) =
            self.release(node).and_then(|work| Some((work.leads, playbook.task(work.task)?)))
        else {
            return;
        };
        let position = &mut self.host_mut(node).position;
        match task.effect {
            Effect::Meta(Meta::FlushHandlers { .. }) if holds => position.at += 1,
            _ => position.skip(task),
        }
        if let Some(meeting) = leads {
            self.release_followers(meeting, task, true);
        }
        match task.effect {
            _ if !holds => {}
            Effect::Meta(Meta::EndRole) => self.host_mut(node).position.end_role(),
            Effect::Meta(Meta::EndHost) => {
                self.note_early_end(&[node], "end_host", task);
                self.interrupt(node, &Interruption::End)
            }
            Effect::Meta(meta @ (Meta::EndBatch | Meta::EndPlay)) => {
                let (batches, name) = match meta {
                    Meta::EndPlay => (&playbook.batches[self.frontier..], "end_play"),
                    _ => (&playbook.batches[self.frontier..=self.frontier], "end_batch"),
                };
                let later = batches[1..].iter().take_while(|batch| batch.play == batches[0].play);
                let unfinished =
                    self.members().iter().filter(|&&node| !matches!(self.host(node).phase, Phase::Out));
                let cut_short =
                    Vec::from_iter(unfinished.chain(later.flat_map(|batch| &batch.hosts)).copied());
                self.note_early_end(&cut_short, name, task);
                self.run().ends_play |= meta == Meta::EndPlay;
                for queued in std::mem::take(&mut self.run().queued) {
                    self.leave(queued, Standing::Live);
                }
                self.interrupt_all(&Interruption::End);
            }
            Effect::Meta(Meta::ClearHostErrors) => self.clear_errors(),
            _ => {}
        }
        self.settle();
    }

    fn note_early_end(&mut self, nodes: &[NodeIx], meta: &str, task: &Task) {
        let play = &self.play().name;
        let place = task.place.as_ref().map(|place| format!(" at {place}")).unwrap_or_default();
        let note = Arc::<str>::from(format!("play \"{play}\" was ended early, by `meta: {meta}`{place}"));
        nodes.iter().for_each(|&node| self.host_mut(node).early_end = Some(Arc::clone(&note)));
    }

    /// The first host at a task has evaluated its pace. Unless it runs the task for all, the others need not wait.
    pub(super) fn set_pace(&mut self, node: NodeIx, pace: Pace) {
        let playbook = Arc::clone(self.playbook());
        let Some(work) = self.host_mut(node).work_mut() else { return };
        let Some((meeting, task)) = work.leads.zip(playbook.task(work.task)) else { return };
        (work.pace, work.leads) = (Some(pace), pace.once.then_some(meeting));
        self.run().paces.insert(meeting, pace);
        if !pace.once {
            self.followers(meeting).into_iter().for_each(|follower| self.arrive(follower, task));
        }
    }

    fn followers(&self, led: usize) -> Vec<NodeIx> {
        let follows = |&node: &NodeIx| matches!(self.host(node).phase, Phase::Following { meeting, .. } if meeting == led);
        self.members().iter().copied().filter(follows).collect()
    }

    fn release_followers(&mut self, meeting: usize, task: &Task, done: bool) {
        match done {
            true => self.run().once.insert(meeting, Once::Done),
            false => self.run().once.remove(&meeting),
        };
        for node in self.followers(meeting) {
            self.release(node);
            if done {
                self.host_mut(node).position.skip(task);
            }
        }
    }
}
