//! A playbook's steps, and those that an include adds.

use std::num::NonZeroU32;
use std::ops::Not;

use drover_model::{playbook, read_and_write_as};
use serde::{Deserialize, Serialize};

use crate::format2::{Block, Effect, Handler, Source};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    Task(Task),
    Enter(Block),
    Rescue,
    Always,
    Leave,
    EnterRole { role: u64, once: bool, leave: usize },
    LeaveRole,
    Flush,
    Handler { handler: u32, after: usize },
    Return,
    End,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Task {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    known_as: Option<String>,
    place: Option<String>,
    is_handler: bool,
    definition: usize,
    effect: Effect,
    loops: bool,
    pace: Pace,
    #[serde(default, skip_serializing_if = "Not::not")]
    is_pace_templated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    once_role: Option<u64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    notify: Vec<u32>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Pace {
    #[serde(skip_serializing_if = "Not::not")]
    once: bool,
    #[serde(skip_serializing_if = "Not::not")]
    shares_result: bool,
    #[serde(skip_serializing_if = "Not::not")]
    fatal: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    throttle: Option<NonZeroU32>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Growth {
    site: usize,
    name: String,
    play: usize,
    steps: Vec<Step>,
    handlers: Vec<Handler>,
    definitions: usize,
    source: Source,
}

read_and_write_as! {
    enum Step as playbook::Step {
        Task(task), Enter(block), Rescue, Always, Leave, EnterRole { role, once, leave }, LeaveRole, Flush,
        Handler { handler, after }, Return, End
    }
    struct Task as playbook::Task {
        name, known_as, place, is_handler, definition, effect, loops, pace, is_pace_templated, once_role, notify
    }
    struct Pace as playbook::Pace { once, shares_result, fatal, throttle }
    struct Growth as playbook::Growth {
        site, name, play, steps, handlers, definitions, source; is_for_whole_play: false
    }
}
