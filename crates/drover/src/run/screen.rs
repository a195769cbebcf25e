//! What a run shows as it goes: a live view on a terminal, and plain lines anywhere else.

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use console::Term;
use drover_engine::Engine;
use drover_model::{Event, Ledger, NodeIx, TaskStatus};
use drover_runner::Observer;
use drover_store::{Blocker, Commit};

use super::live::Live;
use crate::text;

pub(super) struct Screen {
    terminal: Term,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    live: Option<Live>,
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
        match &self.state().live {
            Some(live) => live.print_above(lines),
            None => _ = (&self.terminal).write_all(format!("{lines}\n").as_bytes()),
        }
    }

    /// Takes the live view away, and leaves these lines in its place.
    pub(super) fn leave(&self, lines: &str) {
        self.state().live = None;
        self.say(lines);
    }

    pub(super) fn refresh(&self) {
        if let Some(live) = &self.state().live {
            live.draw();
        }
    }

    pub(super) fn take_final_ledger(&self) -> Option<Ledger> {
        self.state().final_ledger.take()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Screen {
    fn loaded(&self, engine: &Engine) {
        let (ledger, mut state) = (engine.ledger(), self.state());
        state.live = None;
        state.live = self.terminal.is_term().then(|| Live::new(&self.terminal, ledger));
        state.final_ledger = ledger.has_ended().then(|| ledger.clone());
    }

    fn committed(&self, engine: &Engine, Commit { events, .. }: &Commit, _took: Duration) {
        let (ledger, mut state) = (engine.ledger(), self.state());
        state.final_ledger = ledger.has_ended().then(|| ledger.clone());
        if let Some(live) = &mut state.live {
            live.update(ledger, events);
        }
        let shows_routine = state.live.is_none();
        drop(state);
        let clock = jiff::ZonedDateTime::now().strftime("%T").to_string();
        let lines = events.iter().filter_map(|event| narrate(ledger, event, shows_routine));
        let lines: Vec<_> = lines.map(|line| format!("{clock}  {line}")).collect();
        if !lines.is_empty() {
            self.say(&lines.join("\n"));
        }
    }

    fn blocked(&self, blocker: &Blocker) {
        self.say(&text::line(&blocker.to_string()));
    }
}

/// The live view shows what is routine, so beside it only the rest gets a line.
fn narrate(ledger: &Ledger, event: &Event, shows_routine: bool) -> Option<String> {
    let plan = ledger.plan();
    let about = |node: &NodeIx, news: String| format!("{}  {news}", text::line(&plan.node(*node).uid));
    let because =
        |cause: Option<&str>| cause.map(|cause| format!(": {}", text::line(cause))).unwrap_or_default();
    Some(match event {
        Event::Began => format!("deployment {} with {} nodes", ledger.id().short(), plan.members().count()),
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
        Event::Paused { reason } => format!("{}{}", text::state("paused"), because(Some(reason))),
        Event::Stopped(_) => format!("{}{}", text::state("stopping"), because(ledger.reason().as_deref())),
        Event::DrainExpired => "the drain limit has passed: killing the running tasks".to_owned(),
        _ => return None,
    })
}
