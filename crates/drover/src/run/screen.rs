//! What a run shows as it goes: a live view on a terminal, and plain lines anywhere else.

use std::io::Write;
use std::time::Duration;

use console::Term;
use drover_model::{DeploymentState, Event, Ledger, NodeIx, Program, TaskStatus};
use drover_query::Chronicler;
use drover_runner::Observer;
use drover_store::Commit;
use parking_lot::Mutex;

use super::live::Live;
use super::playbook::idle_plays;
use super::resume;
use crate::narrator::{Narrator, failed_attempt};
use crate::text;

pub(super) struct Screen {
    terminal: Term,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    live: Option<Live>,
    chronicler: Chronicler,
    narrator: Narrator,
    is_paused: bool,
    final_ledger: Option<Ledger>,
}

impl Screen {
    pub(super) fn new(on_standard_error: bool) -> Self {
        if on_standard_error {
            console::set_colors_enabled(console::colors_enabled_stderr());
        }
        Self {
            terminal: if on_standard_error { Term::stderr() } else { Term::stdout() },
            state: Mutex::default(),
        }
    }

    /// A reader who has gone away is no reason to disturb a deployment, so errors are dropped.
    pub(super) fn say(&self, lines: &str) {
        match &self.state.lock().live {
            Some(live) => live.print_above(lines),
            None => _ = (&self.terminal).write_all(format!("{lines}\n").as_bytes()),
        }
    }

    /// Takes the live view away, and leaves these lines in its place.
    pub(super) fn leave(&self, lines: &str) {
        self.state.lock().live = None;
        self.say(lines);
    }

    pub(super) fn refresh(&self) {
        if let Some(live) = &self.state.lock().live {
            live.draw();
        }
    }

    pub(super) fn is_paused(&self) -> bool {
        self.state.lock().is_paused
    }

    /// Says how to end a pause that has just begun.
    fn note_pause(&self, ledger: &Ledger) {
        let is_paused = ledger.state() == DeploymentState::Paused
            || ledger.awaits_approval() && !ledger.holds().is_empty();
        let was_paused = std::mem::replace(&mut self.state.lock().is_paused, is_paused);
        if is_paused && !was_paused {
            self.say(&match ledger.holds().iter().find(|hold| hold.approval.is_some()) {
                Some(hold) => format!(
                    "{}: `drover approve {}`, on a daemon that shares this database; Ctrl-C stops",
                    text::line(&hold.reason),
                    ledger.id().short()
                ),
                None => resume::advice(),
            });
        }
    }

    pub(super) fn take_final_ledger(&self) -> Option<Ledger> {
        self.state.lock().final_ledger.take()
    }
}

impl Observer for Screen {
    fn loaded(&self, ledger: &Ledger) {
        let mut state = self.state.lock();
        (state.live, state.chronicler) = (None, Chronicler::after(ledger));
        state.narrator.is_check = ledger.plan().playbook().is_some_and(|playbook| playbook.is_check);
        state.narrator.heed(&drover_playbook::configuration_of(ledger.plan()).unwrap_or_default());
        state.live = self.terminal.is_term().then(|| Live::new(&self.terminal, ledger));
        state.final_ledger = ledger.has_ended().then(|| ledger.clone());
        drop(state);
        self.note_pause(ledger);
    }

    fn committed(&self, ledger: &Ledger, commit: &Commit, _took: Duration) {
        let events = &commit.events;
        let mut state = self.state.lock();
        state.final_ledger = ledger.has_ended().then(|| ledger.clone());
        if let Some(live) = &mut state.live {
            live.update(ledger, events);
        }
        let shows_routine = state.live.is_none();
        let clock = jiff::ZonedDateTime::now().strftime("%T").to_string();
        let timed = |event, shows_routine| {
            narrate(ledger, event, shows_routine).map(|line| format!("{clock}  {line}"))
        };
        let lines: Vec<_> = match &ledger.plan().program {
            Program::Graph(_) => events.iter().filter_map(|event| timed(event, shows_routine)).collect(),
            Program::Playbook(playbook) => {
                let State { chronicler, narrator, .. } = &mut *state;
                let mut lines = Vec::new();
                for event in events.iter().filter(|_| !ledger.plan().terms.is_ad_hoc) {
                    for entry in chronicler.tell(ledger.plan(), commit.at, event) {
                        lines.extend(narrator.narrate(
                            &entry,
                            failed_attempt(&entry).and_then(|(_, number)| commit.output(number)),
                        ));
                    }
                    lines.extend(match event {
                        Event::Admitted => idle_plays(playbook),
                        Event::TaskEnded { status, .. } if *status != TaskStatus::Cancelled => None,
                        _ => timed(event, false),
                    });
                }
                lines
            }
        };
        drop(state);
        if !lines.is_empty() {
            self.say(&lines.join("\n"));
        }
        self.note_pause(ledger);
    }

    fn blocked(&self, reason: &str) {
        self.say(&text::line(reason));
    }
}

/// The live view shows what is routine, so beside it only the rest gets a line.
fn narrate(ledger: &Ledger, event: &Event, shows_routine: bool) -> Option<String> {
    let plan = ledger.plan();
    let about = |node: &NodeIx, news: String| format!("{}  {news}", text::line(&plan.node(*node).uid));
    let because =
        |cause: Option<&str>| cause.map(|cause| format!(": {}", text::line(cause))).unwrap_or_default();
    Some(match event {
        Event::Began => {
            format!("deployment {} with {}", ledger.id().short(), text::count(plan.members().count(), "node"))
        }
        Event::NodeOffline { node, cause } => about(node, format!("offline{}", because(Some(cause)))),
        Event::TaskStarted { node, task } if shows_routine => {
            about(node, format!("{}  {}", text::line(&plan.task_name(*task)), text::state("running")))
        }
        Event::TaskEnded { node: Some(node), task, status, cause }
            if shows_routine || !matches!(status, TaskStatus::Ready | TaskStatus::Skipped) =>
        {
            let task = text::line(&plan.task_name(*task));
            about(node, format!("{task}  {}{}", text::state(status), because(cause.as_deref())))
        }
        Event::NodeEnded { node, state, .. } if shows_routine => {
            about(node, format!("is {}", text::state(state)))
        }
        Event::Commanded(command) => text::line(&command.describe()),
        Event::Held { reason, .. } => format!("{}{}", text::state("paused"), because(Some(reason))),
        Event::Stopped(_) => format!("{}{}", text::state("stopping"), because(ledger.reason().as_deref())),
        Event::DrainExpired => "the drain limit has passed: killing the running tasks".to_owned(),
        _ => return None,
    })
}
