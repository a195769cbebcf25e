//! A play: how its hosts move through it, and its handlers.

use std::collections::HashSet;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::StepIx;
use crate::Tolerance;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Play {
    pub name: String,
    pub first_step: StepIx,
    pub strategy: Strategy,
    /// How many hosts of a batch may fail.
    pub max_fail: Option<Tolerance>,
    /// After how many of its batches the deployment pauses.
    pub pause_after: Option<NonZeroU32>,
    /// How many tasks a host ends if nothing fails and nothing is notified.
    pub expected_tasks: u32,
    /// In the order in which they run.
    pub handlers: Vec<Handler>,
    /// A notification that no handler answers is no failure.
    pub excuses_unheard: bool,
    /// It may come to a `clear_host_errors`.
    pub may_clear: bool,
    /// Only the run can tell its hosts.
    pub is_batched_late: bool,
    /// How many approvals end its pause, if a resume does not.
    pub approvals: Option<NonZeroU32>,
    pub soak: Option<Soak>,
    /// It takes no host down, so no guard holds it up.
    pub is_harmless: bool,
}

/// After each batch, a task watches all the hosts that have finished the play.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Soak {
    pub step: StepIx,
    pub lasts: Duration,
    pub every: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Handler {
    /// With and without its role's.
    pub names: Vec<String>,
    pub listen: Vec<String>,
    /// Numbers the lists in which a play's handlers were written.
    pub list: u32,
    /// Its steps end with a [`Step::Return`](super::Step::Return).
    pub entry: StepIx,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strategy {
    /// A step ends on all hosts of a batch before the next begins.
    #[default]
    Linear,
    /// Each host goes at its own pace.
    Free,
    /// As `Free`, with at most this many hosts in progress.
    Window(NonZeroU32),
}

impl Play {
    /// Adds them as lists of their own, behind all others.
    pub fn add_handlers(&mut self, handlers: &[Handler]) {
        let list = self.handlers.last().map_or(0, |last| last.list + 1);
        self.handlers
            .extend(handlers.iter().map(|handler| Handler { list: list + handler.list, ..handler.clone() }));
    }

    /// The positions of the handlers that answer to `topic`. Of several with one name, the first in the last list does.
    pub fn notified_by<'a>(&'a self, topic: &'a str) -> impl Iterator<Item = u32> + 'a {
        let answers = |(_, handler): &(u32, &Handler)| {
            handler.names.iter().chain(&handler.listen).any(|name| name == topic)
        };
        let mut ranked = Vec::from_iter((0..).zip(&self.handlers).filter(answers));
        ranked.sort_by_key(|(_, handler)| std::cmp::Reverse(handler.list));
        let (mut is_named, mut listening) = (false, HashSet::new());
        ranked.into_iter().filter_map(move |(position, handler)| {
            let has_name =
                handler.names.iter().any(|name| name == topic) && !std::mem::replace(&mut is_named, true);
            let listens = handler.listen.iter().any(|name| name == topic)
                && handler.names.last().is_none_or(|name| listening.insert(name));
            (has_name || listens).then_some(position)
        })
    }
}
