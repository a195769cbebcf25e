//! Where one host stands in a play, and where blocks, includes and handlers take it.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use drover_model::playbook::{Block, Call, Effect, Meta, Play, Playbook, Step, StepIx, Task, TaskResult};
use serde::{Deserialize, Serialize};

use super::bookmark::Seek;
use super::failure::Failure;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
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

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) enum Frame {
    /// `failure` is what led into the rescue, or goes on outward after the always.
    Block { block: Block, enter: StepIx, section: Section, failure: Option<Failure> },
    /// The host is at the pass number `turn` of an include, whose file begins at `entry`.
    Include { inclusion: Arc<Inclusion>, turn: usize, entry: StepIx },
    /// In one of the play's handlers, for the flush at `step`.
    Flush { step: StepIx, handler: u32 },
    /// A role whose every task is skipped has not run.
    Role { role: u64, leave: StepIx, has_run: bool },
}

/// The passes that one include has given a host, in the order in which it makes them.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Inclusion {
    pub(super) step: StepIx,
    pub(super) result: Arc<TaskResult>,
    pub(super) passes: Vec<Pass>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Pass {
    /// A position among the calls of the include's result.
    pub(super) call: usize,
    /// The call's key, made to differ where a loop has the same item twice.
    pub(super) identity: Option<u64>,
    /// The number of the hosts that make this pass together, once they are known. Lower numbers go first.
    pub(super) group: Option<usize>,
}

/// How a host has come to a step that it may come to again.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Detour {
    /// By its position in its include's loop.
    Call(usize),
    Flush {
        step: StepIx,
        handler: u32,
    },
}

/// One coming of hosts to one step. Those that meet there share `run_once`, and the groups of an include.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Meeting {
    step: StepIx,
    /// The innermost group of an include, and the detours within it.
    group: Option<usize>,
    detours: Vec<Detour>,
}

impl Inclusion {
    pub(super) fn new(step: StepIx, result: Arc<TaskResult>) -> Self {
        let mut uses = HashMap::<u64, u64>::new();
        let mut identify =
            |key: u64| key.wrapping_add(*uses.entry(key).and_modify(|uses| *uses += 1).or_default());
        let passes = result.calls.iter().enumerate();
        let passes = passes
            .map(|(call, it)| Pass { call, identity: it.key.map(&mut identify), group: None })
            .collect();
        Self { step, result, passes }
    }

    pub(super) fn call(&self, turn: usize) -> &Call {
        &self.result.calls[self.passes[turn].call]
    }
}

impl Frame {
    fn detour(&self) -> Option<Detour> {
        match *self {
            Self::Include { ref inclusion, turn, .. } => Some(Detour::Call(inclusion.passes[turn].call)),
            Self::Flush { step, handler } => Some(Detour::Flush { step, handler }),
            Self::Block { .. } | Self::Role { .. } => None,
        }
    }

    fn group(&self) -> Option<usize> {
        if let Self::Include { inclusion, turn, .. } = self { inclusion.passes[*turn].group } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
            (Step::Task(task), _) if task.once_role.is_some_and(|role| self.roles_run.contains(&role)) => {
                self.skip(task)
            }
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
            (Step::Return, Some(Frame::Include { inclusion, turn, .. })) => {
                let (inclusion, turn) = (Arc::clone(inclusion), *turn + 1);
                self.frames.pop();
                self.call(playbook, inclusion, turn);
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
        let sites = self.frames.iter().flat_map(|frame| match *frame {
            Frame::Include { ref inclusion, .. } => {
                let has_own_part =
                    playbook.steps[inclusion.step].task().is_some_and(|it| it.effect == Effect::Call);
                [has_own_part.then_some(inclusion.step), frame.group()]
            }
            Frame::Flush { step, handler } => [Some(step), Some(handler as usize)],
            Frame::Block { .. } | Frame::Role { .. } => [None, None],
        });
        sites.flatten().chain([self.at])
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

    /// Enters the file of one of an include's passes, or goes on behind the include if there is no such pass.
    pub(super) fn call(&mut self, playbook: &Playbook, inclusion: Arc<Inclusion>, turn: usize) {
        let (step, branch) =
            (inclusion.step, (turn < inclusion.passes.len()).then(|| inclusion.call(turn).branch));
        let (entry, after) = match playbook.steps[step].task().map(|task| &task.effect) {
            Some(Effect::Include { branches, after }) => {
                (branch.and_then(|branch| branches.get(branch).copied()), *after)
            }
            _ => (branch.filter(|&entry| entry < playbook.steps.len()), step + 1),
        };
        self.at = entry.unwrap_or(after);
        self.frames.extend(entry.map(|entry| Frame::Include { inclusion, turn, entry }));
    }

    /// The calls that led here, the outermost first. A handler is within those that added it, which `of_handlers` has,
    /// and not within those that led to its flush.
    pub(super) fn calls<'a>(
        &'a self,
        of_handlers: &'a HashMap<u32, Arc<[Call]>>,
    ) -> impl Iterator<Item = &'a Call> {
        let flush = self.frames.iter().rposition(|frame| matches!(frame, Frame::Flush { .. }));
        self.frames[flush.unwrap_or(0)..].iter().flat_map(|frame| match frame {
            Frame::Include { inclusion, turn, .. } => std::slice::from_ref(inclusion.call(*turn)),
            Frame::Flush { handler, .. } => of_handlers.get(handler).map_or(&[][..], Arc::as_ref),
            Frame::Block { .. } | Frame::Role { .. } => &[],
        })
    }

    /// The outermost first.
    pub(super) fn detours(&self) -> impl Iterator<Item = Detour> {
        self.frames.iter().filter_map(Frame::detour)
    }

    pub(super) fn meeting(&self) -> Meeting {
        let innermost = self.frames.iter().rposition(|frame| frame.group().is_some());
        let within = &self.frames[innermost.map_or(0, |depth| depth + 1)..];
        Meeting {
            step: self.at,
            group: innermost.and_then(|depth| self.frames[depth].group()),
            detours: within.iter().filter_map(Frame::detour).collect(),
        }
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
