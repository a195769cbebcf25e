//! Where a failure takes a host: into a rescue, through an always, or out of its play.

use std::sync::Arc;

use drover_model::playbook::Block;
use serde::{Deserialize, Serialize};

use super::position::{Frame, Position, Section};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Failure {
    pub(super) cause: Arc<str>,
    /// One of the host's own tasks failed, not just another host's.
    pub(super) own: bool,
    /// Unless it is rescued, no later batch runs.
    pub(super) fatal: bool,
    /// It stems from a passed limit or a mistake in the playbook, so no rescue catches it.
    pub(super) beyond_rescue: bool,
}

impl Failure {
    pub(super) fn of_another(cause: Arc<str>) -> Self {
        Self { cause, own: false, fatal: false, beyond_rescue: false }
    }

    pub(super) fn of_its_own(cause: Arc<str>) -> Self {
        Self { own: true, ..Self::of_another(cause) }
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

impl Position {
    /// Leaves the current section for the nearest rescue or always. Gives the failure back if there is none.
    ///
    /// A host that waits in front of such a section stays there, so a second failure cannot make it miss one.
    pub(super) fn raise(&mut self, mut raised: Failure) -> Option<Failure> {
        // A passed limit does not cut forced handlers short.
        let mut spares_handlers = raised.beyond_rescue && !raised.own;
        if spares_handlers
            && let [
                ..,
                Frame::Block {
                    block: Block { forces_handlers: true, .. },
                    section: Section::Always,
                    failure,
                    ..
                },
                Frame::Flush { .. },
            ] = &mut self.frames[..]
        {
            *failure =
                Some(failure.take().into_iter().fold(raised, |later, earlier| earlier.followed_by(later)));
            return None;
        }
        while let Some(frame) = self.frames.last_mut() {
            if let Frame::Block { block, section, failure, .. } = frame {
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

    pub(super) fn has_failure(&self) -> bool {
        self.blocks().any(|(_, _, failure)| failure.is_some())
    }

    pub(super) fn forget_failures(&mut self) {
        for frame in &mut self.frames {
            if let Frame::Block { failure, .. } = frame {
                *failure = None;
            }
        }
    }

    /// The enclosing blocks, the innermost first.
    fn blocks(&self) -> impl Iterator<Item = (&Block, Section, Option<&Failure>)> {
        self.frames.iter().rev().filter_map(|frame| match frame {
            Frame::Block { block, section, failure, .. } => Some((block, *section, failure.as_ref())),
            _ => None,
        })
    }
}
