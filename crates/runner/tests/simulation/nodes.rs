//! Nodes that keep records of attempts as real ones do, and lose their links and their power.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drover_exec::{Entry, Executor};
use drover_model::{Attempt, Boot, Event, NodeIx, Outcome, Plan, Record, Timestamp, Verdict};
use drover_runner::Clock;
use tokio_util::sync::CancellationToken;

use crate::world::{Fault, World};

#[derive(Default)]
pub(crate) struct Machines {
    reboots: BTreeMap<NodeIx, u32>,
    /// By machine and attempt. A power cut wipes them.
    records: BTreeMap<(NodeIx, u64), Claim>,
    /// The counters that judge the run: each time that an attempt's command began, with the status it would give.
    pub(crate) runs: BTreeMap<u64, Vec<i32>>,
}

#[derive(Clone, Copy)]
enum Claim {
    Runs { until: Timestamp, status: i32 },
    Over(Verdict),
}

impl Machines {
    fn boot(&self, node: NodeIx) -> Boot {
        Boot { boot_id: self.reboots.get(&node).unwrap_or(&0).to_string(), ..Boot::default() }
    }

    pub(crate) fn cut_power(&mut self, node: NodeIx) {
        *self.reboots.entry(node).or_default() += 1;
        self.records.retain(|&(on, _), _| on != node);
    }
}

/// The nodes, as the owner of one epoch reaches them.
pub(crate) struct Nodes(pub(crate) Arc<World>, pub(crate) i64);

impl Nodes {
    /// One look at the attempt's record, which starts it if there is none. None while it runs.
    fn visit(&self, attempt: &Attempt, entry: Entry, is_killed: bool) -> Option<Outcome> {
        let (now, key, duration) = (self.0.now(), (attempt.on, attempt.id.number), self.0.span(9000));
        let state = &mut *self.0.state();
        let boot = state.machines.boot(attempt.on);
        if attempt.boot.as_deref() != Some(&boot) {
            let verdict = if entry == Entry::Start || attempt.boot.is_none() {
                Verdict::WrongBoot
            } else {
                Verdict::Lost
            };
            return Some(Outcome { boot: Some(Arc::new(boot)), ..Outcome::new(verdict) });
        }
        let claim = state.machines.records.entry(key).or_insert_with(|| {
            if is_killed || entry == Entry::ResumeOrCancel {
                return Claim::Over(Verdict::Cancelled);
            }
            let committed =
                state.tables.events().filter(|event| matches!(event, Event::AttemptStarted { .. })).count();
            assert!(attempt.id.number <= committed as u64, "an attempt reached its node before its commit");
            let status = if state.chance.u8(..8) == 0 { state.chance.i32(1..100) } else { 0 };
            state.machines.runs.entry(attempt.id.number).or_default().push(status);
            Claim::Runs { until: now + duration, status }
        });
        match *claim {
            Claim::Runs { until, status } if until <= now => return Some(Outcome::exited(status)),
            Claim::Runs { .. } if is_killed => *claim = Claim::Over(Verdict::Killed),
            Claim::Runs { .. } if attempt.deadline.is_some_and(|at| at <= now) => {
                *claim = Claim::Over(Verdict::TimedOut)
            }
            Claim::Runs { .. } => {}
            Claim::Over(verdict) => return Some(Outcome::new(verdict)),
        }
        None
    }
}

#[async_trait]
impl Executor for Nodes {
    async fn probe(&self, _: &Plan, node: NodeIx) -> Result<Boot, String> {
        self.0.travel().await;
        if self.0.strikes(Fault::LinkCut, 30) {
            Err("no route".into())
        } else {
            Ok(self.0.state().machines.boot(node))
        }
    }

    async fn run(&self, attempt: &Attempt, mut entry: Entry, kill: &CancellationToken) -> Outcome {
        let started_in = self.0.state().tables.start_epochs[attempt.id.number as usize - 1];
        assert!(started_in <= self.1, "a deposed owner took up its successor's attempt");
        loop {
            self.0.travel().await;
            if self.0.strikes(Fault::LinkCut, 40) {
                self.0.dawdle(30_000).await;
            }
            if let Some(outcome) = self.visit(attempt, entry, kill.is_cancelled()) {
                self.0.travel().await;
                return outcome;
            }
            entry = Entry::Resume;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    fn forget(&self, attempt: &Attempt) {
        let state = self.0.state();
        let starts = |event: &&Event| matches!(event, Event::AttemptStarted { .. });
        let start = state.tables.events().filter(starts).nth(attempt.id.number as usize - 1).unwrap();
        let mut later = state.tables.events().skip_while(|&event| !std::ptr::eq(event, start));
        let has_ended =
            later.any(|event| matches!(event, Event::AttemptEnded { node, .. } if *node == attempt.node));
        assert!(has_ended, "an attempt was forgotten before its outcome was committed");
    }

    async fn flush(&self) {}

    async fn peek(&self, _: &Record) -> Result<String, String> {
        unreachable!("a runner does not read live output")
    }

    async fn put_down(&self, _: &Record) -> bool {
        unreachable!("a runner leaves strays to its process")
    }
}
