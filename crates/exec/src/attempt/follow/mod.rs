//! Sees one script to its end, over as many connections as that takes.

mod visit;

use std::time::Duration;

use drover_model::{Boot, Outcome, Program, Timestamp, Verdict};
use tokio::time::{sleep, timeout};

use super::{Finished, Run, Script, Step, Why, failure, now, reach};
use crate::Entry;
use crate::link::{Broken, Link, Loan, LoginError, Obstacle, Route};
use crate::settings::seconds;

/// How long a waiting script keeps its connection when others need the room.
const TENURE: Duration = Duration::from_secs(1);
/// How long a kill waits for a connection.
const KILL_PATIENCE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// Why a visit ended without a finished script.
pub(super) enum Break {
    Settled(Outcome),
    Broken,
    CrowdedOut,
}

impl From<Outcome> for Break {
    fn from(outcome: Outcome) -> Self {
        Self::Settled(outcome)
    }
}

impl From<Broken> for Break {
    fn from(_: Broken) -> Self {
        Self::Broken
    }
}

/// How far the start has got, for all that this process knows.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Delivery {
    Unsent,
    Unsure,
    Recorded,
}

pub(super) struct Follower<'a> {
    run: &'a Run<'a>,
    id: String,
    route: Route,
    /// Whether the script may only run on the boot that the attempt was started for.
    is_tied_to_boot: bool,
    script: Script,
    deadline: Option<Timestamp>,
    delivery: Delivery,
    /// Since when the node has not answered.
    outage: Option<Timestamp>,
}

impl<'a> Follower<'a> {
    pub(super) fn new(
        run: &'a Run<'a>,
        id: String,
        route: Route,
        is_tied_to_boot: bool,
        script: Script,
    ) -> Self {
        let own_limit = script.time_limit.map(|limit| run.attempt.started_at + limit);
        let deadline = run.attempt.deadline.into_iter().chain(own_limit).min();
        // No owner sends a start that names no boot.
        let is_unsent = run.entry == Entry::Start || is_tied_to_boot && run.attempt.boot.is_none();
        let delivery = if is_unsent { Delivery::Unsent } else { Delivery::Unsure };
        Self { run, id, route, is_tied_to_boot, script, deadline, delivery, outage: None }
    }

    pub(super) async fn see_through(mut self) -> Step<Finished> {
        if self.script.text.contains('\0') {
            return Err(failure("a command or an argument holds a NUL"));
        }
        let mut pause = FIRST_PAUSE;
        let mut last_chances = 2;
        loop {
            let error = match self.connect().await {
                Err(error) => error,
                Ok(link) => {
                    let is_other_boot = self.differs(&link, |boot| &boot.boot_id);
                    let boot = (is_other_boot || self.is_other_login(&link)).then(|| link.boot.clone());
                    match self.visit(&link, is_other_boot).await {
                        Ok(finished) => return Ok(Finished { boot, ..finished }),
                        Err(Break::Settled(outcome)) => return Err(Outcome { boot, ..outcome }),
                        Err(Break::CrowdedOut) => {
                            drop(link);
                            pause = self.rest(pause.max(TENURE)).await;
                            continue;
                        }
                        // One broken connection does not show that the node is out of reach.
                        Err(Break::Broken) if last_chances > 0 => {
                            last_chances -= u32::from(self.is_out_of_time());
                            drop(link);
                            pause = self.rest(pause).await;
                            continue;
                        }
                        Err(Break::Broken) => {
                            LoginError { kind: Obstacle::Unreachable, cause: Broken.to_string() }
                        }
                    }
                }
            };
            self.judge_outage(error)?;
            pause = self.rest(pause).await;
        }
    }

    /// Whether the connection leads elsewhere than the attempt was started for.
    fn differs(&self, link: &Link, part: fn(&Boot) -> &String) -> bool {
        self.is_tied_to_boot && self.run.attempt.boot.as_deref().map(part) != Some(part(&link.boot))
    }

    fn is_other_login(&self, link: &Link) -> bool {
        self.differs(link, |boot| &boot.home)
    }

    async fn connect(&self) -> Result<Loan, LoginError> {
        let given_up = async {
            self.run.kill.cancelled().await;
            sleep(if self.delivery == Delivery::Unsent { Duration::ZERO } else { KILL_PATIENCE }).await;
        };
        tokio::select! {
            biased;
            loan = self.run.pool.lend(&self.route) => loan,
            () = given_up => Err(LoginError { kind: Obstacle::Unreachable, cause: "no connection".to_owned() }),
        }
    }

    /// Returns the next pause.
    async fn rest(&self, pause: Duration) -> Duration {
        let _cut_short = timeout(pause, self.interruption()).await;
        (pause * 2).min(LONGEST_PAUSE)
    }

    async fn interruption(&self) -> Why {
        tokio::select! {
            biased;
            () = self.run.kill.cancelled() => Why::Kill,
            () = reach(self.deadline) => Why::Deadline,
        }
    }

    fn interrupted(&self) -> Option<Why> {
        let is_late = self.deadline.is_some_and(|deadline| now() >= deadline);
        self.run.kill.is_cancelled().then_some(Why::Kill).or(is_late.then_some(Why::Deadline))
    }

    fn is_out_of_time(&mut self) -> bool {
        let since = *self.outage.get_or_insert_with(now);
        self.interrupted().is_some()
            || self.deadline.is_none() && now().since(since) >= seconds(self.run.settings().reconnect_seconds)
    }

    /// Ok if the node is worth another try.
    fn judge_outage(&mut self, error: LoginError) -> Step<()> {
        let may_be_alive = self.delivery != Delivery::Unsent;
        let is_graph = matches!(self.run.attempt.plan.program, Program::Graph(_));
        let outcome = match error.kind {
            _ if self.run.kill.is_cancelled() && may_be_alive => {
                Outcome::because(Verdict::Killed, format!("killed, but the node did not confirm it: {error}"))
            }
            _ if self.run.kill.is_cancelled() => Why::Kill.outcome(),
            Obstacle::Sudo(_) if !may_be_alive => failure(error.cause),
            Obstacle::Sudo(_) | Obstacle::Refused => Outcome::because(Verdict::Unreachable, error.cause),
            _ if self.is_out_of_time() || !(is_graph || may_be_alive || !self.is_tied_to_boot) => {
                Outcome::because(Verdict::Unreachable, error.cause)
            }
            _ => return Ok(()),
        };
        Err(Outcome { may_be_alive, ..outcome })
    }
}
