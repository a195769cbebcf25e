//! Sees one script to its end, over as many connections as that takes.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use drover_model::{Outcome, Record, Verdict};
use tokio::time::{sleep, timeout};

use super::follower::{Delivery, Follower, TENURE};
use crate::attempt::clock::now;
use crate::attempt::halt::Interruption;
use crate::attempt::script::{Finished, OrOutcome, failure};
use crate::attempt::stage::Break;
use crate::link::{Broken, Loan, LoginError, Obstacle};
use crate::settings::seconds;

/// How long a kill waits for a connection.
const KILL_PATIENCE: Duration = Duration::from_secs(30);
/// How long a script that has given up its connection may go without a look.
const LONGEST_ABSENCE: Duration = Duration::from_secs(60);
const PAUSES: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(3))
    .without_max_times();

impl Follower<'_> {
    pub(super) async fn see_through(mut self) -> OrOutcome<Finished> {
        if self.script.text.contains('\0') {
            return Err(failure("a command or an argument holds a NUL"));
        }
        let mut finished = self.persist().await;
        if let Err(outcome @ Outcome { may_be_alive: true, .. }) = &mut finished {
            let boot = self.run.attempt.boot.clone().filter(|_| self.is_tied_to_boot);
            outcome
                .strays
                .push((self.node, Record { name: self.id, target: self.route.target().clone(), boot }));
        }
        finished
    }

    async fn persist(&mut self) -> OrOutcome<Finished> {
        let (mut pauses, mut last_chances) = (PAUSES.build(), 2);
        loop {
            let mut pause = pauses.next().unwrap_or_default();
            match self.connect().await {
                Err(error) => self.judge_outage(error)?,
                Ok(link) => {
                    let is_other_boot = self.differs(&link, |boot| &boot.boot_id);
                    let boot = (is_other_boot || self.is_other_login(&link)).then(|| link.boot.clone());
                    match self.visit(&link, is_other_boot).await {
                        Ok(finished) => return Ok(Finished { boot, ..finished }),
                        Err(Break::Settled(outcome)) => return Err(Outcome { boot, ..outcome }),
                        Err(Break::Outdated) => {
                            self.run.pool.renew(&link).await;
                            continue;
                        }
                        // A command that has run for long is not worth a login every few seconds.
                        Err(Break::CrowdedOut) => {
                            pause =
                                (now().since(self.run.attempt.started_at) / 2).clamp(TENURE, LONGEST_ABSENCE)
                        }
                        // One broken connection does not show that the node is out of reach.
                        Err(Break::Broken) if last_chances > 0 => {
                            last_chances -= u32::from(self.is_out_of_time())
                        }
                        Err(Break::Broken) => self.judge_outage(LoginError {
                            kind: Obstacle::Unreachable,
                            cause: Broken.to_string(),
                        })?,
                    }
                }
            }
            let _cut_short = timeout(pause, self.interruption()).await;
        }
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

    fn is_out_of_time(&mut self) -> bool {
        let since = *self.outage.get_or_insert_with(now);
        self.interrupted().is_some()
            || self.deadline.is_none() && now().since(since) >= seconds(self.run.settings().reconnect_seconds)
    }

    /// Ok if the node is worth another try.
    fn judge_outage(&mut self, error: LoginError) -> OrOutcome<()> {
        let may_be_alive = self.delivery != Delivery::Unsent;
        // A playbook takes a host that does not answer for unreachable, unless something of its task has run.
        let has_begun = may_be_alive || !self.is_tied_to_boot;
        let is_worth_waiting = has_begun || !self.run.attempt.action.is_of_a_playbook();
        let outcome = match error.kind {
            _ if self.run.kill.is_cancelled() && may_be_alive => {
                Outcome::because(Verdict::Killed, format!("killed, but the node did not confirm it: {error}"))
            }
            _ if self.run.kill.is_cancelled() => Interruption::Kill.outcome(),
            Obstacle::Sudo(_) if !may_be_alive => failure(error.cause),
            Obstacle::Sudo(_) | Obstacle::Refused => Outcome::because(Verdict::Unreachable, error.cause),
            _ if self.is_out_of_time() || !is_worth_waiting => {
                Outcome::because(Verdict::Unreachable, error.cause)
            }
            _ => return Ok(()),
        };
        Err(Outcome { may_be_alive, ..outcome })
    }
}
