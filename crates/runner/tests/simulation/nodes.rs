//! Nodes that keep records of attempts as real ones do, and lose their links and their power.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use drover_exec::{Ahead, Approach, Executor, History, Interruptions, Login};
use drover_model::{Action, Attempt, Boot, Event, Outcome, Record, Timestamp, Verdict, Whereabouts};
use drover_runner::Clock;
use serde_json::json;

use crate::world::{Fault, World};

/// Each is known by its uid.
#[derive(Default)]
pub(crate) struct Machines {
    reboots: BTreeMap<String, u32>,
    /// By machine and attempt. A power cut wipes them.
    records: BTreeMap<(String, u64), Claim>,
    /// When the latest attempt that each machine has seen was started.
    latest: BTreeMap<String, Timestamp>,
    /// The counters that judge the run: each time that an attempt's command began, with the status it would give.
    pub(crate) runs: BTreeMap<u64, Vec<i32>>,
    /// By attempt.
    pub(crate) commands: BTreeMap<u64, SeenCommand>,
}

/// A command as its machine saw it.
pub(crate) struct SeenCommand {
    pub(crate) action: Arc<Action>,
    /// The addresses of the machine, and of the host that the command is for.
    pub(crate) on: String,
    pub(crate) works_for: String,
    pub(crate) began: Timestamp,
    pub(crate) ended: Timestamp,
    pub(crate) has_passed: bool,
}

#[derive(Clone, Copy)]
enum Claim {
    Runs { until: Timestamp, status: i32 },
    Over(Verdict),
}

impl Machines {
    fn boot(&self, node: &str) -> Boot {
        Boot { boot_id: self.reboots.get(node).unwrap_or(&0).to_string(), ..Boot::default() }
    }

    pub(crate) fn cut_power(&mut self, node: &str) {
        *self.reboots.entry(node.to_owned()).or_default() += 1;
        self.records.retain(|(on, _), _| on != node);
    }
}

/// The nodes, as the owner of one epoch reaches them, or a worker, which has no epoch.
pub(crate) struct Nodes(pub(crate) Arc<World>, pub(crate) Option<i64>);

impl Nodes {
    fn expect_not_ahead(&self, node: &str, history: &History) {
        let state = self.0.state();
        let latest = state.machines.latest.get(node).copied().unwrap_or_default();
        assert!(
            self.1 != Some(state.tables.epoch) || !history.lacks(latest, 0),
            "a whole journal was taken for a backup's"
        );
    }

    /// One look at the attempt's record, which starts it if there is none. None while it runs.
    fn visit(&self, attempt: &Attempt, approach: Approach, is_killed: bool) -> Option<Outcome> {
        let uid = &attempt.plan.node(attempt.on).uid;
        let (now, key, duration) = (self.0.now(), (uid.clone(), attempt.id.number), self.0.span(9000));
        let state = &mut *self.0.state();
        let boot = state.machines.boot(uid);
        if attempt.boot.as_deref() != Some(&boot) {
            let verdict = if approach == Approach::Start || attempt.boot.is_none() {
                Verdict::WrongBoot
            } else {
                Verdict::Lost
            };
            return Some(Outcome { boot: Some(Arc::new(boot)), ..Outcome::new(verdict) });
        }
        let claim = state.machines.records.entry(key).or_insert_with(|| {
            if is_killed || approach == Approach::ResumeOrCancel {
                return Claim::Over(Verdict::Cancelled);
            }
            let committed =
                state.tables.events().filter(|event| matches!(event, Event::AttemptStarted { .. })).count();
            assert!(attempt.id.number <= committed as u64, "an attempt reached its node before its commit");
            let is_inherited = Some(state.tables.start_epochs[attempt.id.number as usize - 1]) < self.1;
            let follows_a_stop = state.tables.stopped_in.is_some_and(|epoch| Some(epoch) < self.1);
            assert!(
                !(is_inherited
                    && follows_a_stop
                    && state.tables.first_attempts().contains_key(&attempt.id.number)),
                "a task's first command was delivered after a stop and a takeover"
            );
            let latest = state.machines.latest.entry(uid.clone()).or_default();
            *latest = attempt.started_at.max(*latest);
            let status = if state.chance.u8(..self.0.climate.fails_once_in) == 0 {
                state.chance.i32(1..100)
            } else {
                0
            };
            state.machines.runs.entry(attempt.id.number).or_default().push(status);
            let [on, works_for] =
                [attempt.on, attempt.node].map(|node| attempt.plan.node(node).target.address());
            let (action, ended) = (Arc::clone(&attempt.action), now + duration);
            let seen = SeenCommand { action, on, works_for, began: now, ended, has_passed: status == 0 };
            state.machines.commands.insert(attempt.id.number, seen);
            Claim::Runs { until: ended, status }
        });
        match *claim {
            Claim::Runs { until, status } if until <= now => {
                let data = json!({"rc": status, "changed": true}).as_object().cloned().map(Arc::new);
                return Some(Outcome {
                    data: data.filter(|_| attempt.action.task_type.starts_with("ansible.")),
                    ..Outcome::exited(status)
                });
            }
            Claim::Runs { .. } if is_killed => {
                *claim = Claim::Over(Verdict::Killed);
                let seen = state.machines.commands.get_mut(&attempt.id.number).unwrap();
                (seen.ended, seen.has_passed) = (now, false);
            }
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
    async fn probe(&self, Login { plan, node, .. }: Login<'_>) -> Result<Boot, String> {
        self.0.travel().await;
        if self.0.strikes(Fault::LinkCut, 30) {
            Err("no route".into())
        } else {
            Ok(self.0.state().machines.boot(&plan.node(node).uid))
        }
    }

    async fn run(
        &self,
        attempt: &Attempt,
        mut approach: Approach,
        history: Option<&History>,
        Interruptions { kill, .. }: &Interruptions,
    ) -> Result<Outcome, Ahead> {
        let started_in = self.0.state().tables.start_epochs[attempt.id.number as usize - 1];
        assert!(
            self.1.is_none_or(|epoch| started_in <= epoch),
            "a deposed owner took up its successor's attempt"
        );
        loop {
            self.0.travel().await;
            if self.0.strikes(Fault::LinkCut, 40) {
                self.0.dawdle(30_000).await;
            }
            if self.0.strikes(Fault::NodeLost, 60) {
                return Ok(Outcome {
                    may_be_alive: approach != Approach::Start,
                    ..Outcome::new(Verdict::Unreachable)
                });
            }
            if let Some(history) = history {
                self.expect_not_ahead(&attempt.plan.node(attempt.on).uid, history);
            }
            if let Some(outcome) = self.visit(attempt, approach, kill.is_cancelled()) {
                self.0.travel().await;
                return Ok(outcome);
            }
            approach = Approach::Resume;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    async fn is_ahead(&self, login: Login<'_>, history: &History, _: Option<&Attempt>) -> bool {
        self.0.travel().await;
        self.expect_not_ahead(&login.plan.node(login.node).uid, history);
        false
    }

    fn forget(&self, attempt: &Attempt) {
        let state = self.0.state();
        let starts = |event: &&Event| matches!(event, Event::AttemptStarted { .. });
        let start = state.tables.events().filter(starts).nth(attempt.id.number as usize - 1).unwrap();
        let mut later = state.tables.events().skip_while(|&event| !std::ptr::eq(event, start));
        let is_dead = later.find_map(|event| match event {
            Event::AttemptEnded { node, outcome } if *node == attempt.node => Some(!outcome.may_be_alive),
            _ => None,
        });
        assert_eq!(is_dead, Some(true), "an attempt was forgotten before it was known to be over");
    }

    async fn flush(&self) {}

    async fn peek(&self, _: &Record) -> Result<String, String> {
        unreachable!("a runner does not read live output")
    }

    async fn kill_stray(&self, _: &Whereabouts) -> bool {
        unreachable!("a runner leaves strays to its process")
    }
}
