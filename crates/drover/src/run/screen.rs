//! What a run shows as it goes: a live view on a terminal, and plain lines anywhere else.

use std::io::Write;
use std::time::Duration;

use console::Term;
use drover_model::{DeploymentId, DeploymentState, Event, Ledger, NodeIx, Program, TaskStatus};
use drover_playbook::{Audience, Printed};
use drover_query::Chronicler;
use drover_runner::Observer;
use drover_store::Commit;
use parking_lot::Mutex;

use super::live::Live;
use super::playbook::idle_plays;
use super::{Output, reports, resume};
use crate::narrator::{Narrator, failed_attempt};
use crate::text;

pub(super) struct Screen {
    /// Standard output has reports or JSON, and nothing else.
    is_for_programs: bool,
    prints_json: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    live: Option<Live>,
    chronicler: Chronicler,
    narrator: Narrator,
    /// The deployment whose settings are heeded.
    heeded: Option<DeploymentId>,
    /// A callback plugin prints the playbook's results, and has standard output to itself.
    is_callbacks: bool,
    is_paused: bool,
    final_ledger: Option<Ledger>,
}

impl Screen {
    pub(super) fn new(output: Output<'_>) -> Self {
        let is_for_programs = output.json || output.reports.is_some_and(reports::is_standard_output);
        if is_for_programs {
            console::set_colors_enabled(console::colors_enabled_stderr());
        }
        Self { is_for_programs, prints_json: output.json, state: Mutex::default() }
    }

    pub(super) fn audience(&self) -> Audience {
        Audience { is_at_a_screen: !self.is_for_programs, has_colours: console::colors_enabled() }
    }

    fn terminal(&self, state: &State) -> Term {
        if self.is_for_programs || state.is_callbacks { Term::stderr() } else { Term::stdout() }
    }

    /// A reader who has gone away is no reason to disturb a deployment, so errors are dropped.
    pub(super) fn say(&self, lines: &str) {
        let state = self.state.lock();
        match &state.live {
            Some(live) => live.print_above(lines),
            None => _ = self.terminal(&state).write_all(format!("{lines}\n").as_bytes()),
        }
    }

    /// Callback plugins lay their text out themselves.
    pub(super) fn show(&self, Printed { stdout, stderr }: Printed) {
        let state = self.state.lock();
        let own = if self.is_for_programs { Term::stderr() } else { Term::stdout() };
        for (text, mut terminal) in [(stdout, own), (stderr, Term::stderr())] {
            match &state.live {
                _ if text.is_empty() => {}
                Some(live) => live.print_above(text.trim_end_matches('\n')),
                None => _ = terminal.write_all(&drover_model::text::to_bytes(text)),
            }
        }
    }

    /// With `--json`, prints a line for programs.
    pub(super) fn report(&self, line: &impl serde::Serialize) {
        if self.prints_json
            && let Ok(json) = text::json(line)
        {
            _ = text::print(json);
        }
    }

    /// Whether drover itself prints a playbook's results.
    pub(super) fn narrates(&self) -> bool {
        !self.state.lock().is_callbacks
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
        if state.heeded.replace(ledger.id()) != Some(ledger.id()) {
            let setup = drover_playbook::setup_of(ledger.plan()).unwrap_or_default();
            let is_replaced = setup.has_callbacks() && setup.configuration.for_the_screen().is_some();
            state.is_callbacks = is_replaced && !self.is_for_programs && !ledger.plan().terms.is_ad_hoc;
            state.narrator.heed(&setup.configuration);
        }
        let terminal = self.terminal(&state);
        state.live = (terminal.is_term() && !state.is_callbacks).then(|| Live::new(&terminal, ledger));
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
                let State { chronicler, narrator, is_callbacks, .. } = &mut *state;
                let mut lines = Vec::new();
                for event in events.iter().filter(|_| !ledger.plan().terms.is_ad_hoc) {
                    for entry in chronicler.tell(ledger.plan(), commit.at, event) {
                        self.report(&entry);
                        let output = failed_attempt(&entry).and_then(|(_, number)| commit.output(number));
                        lines.extend(narrator.narrate(&entry, output).filter(|_| !*is_callbacks));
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
        Event::ZonesAwaited { zones } if zones.is_empty() => "each zone has a worker".to_owned(),
        Event::ZonesAwaited { zones } => format!("waiting for a worker in: {}", zones.join(", ")),
        Event::Stopped(_) => format!("{}{}", text::state("stopping"), because(ledger.reason().as_deref())),
        Event::DrainExpired => "the drain limit has passed: killing the running tasks".to_owned(),
        _ => return None,
    })
}
