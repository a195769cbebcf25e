//! Moves a batch's hosts from task to task, in step or each at its own pace.

use std::sync::Arc;

use drover_model::NodeIx;
use drover_model::playbook::{Strategy, Task};

use super::failure::Failure;
use super::host::{Phase, Standing, Work};
use super::position::{Detour, Passage};
use super::rollout::{Notice, Once, Rollout};
use super::soak::SoakRun;

impl Rollout {
    pub(super) fn enqueue(&mut self, node: NodeIx) {
        self.host_mut(node).phase = Phase::Queued;
        self.run().queued.push_back(node);
    }

    /// Takes the host from the task that it works on or waits at, and leaves it standing there.
    pub(super) fn release(&mut self, node: NodeIx) -> Option<Box<Work>> {
        let phase = std::mem::replace(&mut self.host_mut(node).phase, Phase::Moving);
        self.run().moving.push_back(node);
        let Phase::Working(work) = phase else { return None };
        self.run().working -= 1;
        Some(work)
    }

    pub(super) fn leave(&mut self, node: NodeIx, standing: Standing) {
        self.note_departure(node, &standing);
        self.run().in_progress -= usize::from(self.host(node).is_in_progress());
        match &standing {
            Standing::Live => {}
            Standing::Unreachable(cause) => self.count(node, Some(Arc::clone(cause))),
            Standing::Failed(failure) => {
                self.count(node, failure.own.then(|| Arc::clone(&failure.cause)));
                if failure.fatal {
                    let reason = self.run().fatal.as_ref().unwrap_or(failure).cause.clone();
                    self.halt.get_or_insert(reason);
                }
            }
        }
        if !matches!(standing, Standing::Live) {
            self.unlisted.insert(node);
        }
        let host = self.host_mut(node);
        (host.phase, host.standing, host.last_position) = (Phase::Out, standing, None);
        host.deferred.clear();
        self.notices.extend([Notice::Standing(node), Notice::Changed(node)]);
    }

    /// Moves hosts on until each works, waits for another, or has left.
    pub(super) fn settle(&mut self) {
        let linear = self.play().strategy == Strategy::Linear;
        while !(linear && self.run().working > 0) {
            self.enforce_limits();
            self.admit();
            if !(if linear { self.move_in_step() } else { self.move_one() }) {
                break;
            }
        }
        if self.run().in_progress > 0 {
            return;
        }
        let has_survivor = || self.members().iter().any(|&node| self.host(node).is_live());
        match self.play().soak.is_some() && self.halt.is_none() && has_survivor() {
            true => self.run().soak = Some(SoakRun::default()),
            false => self.end_batch(),
        }
    }

    fn admit(&mut self) {
        let window = match self.play().strategy {
            Strategy::Window(size) if self.halt.is_none() => size.get() as usize,
            _ => usize::MAX,
        };
        while self.run().in_progress < window
            && let Some(node) = self.run().queued.pop_front()
        {
            if let Some(reason) = self.halt.clone() {
                self.leave(node, Standing::Failed(Failure::of_another(reason)));
            } else {
                self.run().in_progress += 1;
                self.release(node);
            }
        }
    }

    /// Takes the hosts that are furthest behind through one step. Those that wait cost nothing meanwhile.
    fn move_in_step(&mut self) -> bool {
        self.form_groups();
        let playbook = Arc::clone(self.playbook());
        let Some(run) = &mut self.batch else { return false };
        let progress = |node: NodeIx| self.hosts[node.index()].position.progress(&playbook);
        let is_moving = |node: &NodeIx| matches!(self.hosts[node.index()].phase, Phase::Moving);
        let moved = Vec::from_iter(run.moving.drain(..).filter(is_moving));
        for together in moved.chunk_by(|&one, &other| progress(one).eq(progress(other))) {
            run.waiting.entry(progress(together[0]).collect()).or_default().extend(together);
        }
        let Some((place, mut hindmost)) = run.waiting.pop_first() else { return false };
        hindmost.retain(|node| is_moving(node) && progress(*node).eq(place.iter().copied()));
        hindmost.sort_unstable_by_key(|&node| self.host(node).place);
        hindmost.dedup();
        for node in hindmost {
            self.step(node);
            self.run().moving.push_back(node);
        }
        true
    }

    fn move_one(&mut self) -> bool {
        let Some(node) = self.run().moving.pop_front() else { return false };
        let host = self.host_mut(node);
        if matches!(host.phase, Phase::Moving) {
            host.last_position = Some(host.position.clone());
        }
        while matches!(self.host(node).phase, Phase::Moving) {
            self.step(node);
        }
        true
    }

    fn step(&mut self, node: NodeIx) {
        let playbook = Arc::clone(self.playbook());
        let leads_to_bookmark = match self.follow_seek(node) {
            Ok(leads) => leads,
            Err(failure) => return self.leave(node, Standing::Failed(failure)),
        };
        let (position, _, play) = self.position_in_play(node);
        match position.pass(&playbook, play) {
            Passage::Moved => {}
            Passage::Left(failure) => self.leave(node, failure.map_or(Standing::Live, Standing::Failed)),
            Passage::Task(task) if self.passes_over(node, task) => {}
            Passage::Task(task) => {
                self.arrive(node, task);
                // Its conditions held in the original.
                self.host_mut(node)
                    .work_mut()
                    .into_iter()
                    .for_each(|work| work.admitted = leads_to_bookmark && !task.loops);
            }
        }
    }

    /// Numbers the ways by which hosts come to one step.
    fn round(&mut self, node: NodeIx) -> usize {
        let playbook = Arc::clone(self.playbook());
        let grown = self.batch.as_ref().and_then(|run| run.play.as_deref());
        let handlers = &grown.unwrap_or_else(|| playbook.play_of(self.frontier)).handlers;
        self.hosts[node.index()].position.detours().fold(0, |outer, detour| {
            let way = match detour {
                Detour::Call(call) => (outer, call),
                Detour::Flush { step, handler } => {
                    let flushes = self.flushes.entry(handlers[handler as usize].entry).or_default();
                    let known = flushes
                        .iter()
                        .position(|&flush| flush == (outer, step, handler))
                        .unwrap_or(flushes.len());
                    flushes.extend((known == flushes.len()).then_some((outer, step, handler)));
                    (0, known)
                }
            };
            let unused = self.rounds.len();
            *self.rounds.entry(way).or_insert(unused)
        })
    }

    pub(super) fn arrive(&mut self, node: NodeIx, task: &Task) {
        let round = self.round(node);
        let Some(ix) = self.playbook().task_at(self.host(node).position.at, round) else {
            let cause = "its includes loop more often than a deployment can count".into();
            return self.leave(node, Standing::Failed(Failure::of_its_own(cause)));
        };
        let meeting = (task.pace.once || task.is_pace_templated).then(|| self.meeting_of(node));
        let pace = match meeting.filter(|_| task.is_pace_templated) {
            Some(meeting) => self.run().paces.get(&meeting).copied(),
            None => Some(task.pace),
        };
        let meeting = meeting.filter(|_| pace.is_none_or(|pace| pace.once));
        match meeting.map(|meeting| (meeting, *self.run().once.entry(meeting).or_insert(Once::LedBy(node)))) {
            Some((_, Once::Done)) => self.host_mut(node).position.skip(task),
            Some((meeting, Once::LedBy(leader))) if leader != node => {
                self.host_mut(node).phase = Phase::Following { task: ix, meeting }
            }
            _ => {
                self.host_mut(node).phase = Phase::Working(Box::new(Work::new(ix, pace, meeting)));
                self.run().working += 1;
                self.notices.push(Notice::Due(node));
            }
        }
    }
}
