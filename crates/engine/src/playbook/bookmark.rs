//! A host's place in a play as a retry knows it: how one is written down, and how a host finds its way back there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use drover_model::playbook::{Bookmark, Effect, Landmark, Meta, Play, Playbook, Step, StepIx};
use serde::{Deserialize, Serialize};

use super::position::{Frame, Pass, Position, Section};

/// The way to a bookmark. The handlers that it has are due from there on, and no sooner.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Seek {
    pub(super) bookmark: Arc<Bookmark>,
    /// The tasks before it are passed over.
    pub(super) skips: bool,
    /// The host has handlers to run once it is there, so it has not finished.
    pub(super) owes_handlers: bool,
    /// The steps of the landmarks that have been looked up, by their depth and the start of their file.
    found: BTreeMap<(usize, StepIx), Option<StepIx>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Bearing {
    Before,
    /// It stands at an include that leads to the bookmark.
    AtInclude,
    Arrived,
    Missing(Landmark),
}

impl Seek {
    pub(super) fn new(bookmark: &Arc<Bookmark>, skips: bool, owes_at_once: bool) -> Self {
        let owes_handlers = owes_at_once && !bookmark.handlers.is_empty();
        Self { bookmark: Arc::clone(bookmark), skips, owes_handlers, found: BTreeMap::new() }
    }
}

impl Position {
    /// Ends the seek, if the host has come to its bookmark or never will.
    pub(super) fn take_bearing(&mut self, playbook: &Playbook, play: &Play) -> Bearing {
        let Some(mut seek) = self.seek.take() else { return Bearing::Arrived };
        let bearing = self.bearing(&mut seek, playbook, play);
        match bearing {
            Bearing::Before | Bearing::AtInclude => self.seek = Some(seek),
            Bearing::Arrived | Bearing::Missing(_) => {
                self.owed.extend(seek.bookmark.handlers.iter().cloned())
            }
        }
        bearing
    }

    fn bearing(&self, seek: &mut Seek, playbook: &Playbook, play: &Play) -> Bearing {
        if self.frames.iter().any(|frame| matches!(frame, Frame::Flush { .. })) {
            return Bearing::Before;
        }
        let (mut entry, mut includes) = (play.first_step, self.includes());
        for (depth, landmark) in seek.bookmark.path.iter().enumerate() {
            let found =
                *seek.found.entry((depth, entry)).or_insert_with(|| playbook.find_landmark(entry, landmark));
            let Some(step) = found else { return Bearing::Missing(landmark.clone()) };
            let (target, deeper) =
                (step + usize::from(landmark.is_behind), seek.bookmark.path.get(depth + 1));
            let include = includes.next();
            match include.map_or((self.at, 0), |(step, call, _)| (step, call)) {
                here if include.is_some() && here == (target, landmark.call) => {
                    entry = include.map_or(entry, |it| it.2)
                }
                (at, _) if include.is_none() && at == target && (deeper.is_some() || landmark.call > 0) => {
                    return Bearing::AtInclude;
                }
                here if here < (target, landmark.call) => return Bearing::Before,
                _ => return deeper.map_or(Bearing::Arrived, |deeper| Bearing::Missing(deeper.clone())),
            }
        }
        Bearing::Arrived
    }

    /// Each with its step, its position in the loop, and where its file begins.
    fn includes(&self) -> impl Iterator<Item = (StepIx, usize, StepIx)> {
        self.frames.iter().filter_map(|frame| match *frame {
            Frame::Include { ref inclusion, turn, entry } => {
                Some((inclusion.step, inclusion.passes[turn].call, entry))
            }
            _ => None,
        })
    }

    /// The start of the outermost block whose rescue or always it is in.
    pub(super) fn start_of_entered_block(&self) -> Option<Self> {
        self.frames.iter().enumerate().find_map(|(depth, frame)| match *frame {
            Frame::Block { block, enter, section: Section::Rescue | Section::Always, .. }
                if !block.forces_handlers =>
            {
                Some(Self { frames: self.frames[..depth].to_vec(), ..Self::new(enter) })
            }
            _ => None,
        })
    }

    /// Where a retry goes on. If the host has made an include's passes in its groups' order and not in its own, that is
    /// the first one in its own order that it has not finished.
    pub(super) fn path_for_retry(&self, playbook: &Playbook, play: &Play) -> Vec<Landmark> {
        let mut path = self.path(playbook, play, |pass| pass.call);
        let inclusions = self.frames.iter().filter_map(|frame| match frame {
            Frame::Include { inclusion, turn, .. } => {
                inclusion.passes[*turn..].iter().map(|pass| pass.call).min()
            }
            _ => None,
        });
        let includes = path.len().saturating_sub(1);
        if let Some((depth, first)) =
            inclusions.take(includes).enumerate().find(|&(depth, first)| path[depth].call != first)
        {
            path.truncate(depth + 1);
            path[depth].call = first;
        }
        path
    }

    /// The way to where it stands, with each pass through an include as `number` calls it. That to a handler ends at its
    /// flush.
    pub(super) fn path(&self, playbook: &Playbook, play: &Play, number: fn(Pass) -> usize) -> Vec<Landmark> {
        let (mut path, mut entry, mut at) = (Vec::new(), play.first_step, self.at);
        for frame in &self.frames {
            match *frame {
                Frame::Include { ref inclusion, turn, entry: inner } => {
                    let call = number(inclusion.passes[turn]);
                    path.extend(
                        playbook.landmark(entry, inclusion.step).map(|include| Landmark { call, ..include }),
                    );
                    entry = inner;
                }
                Frame::Flush { step, .. } => {
                    at = step;
                    break;
                }
                Frame::Block { .. } | Frame::Role { .. } => {}
            }
        }
        path.extend(nearest_landmark(playbook, entry, at));
        path
    }

    /// The host is about to leave a handler that has not passed, if it is in one.
    pub(super) fn note_unfinished_handler(&mut self, playbook: &Playbook) {
        let is_through = matches!(playbook.steps[self.at], Step::Return)
            && matches!(self.frames.last(), Some(Frame::Flush { .. }));
        let framed = self
            .frames
            .iter()
            .filter_map(|frame| if let Frame::Flush { handler, .. } = frame { Some(handler) } else { None });
        self.unfinished.extend(framed.filter(|_| !is_through));
        if let Some(Step::Handler { handler, .. }) =
            self.at.checked_sub(1).map(|before| &playbook.steps[before])
        {
            self.unfinished.insert(*handler);
        }
    }

    /// Those that were notified and have not passed.
    pub(super) fn pending_handlers(&self, playbook: &Playbook, play: &Play) -> BTreeSet<String> {
        let by_topic = self.topics.iter().flat_map(|topic| play.notified_by(topic));
        let own = by_topic
            .chain(self.notified.union(&self.unfinished).copied())
            .map(|handler| handler_key(playbook, play, handler));
        own.chain(self.owed.iter().chain(self.seek.iter().flat_map(|seek| &seek.bookmark.handlers)).cloned())
            .collect()
    }

    /// Notifies the inherited handlers that the play has by now. An include may yet bring the others.
    pub(super) fn notify_owed(&mut self, playbook: &Playbook, play: &Play) {
        self.owed.retain(|key| {
            let by_number = || key.parse().ok().filter(|_| play.handlers.is_empty());
            let found = (0..play.handlers.len() as u32)
                .rfind(|&handler| handler_key(playbook, play, handler) == *key);
            found.or_else(by_number).map(|handler| self.notified.insert(handler)).is_none()
        });
    }
}

/// Format 1 knows its handlers only by number.
fn handler_key(playbook: &Playbook, play: &Play, handler: u32) -> String {
    let task = play.handlers.get(handler as usize).and_then(|handler| playbook.steps[handler.entry].task());
    task.map_or_else(|| handler.to_string(), |task| task.identity().to_owned())
}

/// The next task, unless a flush or the end comes first. Then it is behind the task before.
fn nearest_landmark(playbook: &Playbook, entry: StepIx, at: StepIx) -> Option<Landmark> {
    let is_stop = |step: &Step| {
        matches!(step, Step::Task(_) | Step::Flush | Step::Handler { .. } | Step::End | Step::Return)
    };
    let next = at + playbook.steps[at..].iter().position(is_stop)?;
    playbook.landmark(entry, next).or_else(|| {
        let (before, task) = playbook.part_at(entry).take_while(|&(step, _)| step < next).last()?;
        let is_its_flush =
            before + 1 == next && matches!(task.effect, Effect::Meta(Meta::FlushHandlers { .. }));
        playbook.landmark(entry, before).map(|landmark| Landmark { is_behind: !is_its_flush, ..landmark })
    })
}
