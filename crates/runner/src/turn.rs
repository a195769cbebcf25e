//! One turn of the engine, kept short.

use std::ops::ControlFlow;

use drover_engine::{Decision, Input, Question};
use drover_model::{Attempt, Event, IllegalEvent, Ledger, Reporter, Timestamp};
use drover_store::Commit;
use tokio::time::Instant;

use crate::dependencies::TurnLimits;
use crate::replica::Replica;

/// What the engine has made of some inputs.
pub(crate) struct Turn {
    pub(crate) commit: Commit,
    pub(crate) acts: Acts,
}

/// What may be done once a commit is stored, and not before.
#[derive(Default)]
pub(crate) struct Acts {
    pub(crate) start: Vec<Attempt>,
    pub(crate) ask: Vec<Question>,
    pub(crate) forget: Vec<Attempt>,
    /// None once the deployment has ended.
    pub(crate) wanted: Option<crate::room::WantedRoom>,
    pub(crate) report: bool,
    /// Take up all that the engine waits for. It must not be ahead of the journal then.
    pub(crate) reconcile: bool,
}

impl Turn {
    /// Moves the replica on, as if the commit were stored.
    pub(crate) fn take(
        replica: &mut Replica,
        now: Timestamp,
        inputs: &[Input],
        reporter: Option<&dyn Reporter>,
        limits: &TurnLimits,
    ) -> Result<Self, IllegalEvent> {
        let (mut commit, mut acts) = (Commit::new(replica.position + 1, now), Acts::default());
        let (began, mut bytes) = (Instant::now(), 0);
        replica.engine.decide(now, inputs, &mut |ledger, decision| {
            match decision {
                Decision::Ask(question) => acts.ask.push(question),
                Decision::Record(event) => {
                    bytes += event.weight();
                    acts.note(ledger, &event);
                    reporter.inspect(|reporter| reporter.observe(ledger, now, &event, &mut commit.parts));
                    commit.push(ledger, event);
                }
            }
            let has_room = commit.events.len() < limits.events && bytes < limits.bytes;
            if has_room && began.elapsed() < limits.time {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        })?;
        acts.report = !commit.parts.is_empty();
        if !commit.events.is_empty() {
            replica.advance(commit.position, commit.at, &commit.events);
        }
        Ok(Self { commit, acts })
    }
}

impl Acts {
    fn note(&mut self, ledger: &Ledger, event: &Event) {
        match event {
            Event::AttemptStarted { node, .. } => self.start.extend(ledger.attempt(*node)),
            Event::Began
            | Event::Admitted
            | Event::Yielded { .. }
            | Event::Commanded(_)
            | Event::Stopped(_)
            | Event::DrainExpired => self.reconcile = true,
            _ => self.forget.extend(spent_attempts(ledger, event)),
        }
    }
}

/// The attempts whose records the event makes needless. One stays while its command may be alive, or its folder is in use.
pub(crate) fn spent_attempts(ledger: &Ledger, event: &Event) -> impl Iterator<Item = Attempt> + use<> {
    let (ended, folder_makers) = match event {
        Event::AttemptEnded { node, outcome } if !outcome.may_be_alive && !outcome.has_made_folder() => {
            (ledger.attempt(*node), Vec::new())
        }
        Event::TaskEnded { node: Some(node), .. } => (None, ledger.folder_makers(*node)),
        _ => (None, Vec::new()),
    };
    ended.into_iter().chain(folder_makers)
}
