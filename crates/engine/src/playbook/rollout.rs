//! Moves hosts through batches and steps. All of it follows from events, and none of it evaluates anything.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use drover_model::playbook::{
    Effect, InventoryChange, Meta, Play, Playbook, Status, StepIx, Strategy, Task, TaskResult,
};
use drover_model::{Event, HoldKind, NodeIx, Plan, Quorum, TaskIx};

use super::host::{Host, Interruption, Phase, Standing, Work};
use super::position::{Detour, Failure, Passage};
use super::soak::SoakRun;

#[derive(Clone)]
pub(super) struct Rollout {
    pub(super) plan: Arc<Plan>,
    pub(super) hosts: Vec<Host>,
    /// The batch that runs, or else the next to run.
    pub(super) frontier: usize,
    pub(super) batch: Option<BatchRun>,
    /// Why no later batch runs.
    pub(super) halt: Option<Arc<str>>,
    pub(super) max_fail_passed: bool,
    /// The holds that are due, and not yet in the journal.
    pub(super) holds: VecDeque<Event>,
    /// For each play, how many of its batches have run.
    batches_run: Vec<u32>,
    /// Numbers the passes through looped includes, by the enclosing round and the position in the loop.
    rounds: HashMap<(usize, usize), usize>,
    /// For each handler, by its first step, the flushes that have run it: each a round and a step.
    flushes: HashMap<StepIx, Vec<(usize, StepIx)>>,
    /// What tasks have done to the inventory, and whether the batches to come are older than that.
    pub(super) changes: Vec<InventoryChange>,
    pub(super) is_cast_stale: bool,
    /// No batch can begin until this play and the later ones are cast anew.
    pub(super) uncast_play: Option<usize>,
    pub(super) notices: Vec<Notice>,
}

#[derive(Clone, Default)]
pub(super) struct BatchRun {
    queued: VecDeque<NodeIx>,
    /// Hosts to move on, where each goes at its own pace.
    moving: VecDeque<NodeIx>,
    in_progress: usize,
    pub(super) working: usize,
    /// The hosts that count against `max_fail_percentage`.
    pub(super) failed: usize,
    /// A failure that has yet to spread to the other hosts.
    pub(super) fatal: Option<Failure>,
    /// The tasks that one host carries out for all.
    pub(super) once: HashMap<TaskIx, Once>,
    ends_play: bool,
    pub(super) play_key: Arc<str>,
    /// One of its hosts has come to a task.
    pub(super) has_begun: bool,
    /// Set once its hosts have left the play, if that has a soak.
    pub(super) soak: Option<SoakRun>,
}

#[derive(Clone, Copy)]
pub(super) enum Once {
    LedBy(NodeIx),
    Done,
}

/// What the scheduler has to follow up.
#[derive(Clone, Copy)]
pub(super) enum Notice {
    /// The host has reached a task.
    Due(NodeIx),
    /// The host may have to be charged or ended.
    Changed(NodeIx),
    Standing(NodeIx),
    /// Hosts were taken from the tasks that they waited to start.
    Interrupted,
}

impl Rollout {
    pub(super) fn new(plan: &Arc<Plan>, playbook: &Playbook) -> Self {
        let mut rollout = Self {
            plan: Arc::clone(plan),
            hosts: Vec::new(),
            frontier: 0,
            batch: None,
            halt: None,
            max_fail_passed: false,
            holds: VecDeque::new(),
            batches_run: vec![0; playbook.plays.len()],
            rounds: HashMap::from([((0, 0), 0)]),
            flushes: HashMap::new(),
            changes: playbook.inherited.as_ref().map(|it| it.changes.clone()).unwrap_or_default(),
            is_cast_stale: false,
            uncast_play: None,
            notices: Vec::new(),
        };
        rollout.find_last_batches();
        rollout.pass_batches_while(|rollout| !rollout.members().is_empty() && rollout.is_idle());
        rollout
    }

    pub(super) fn playbook(&self) -> &Arc<Playbook> {
        self.plan.playbook().expect("a rollout is made of a playbook")
    }

    pub(super) fn host(&self, node: NodeIx) -> &Host {
        &self.hosts[node.index()]
    }

    pub(super) fn host_mut(&mut self, node: NodeIx) -> &mut Host {
        &mut self.hosts[node.index()]
    }

    /// The hosts of the batch at the frontier, live or not.
    pub(super) fn members(&self) -> &[NodeIx] {
        self.playbook().batches.get(self.frontier).map_or(&[], |batch| &batch.hosts)
    }

    pub(super) fn play(&self) -> &Play {
        &self.playbook().plays[self.playbook().batches[self.frontier].play]
    }

    pub(super) fn run(&mut self) -> &mut BatchRun {
        self.batch.as_mut().expect("hosts move only while their batch runs")
    }

    /// The batch that may begin now.
    pub(super) fn upcoming(&self) -> Option<usize> {
        (self.batch.is_none()
            && self.halt.is_none()
            && self.uncast_play.is_none()
            && self.frontier < self.playbook().batches.len())
        .then_some(self.frontier)
    }

    pub(super) fn begin_batch(&mut self, batch: usize) {
        self.frontier = batch;
        let play_key = self.playbook().play_key(self.playbook().batches[batch].play);
        self.batch = Some(BatchRun { play_key: Arc::clone(&play_key), ..BatchRun::default() });
        for node in self.members().to_vec() {
            let position = self.first_position(node, &play_key);
            let host = self.host_mut(node);
            (host.position, host.counted, host.has_begun, host.setback) = (position, false, false, None);
            if host.is_live() && !self.is_excused(node) {
                self.enqueue(node);
            }
        }
        self.settle();
    }

    pub(super) fn enqueue(&mut self, node: NodeIx) {
        self.host_mut(node).phase = Phase::Queued;
        self.run().queued.push_back(node);
    }

    /// The host's task has ended. Without a result it was cancelled.
    pub(super) fn conclude(&mut self, node: NodeIx) {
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
        self.note_outcome(node, task, result.as_ref().map(|result| result.status));
        match work.result {
            Some(result) => self.follow_result(node, work.task, task, result),
            None => self.leave(node, Standing::Failed(Failure::of_another("its task was cancelled".into()))),
        }
        if task.once {
            // A `meta` whose condition failed is undecided, and falls to the next host.
            self.release_followers(work.task, task, !matches!(task.effect, Effect::Meta(_)));
        }
        for interruption in std::mem::take(&mut self.host_mut(node).deferred) {
            self.interrupt(node, &interruption);
        }
        if let Some(lessons) =
            result.as_ref().and_then(|result| result.lessons.as_ref()).filter(|it| !it.departed.is_empty())
        {
            let members = self.members().iter().copied();
            let departed =
                Vec::from_iter(members.filter(|&node| lessons.departed.contains(&self.plan.node(node).uid)));
            departed.into_iter().for_each(|node| self.interrupt(node, &Interruption::End));
        }
        self.settle();
    }

    fn follow_result(&mut self, node: NodeIx, ix: TaskIx, task: &Task, result: Arc<TaskResult>) {
        let playbook = Arc::clone(self.playbook());
        let position = &mut self.hosts[node.index()].position;
        if result.status != Status::Skipped && !result.is_quiet {
            position.note_run();
        }
        match result.status {
            Status::Ok if task.effect != Effect::Action => position.call(&playbook, position.at, result, 0),
            Status::Ok | Status::Skipped | Status::Ignored => {
                if result.status == Status::Ok && result.changed {
                    position.notify(task, &result);
                }
                position.skip(task);
            }
            Status::Rescued | Status::Failed | Status::Unreachable => self.fail(node, ix, task, &result),
        }
    }

    /// The condition of the host's `meta` task has been read.
    pub(super) fn decide(&mut self, node: NodeIx, holds: bool) {
        let playbook = Arc::clone(self.playbook());
        let Some((ix, task)) =
            self.release(node).and_then(|work| Some((work.task, playbook.task(work.task)?)))
        else {
            return;
        };
        let position = &mut self.host_mut(node).position;
        match task.effect {
            Effect::Meta(Meta::FlushHandlers { .. }) if holds => position.at += 1,
            _ => position.skip(task),
        }
        if task.once {
            self.release_followers(ix, task, true);
        }
        match task.effect {
            _ if !holds => {}
            Effect::Meta(Meta::EndRole) => self.host_mut(node).position.end_role(),
            Effect::Meta(Meta::EndHost) => self.interrupt(node, &Interruption::End),
            Effect::Meta(meta @ (Meta::EndBatch | Meta::EndPlay)) => {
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

    /// Takes the host from the task that it works on or waits at, and leaves it standing there.
    pub(super) fn release(&mut self, node: NodeIx) -> Option<Box<Work>> {
        let phase = std::mem::replace(&mut self.host_mut(node).phase, Phase::Moving);
        if self.play().strategy != Strategy::Linear {
            self.run().moving.push_back(node);
        }
        let Phase::Working(work) = phase else { return None };
        self.run().working -= 1;
        Some(work)
    }

    fn release_followers(&mut self, ix: TaskIx, task: &Task, done: bool) {
        match done {
            true => self.run().once.insert(ix, Once::Done),
            false => self.run().once.remove(&ix),
        };
        for node in self.members().to_vec() {
            if matches!(self.host(node).phase, Phase::Following(led) if led == ix) {
                self.release(node);
                if done {
                    self.host_mut(node).position.skip(task);
                }
            }
        }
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
        let host = self.host_mut(node);
        (host.phase, host.standing, host.last_position) = (Phase::Out, standing, None);
        host.deferred.clear();
        self.notices.extend([Notice::Standing(node), Notice::Changed(node)]);
    }

    /// Moves hosts on until each works, waits for another, or has left.
    fn settle(&mut self) {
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

    /// Takes the hosts that are furthest behind through one step. This scans the batch once a step, not once a host.
    fn move_in_step(&mut self) -> bool {
        let standing =
            self.members().iter().copied().filter(|&node| matches!(self.host(node).phase, Phase::Moving));
        let progress = |node| self.host(node).position.progress(self.playbook());
        let Some(last) = standing.clone().min_by(|&one, &other| progress(one).cmp(progress(other))) else {
            return false;
        };
        let hindmost = Vec::from_iter(standing.filter(|&node| progress(node).eq(progress(last))));
        hindmost.into_iter().for_each(|node| self.step(node));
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
        let play = &playbook.plays[playbook.batches[self.frontier].play];
        let leads_to_bookmark = match self.follow_seek(node) {
            Ok(leads) => leads,
            Err(failure) => return self.leave(node, Standing::Failed(failure)),
        };
        match self.host_mut(node).position.pass(&playbook, play) {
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
        let handlers = &playbook.plays[playbook.batches[self.frontier].play].handlers;
        self.hosts[node.index()].position.detours().fold(0, |outer, detour| {
            let way = match detour {
                Detour::Call(call) => (outer, call),
                Detour::Flush { step, handler } => {
                    let flushes = self.flushes.entry(handlers[handler as usize].entry).or_default();
                    let known =
                        flushes.iter().position(|&flush| flush == (outer, step)).unwrap_or(flushes.len());
                    flushes.extend((known == flushes.len()).then_some((outer, step)));
                    (0, known)
                }
            };
            let unused = self.rounds.len();
            *self.rounds.entry(way).or_insert(unused)
        })
    }

    fn arrive(&mut self, node: NodeIx, task: &Task) {
        let round = self.round(node);
        let Some(ix) = self.playbook().task_at(self.host(node).position.at, round) else {
            let cause = "its includes loop more often than a deployment can count".into();
            return self.leave(node, Standing::Failed(Failure { own: true, ..Failure::of_another(cause) }));
        };
        match task.once.then(|| *self.run().once.entry(ix).or_insert(Once::LedBy(node))) {
            Some(Once::Done) => self.host_mut(node).position.skip(task),
            Some(Once::LedBy(leader)) if leader != node => self.host_mut(node).phase = Phase::Following(ix),
            _ => {
                self.host_mut(node).phase = Phase::Working(Box::new(Work::new(ix)));
                self.run().working += 1;
                self.notices.push(Notice::Due(node));
            }
        }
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
        if self.halt.is_some() {
            self.notices.extend(self.plan.members().map(|(node, _)| Notice::Changed(node)));
        } else if (self.upcoming().is_some() || self.uncast_play.is_some())
            && play.pause_after.is_some_and(|after| after.get() == self.batches_run[ix])
        {
            let reason = format!("play \"{}\" pauses after batch {}", play.name, self.batches_run[ix]);
            let quorum = play.approvals.map(|needed| Quorum {
                guard: None,
                needed: needed.get(),
                approvers: Vec::new(),
            });
            let reason =
                quorum.iter().fold(reason, |reason, quorum| format!("{reason}, and {}", quorum.describe()));
            self.holds.push_back(Event::Held { kind: HoldKind::Canary, reason, quorum });
        }
    }

    /// Passes those that have no live host, or whose play has been ended, but none that is to be cast anew.
    fn pass_idle_batches(&mut self, play: usize, has_ended: bool) {
        let playbook = Arc::clone(self.playbook());
        self.pass_batches_while(|rollout| {
            playbook.batches[rollout.frontier].play == play && (has_ended || rollout.is_idle())
        });
        let (later, is_over) = (
            &playbook.plays[play + 1..],
            playbook.batches.get(self.frontier).is_none_or(|next| next.play > play),
        );
        if is_over && self.halt.is_none() && later.iter().any(|play| self.is_cast_stale || play.is_cast_late)
        {
            self.uncast_play = Some(play + 1);
        }
        self.pass_batches_while(Self::is_idle);
        if is_over {
            self.release_understudies();
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        !self.members().iter().any(|&node| self.host(node).is_live() && !self.is_excused(node))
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
