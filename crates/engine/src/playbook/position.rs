//! Where one host stands in a play, and where blocks, includes and failures take it.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::playbook::{Block, Call, Effect, Meta, Playbook, Step, StepIx, Task, TaskResult};

#[derive(Clone, Debug)]
pub(super) struct Failure {
    pub(super) cause: Arc<str>,
    /// One of the host's own tasks failed, not just another host's.
    pub(super) own: bool,
    /// Unless it is rescued, no later batch runs.
    pub(super) fatal: bool,
    /// It stems from a passed limit, so no rescue catches it.
    pub(super) beyond_rescue: bool,
}

impl Failure {
    pub(super) fn of_another(cause: Arc<str>) -> Self {
        Self { cause, own: false, fatal: false, beyond_rescue: false }
    }

    fn followed_by(self, later: Self) -> Self {
        Self {
            cause: if later.own { later.cause } else { self.cause },
            own: self.own || later.own,
            fatal: self.fatal || later.fatal,
            beyond_rescue: self.beyond_rescue || later.beyond_rescue,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Position {
    /// The step that comes next. The frames still describe the place of the one before.
    pub(super) at: StepIx,
    frames: Vec<Frame>,
    notified: BTreeSet<u32>,
}

#[derive(Clone, Debug)]
enum Frame {
    /// `failure` is what led into the rescue, or goes on outward after the always.
    Block { block: Block, section: Section, failure: Option<Failure> },
    /// `call` is a position among the calls of `result`.
    Include { step: StepIx, result: Arc<TaskResult>, call: usize },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Section {
    Body,
    BeforeRescue,
    Rescue,
    BeforeAlways,
    Always,
}

pub(super) enum Passage<'a> {
    Moved,
    /// It stands at a task, and stays there.
    Task(&'a Task),
    /// It has left the play, with or without a failure.
    Left(Option<Failure>),
}

impl Position {
    pub(super) fn new(at: StepIx) -> Self {
        Self { at, ..Self::default() }
    }

    /// Takes one step, unless that is a task.
    pub(super) fn pass<'a>(&mut self, playbook: &'a Playbook) -> Passage<'a> {
        let step = &playbook.steps[self.at];
        match (step, self.frames.last_mut()) {
            (Step::Task(task), _) => return Passage::Task(task),
            (Step::End, _) => return Passage::Left(None),
            (&Step::Enter(block), _) => {
                self.frames.push(Frame::Block { block, section: Section::Body, failure: None });
                self.at += 1;
            }
            (Step::Rescue, Some(Frame::Block { block, section: Section::Body, .. })) => {
                self.at = block.always
            }
            (Step::Rescue, Some(Frame::Block { section, .. })) => {
                *section = Section::Rescue;
                self.at += 1;
            }
            (Step::Always, Some(Frame::Block { section, failure, .. })) => {
                if *section == Section::Rescue {
                    *failure = None;
                }
                *section = Section::Always;
                self.at += 1;
            }
            (Step::Leave, Some(Frame::Block { failure, .. })) => {
                let failure = failure.take();
                self.frames.pop();
                self.at += 1;
                if let Some(failure) = failure.and_then(|failure| self.raise(failure)) {
                    return Passage::Left(Some(failure));
                }
            }
            (Step::Handler { handler, after }, _) => {
                self.at = if self.notified.remove(handler) { self.at + 1 } else { *after };
            }
            (Step::Return, Some(Frame::Include { step, result, call })) => {
                let (step, result, call) = (*step, Arc::clone(result), *call + 1);
                self.frames.pop();
                self.call(playbook, step, result, call);
            }
            (Step::Rescue | Step::Always | Step::Leave | Step::Return, _) => {
                let cause = "the plan is damaged: its blocks do not nest".into();
                return Passage::Left(Some(Failure { fatal: true, ..Failure::of_another(cause) }));
            }
        }
        Passage::Moved
    }

    /// Moves past the task at which it stands, as if that were skipped.
    pub(super) fn skip(&mut self, task: &Task) {
        self.at = match task.effect {
            Effect::Include { after, .. } => after,
            Effect::Meta(Meta::FlushHandlers { after }) => after,
            _ => self.at + 1,
        };
    }

    /// Enters the file of one of an include's calls, or goes on behind the include if there is no such call.
    pub(super) fn call(&mut self, playbook: &Playbook, step: StepIx, result: Arc<TaskResult>, call: usize) {
        let Step::Task(Task { effect: Effect::Include { branches, after }, .. }) = &playbook.steps[step]
        else {
            return;
        };
        let entry = result.calls.get(call).and_then(|call| branches.get(call.branch));
        self.at = *entry.unwrap_or(after);
        if entry.is_some() {
            self.frames.push(Frame::Include { step, result, call });
        }
    }

    /// The calls that led here, the outermost first, each with its position in its include's loop.
    pub(super) fn calls(&self) -> impl Iterator<Item = (usize, &Call)> {
        self.frames.iter().filter_map(|frame| match frame {
            Frame::Include { result, call, .. } => Some((*call, &result.calls[*call])),
            Frame::Block { .. } => None,
        })
    }

    pub(super) fn notify(&mut self, handlers: &[u32]) {
        self.notified.extend(handlers);
    }

    /// Leaves the current section for the nearest rescue or always. Gives the failure back if there is none.
    ///
    /// A host that waits in front of such a section stays there, so a second failure cannot make it miss one.
    pub(super) fn raise(&mut self, mut raised: Failure) -> Option<Failure> {
        // A passed limit does not cut forced handlers short.
        let mut spares_handlers = raised.beyond_rescue && !raised.own;
        while let Some(frame) = self.frames.last_mut() {
            if let Frame::Block { block, section, failure } = frame {
                if let Some(earlier) = failure.take() {
                    raised = earlier.followed_by(raised);
                }
                let next = match (*section, block.rescue) {
                    (Section::Body | Section::BeforeRescue, Some(rescue)) if !raised.beyond_rescue => {
                        Some((Section::BeforeRescue, rescue))
                    }
                    (Section::Always, _) => {
                        (spares_handlers && block.forces_handlers).then_some((Section::Always, self.at))
                    }
                    _ => (block.always + 1 < block.leave).then_some((Section::BeforeAlways, block.always)),
                };
                if let Some(next) = next {
                    (*section, self.at) = next;
                    *failure = Some(raised);
                    return None;
                }
            }
            spares_handlers = false;
            self.frames.pop();
        }
        Some(raised)
    }

    /// Whether a rescue would catch a failure here.
    pub(super) fn is_under_rescue(&self) -> bool {
        self.blocks().take_while(|(_, _, failure)| !failure.is_some_and(|failure| failure.beyond_rescue)).any(
            |(block, section, _)| {
                block.rescue.is_some() && matches!(section, Section::Body | Section::BeforeRescue)
            },
        )
    }

    /// The failure that the host keeps if `meta` ends it here. One that has reached its rescue is forgiven.
    pub(super) fn unforgiven(&self) -> Option<Failure> {
        let outward = self
            .blocks()
            .filter(|(_, section, _)| matches!(section, Section::BeforeAlways | Section::Always));
        outward.filter_map(|(_, _, failure)| failure.cloned()).reduce(|inner, outer| outer.followed_by(inner))
    }

    /// A failure of the host's own that no rescue has yet made good.
    pub(super) fn own_failure(&self) -> Option<&Failure> {
        self.blocks().find_map(|(_, _, failure)| failure.filter(|failure| failure.own))
    }

    pub(super) fn forget_failures(&mut self) {
        for frame in &mut self.frames {
            if let Frame::Block { failure, .. } = frame {
                *failure = None;
            }
        }
    }

    /// Whether nothing but the play's end lies ahead, with no failure on the way.
    pub(super) fn is_finished(&self, playbook: &Playbook) -> bool {
        let mut ahead = self.clone();
        loop {
            match ahead.pass(playbook) {
                Passage::Moved => {}
                Passage::Task(_) => return false,
                Passage::Left(failure) => return failure.is_none(),
            }
        }
    }

    /// The enclosing blocks, the innermost first.
    fn blocks(&self) -> impl Iterator<Item = (&Block, Section, Option<&Failure>)> {
        self.frames.iter().rev().filter_map(|frame| match frame {
            Frame::Block { block, section, failure } => Some((block, *section, failure.as_ref())),
            Frame::Include { .. } => None,
        })
    }
}
