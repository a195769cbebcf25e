//! An executor that touches nothing.

use std::time::Duration;

use async_trait::async_trait;
use drover_model::{Attempt, Boot, NodeIx, Outcome, Plan, Record, Verdict, Whereabouts};
use drover_transport::{Ahead, Approach, Executor, History, Interruptions, Login};
use tokio_util::sync::CancellationToken;

use crate::selector::Selector;
use crate::types::ansible::simulated_result;

const OFFLINE: &str = "offline in this simulation";

/// What goes wrong in a simulation. By default every task passes at once.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rehearsal {
    /// Attempts that fail.
    pub fail: Vec<Selector>,
    /// Nodes that do not answer: from the start, or at the selector's task if it names one.
    pub offline: Vec<Selector>,
    pub task_duration: Duration,
}

impl Rehearsal {
    /// The selectors with a part that matches nothing in `plan`, which are probably mistyped.
    pub fn unmatched(&self, plan: &Plan) -> Vec<&Selector> {
        self.fail.iter().chain(&self.offline).filter(|selector| !selector.fits(plan)).collect()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Simulator {
    rehearsal: Rehearsal,
}

impl Simulator {
    pub fn new(rehearsal: Rehearsal) -> Self {
        Self { rehearsal }
    }

    /// Lets the attempt take its time, unless its deadline or a kill comes first.
    async fn cut_short(&self, attempt: &Attempt, kill: &CancellationToken) -> Option<Outcome> {
        let end = attempt.started_at + self.rehearsal.task_duration;
        let cut = attempt.deadline.filter(|&deadline| deadline < end);
        let left = cut.unwrap_or(end).since(drover_transport::attempt::now());
        match kill.run_until_cancelled(tokio::time::sleep(left)).await {
            None => Some(Outcome::because(Verdict::Killed, "killed")),
            Some(()) => cut.map(|_| Outcome::because(Verdict::TimedOut, "timed out")),
        }
    }
}

fn selects(selectors: &[Selector], attempt: &Attempt, node: NodeIx) -> bool {
    selectors.iter().any(|selector| {
        selector.task().is_none_or(|name| name == attempt.plan.task_name(attempt.task))
            && selector.selects_node(&attempt.plan, node)
    })
}

#[async_trait]
impl Executor for Simulator {
    async fn probe(&self, Login { plan, node, .. }: Login<'_>) -> Result<Boot, String> {
        let is_offline = |selector: &Selector| selector.task().is_none() && selector.selects_node(plan, node);
        if self.rehearsal.offline.iter().any(is_offline) {
            return Err(OFFLINE.to_owned());
        }
        Ok(Boot { boot_id: "simulated".to_owned(), ..Boot::default() })
    }

    async fn run(
        &self,
        attempt: &Attempt,
        _: Approach,
        _: Option<&History>,
        Interruptions { kill, .. }: &Interruptions,
    ) -> Result<Outcome, Ahead> {
        if selects(&self.rehearsal.offline, attempt, attempt.on) {
            return Ok(Outcome::because(Verdict::Unreachable, OFFLINE));
        }
        // Boxed, because a million attempts would each carry the timer that they do not need.
        if !self.rehearsal.task_duration.is_zero()
            && let Some(outcome) = Box::pin(self.cut_short(attempt, kill)).await
        {
            return Ok(outcome);
        }
        let fails = selects(&self.rehearsal.fail, attempt, attempt.node);
        let (cause, data) =
            (fails.then(|| "simulated failure".to_owned()), simulated_result(attempt, fails.into()));
        Ok(Outcome { cause, data, ..Outcome::exited(fails.into()) })
    }

    fn forget(&self, _: &Attempt) {}

    async fn flush(&self) {}

    async fn peek(&self, _: &Record) -> Result<String, String> {
        Ok(String::new())
    }

    async fn kill_stray(&self, _: &Whereabouts) -> bool {
        true
    }
}
