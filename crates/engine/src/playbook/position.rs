//! Where one host stands in a play, and where blocks, includes and handlers take it.

use std::collections::BTreeSet;
use std::sync::Arc;

use drover_model::playbook::{Block, Call, Effect, Meta, Play, Playbook, Step, StepIx, Task, TaskResult};

use super::bookmark::Seek;
use super::failure::Failure;

#[derive(Clone, Debug, Default)]
pub(super) struct Position {
    /// The step that comes next. The frames still describe the place of the one before.
    pub(super) at: StepIx,
    pub(super) frames: Vec<Frame>,
    /// What it has notified handlers of. As in Ansible, only a flush decides which handlers those are.
    pub(super) topics: BTreeSet<String>,
    pub(super) notified: BTreeSet<u32>,
    /// The handlers that it has entered, and left before they passed.
    pub(super) unfinished: BTreeSet<u32>,
    /// In a retry: the way to where it stopped, and then the handlers that were pending there.
    pub(super) seek: Option<Seek>,
    pub(super) owed: BTreeSet<String>,
    /// The roles that it has run to their end in this play.
    pub(super) roles_run: BTreeSet<u64>,
}

#[derive(Clone, Debug)]
pub(super) enum Frame {
    /// `failure` is what led into the rescue, or goes on outward after the always.
    Block { block: Block, enter: StepIx, section: Section, failure: Option<Failure> },
    /// `call` is a position among the calls of `result`, and its file begins at `entry`.
    Include { step: StepIx, result: Arc<TaskResult>, call: usize, entry: StepIx },
    /// In one of the play's handlers, for the flush at `step`.
    Flush { step: StepIx, handler: u32 },
    /// A role whose every task is skipped has not run.
    Role { role: u64, leave: StepIx, has_run: bool },
}

/// How a host has come to a step that it may come to again.
#[derive(Clone, Copy)]
pub(super) enum Detour {
    /// By its position in its include's loop.
    Call(usize),
    Flush {
        step: StepIx,
        handler: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Section {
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
    pub(super) fn pass<'a>(&mut self, playbook: &'a Playbook, play: &Play) -> Passage<'a> {
        let step = &playbook.steps[self.at];
        match (step, self.frames.last_mut()) {
            (Step::Task(task), _) => return Passage::Task(task),
            (Step::End, _) => {
                let missing = |handler| {
                    format!("the handler \"{handler}\" is pending from the original, and is no longer there")
                };
                return Passage::Left(
                    self.owed.first().map(|handler| Failure::of_its_own(missing(handler).into())),
                );
            }
            (&Step::Enter(block), _) => {
                self.frames.push(Frame::Block {
                    block,
                    enter: self.at,
                    section: Section::Body,
                    failure: None,
                });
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
            (&Step::EnterRole { role, once: true, leave }, _) if self.roles_run.contains(&role) => {
                self.at = leave + 1
            }
            (&Step::EnterRole { role, leave, .. }, _) => {
                self.frames.push(Frame::Role { role, leave, has_run: false });
                self.at += 1;
            }
            (Step::LeaveRole, Some(&mut Frame::Role { role, has_run, .. })) => {
                self.roles_run.extend(has_run.then_some(role));
                self.frames.pop();
                self.at += 1;
            }
            (Step::Flush, _) => {
                self.notify_owed(playbook, play);
                self.flush(play, self.at, 0);
            }
            (Step::Return, Some(&mut Frame::Flush { step, handler })) => {
                self.frames.pop();
                self.flush(play, step, handler + 1);
            }
            (Step::Handler { handler, after }, _) => {
                self.notify_owed(playbook, play);
                self.at = if self.notified.remove(handler) { self.at + 1 } else { *after };
            }
            (Step::Return, Some(Frame::Include { step, result, call, .. })) => {
                let (step, result, call) = (*step, Arc::clone(result), *call + 1);
                self.frames.pop();
                self.call(playbook, step, result, call);
            }
            (Step::Rescue | Step::Always | Step::Leave | Step::LeaveRole | Step::Return, _) => {
                let cause = "the plan is damaged: its blocks do not nest".into();
                return Passage::Left(Some(Failure { fatal: true, ..Failure::of_another(cause) }));
            }
        }
        Passage::Moved
    }

    /// Enters the first notified handler from `first` on, or goes on behind the flush.
    fn flush(&mut self, play: &Play, step: StepIx, first: u32) {
        for topic in std::mem::take(&mut self.topics) {
            self.notified.extend(play.notified_by(&topic));
        }
        self.at = step + 1;
        if let Some(&handler) = self.notified.range(first..).next() {
            self.notified.remove(&handler);
            self.unfinished.remove(&handler);
            self.frames.push(Frame::Flush { step, handler });
            self.at = play.handlers[handler as usize].entry;
        }
    }

    /// Orders hosts by how far they have come. Handlers and included steps lie apart from where they are run.
    pub(super) fn progress<'a>(&'a self, playbook: &'a Playbook) -> impl Iterator<Item = StepIx> + 'a {
        let sites = self.frames.iter().filter_map(|frame| match *frame {
            Frame::Include { step, .. } => {
                playbook.steps[step].task().filter(|task| task.effect == Effect::Call).map(|_| step)
            }
            Frame::Flush { step, .. } => Some(step),
            Frame::Block { .. } | Frame::Role { .. } => None,
        });
        sites.chain([self.at])
    }

    /// A task has run, and not been skipped.
    pub(super) fn note_run(&mut self) {
        let innermost =
            self.frames.iter_mut().rev().take_while(|frame| !matches!(frame, Frame::Flush { .. }));
        if let Some(has_run) = innermost
            .filter_map(|frame| if let Frame::Role { has_run, .. } = frame { Some(has_run) } else { None })
            .next()
        {
            *has_run = true;
        }
    }

    /// `meta: end_role`.
    pub(super) fn end_role(&mut self) {
        if let Some(depth) = self.frames.iter().rposition(|frame| matches!(frame, Frame::Role { .. }))
            && let Frame::Role { leave, .. } = self.frames[depth]
        {
            self.frames.truncate(depth + 1);
            self.at = leave;
        }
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
        let branch = result.calls.get(call).map(|call| call.branch);
        let (entry, after) = match playbook.steps[step].task().map(|task| &task.effect) {
            Some(Effect::Include { branches, after }) => {
                (branch.and_then(|branch| branches.get(branch).copied()), *after)
            }
            _ => (branch.filter(|&entry| entry < playbook.steps.len()), step + 1),
        };
        self.at = entry.unwrap_or(after);
        self.frames.extend(entry.map(|entry| Frame::Include { step, result, call, entry }));
    }

    /// The calls that led here, the outermost first. A handler is not within those that led to its flush.
    pub(super) fn calls(&self) -> impl Iterator<Item = &Call> {
        let flush = self.frames.iter().rposition(|frame| matches!(frame, Frame::Flush { .. }));
        self.frames[flush.unwrap_or(0)..].iter().filter_map(|frame| match frame {
            Frame::Include { result, call, .. } => Some(&result.calls[*call]),
            _ => None,
        })
    }

    /// The outermost first.
    pub(super) fn detours(&self) -> impl Iterator<Item = Detour> {
        self.frames.iter().filter_map(|frame| match *frame {
            Frame::Include { call, .. } => Some(Detour::Call(call)),
            Frame::Flush { step, handler } => Some(Detour::Flush { step, handler }),
            Frame::Block { .. } | Frame::Role { .. } => None,
        })
    }

    pub(super) fn notify(&mut self, task: &Task, result: &TaskResult) {
        self.notified.extend(&task.notify);
        self.topics.extend(result.notify.iter().cloned());
    }

    /// Whether nothing but the play's end lies ahead, with no failure on the way.
    pub(super) fn is_finished(&self, playbook: &Playbook, play: &Play) -> bool {
        if self.seek.as_ref().is_some_and(|seek| seek.owes_handlers) {
            return false;
        }
        let mut ahead = self.clone();
        loop {
            match ahead.pass(playbook, play) {
                Passage::Moved => {}
                Passage::Task(_) => return false,
                Passage::Left(failure) => return failure.is_none(),
            }
        }
    }
}
