//! What is done over one connection: look at the record, start the script if there is none, and wait. The same
//! steps serve a first start, a dropped link and a new owner.

use std::time::Duration;

use drover_model::{Outcome, Verdict};
use tokio::time::{sleep, timeout};

use super::follower::{Delivery, Follower, TENURE};
use crate::attempt::clock::now;
use crate::attempt::halt::{Halted, Interruption, halt};
use crate::attempt::output::{self, Stream};
use crate::attempt::script::{Finished, Starter, failure};
use crate::attempt::stage::{Break, is_quick, short_text, stage, unwritable};
use crate::executor::Approach;
use crate::link::{Broken, HASTE, Link, Listener, Loan, News, PATIENCE, Python, token};
use crate::settings::seconds;
use crate::sh::quote;

/// A connection that has been silent for longer is tried before a start is trusted to it.
const FRESH: Duration = Duration::from_secs(1);
/// Finds a script that was killed together with the processes that would have told.
const BACKSTOP: Duration = Duration::from_secs(60);
/// The time between looks where no news will come.
const POLL: Duration = Duration::from_millis(500);
/// A task type's own report is at the end of the output, and must survive the cap.
const MIN_HALF_CAP: usize = 16 << 10;
/// A result of this size waits for its turn to be fetched.
const LARGE_RESULT_BYTES: usize = 512 << 10;
/// How long the news of stored output may trail the exit status before the output is fetched without it.
const TRAILING: Duration = Duration::from_millis(20);

/// What the record says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Absent,
    Running,
    Ended(i32),
    Cancelled,
    /// Its processes are gone, and left no status.
    Vanished,
    /// Its outcome was committed, and its record emptied.
    Forgotten,
    Halting(Interruption),
}

/// One connection's view of the script.
struct Visit<'a> {
    link: &'a Loan,
    id: &'a str,
    news: Listener<'a>,
    /// Whether the node will tell of the script's end on this connection.
    will_hear: bool,
    /// The streams that are known to be complete, with their content if that came along.
    drained: Vec<(String, Option<Vec<u8>>)>,
}

fn cancelled() -> Outcome {
    Outcome::because(Verdict::Cancelled, "cancelled before it ran")
}

impl Follower<'_> {
    pub(super) async fn visit(&mut self, link: &Loan, is_other_boot: bool) -> Result<Finished, Break> {
        if (is_other_boot || self.is_other_login(link)) && self.delivery == Delivery::Unsent {
            let is_wanted = self.run.approach != Approach::ResumeOrCancel;
            return Err(if is_wanted { Outcome::new(Verdict::WrongBoot) } else { cancelled() }.into());
        }
        let id = self.id.clone();
        let mut visit =
            Visit { link, id: &id, news: link.listen(&id), will_hear: false, drained: Vec::new() };
        let is_first_start =
            self.delivery == Delivery::Unsent && self.script.inputs.iter().all(|input| is_quick(link, input));
        let mut state =
            if is_first_start && link.silence() < FRESH { State::Absent } else { self.look(link).await? };
        loop {
            state = match state {
                State::Cancelled => {
                    let why = self.interrupted().filter(|_| self.run.approach != Approach::ResumeOrCancel);
                    return Err(why.map_or_else(cancelled, Interruption::outcome).into());
                }
                State::Absent | State::Vanished | State::Ended(0 | 129..)
                    if self.script.reboots && is_other_boot =>
                {
                    return Ok(Finished::default());
                }
                State::Absent | State::Vanished if is_other_boot => {
                    let lost = Outcome::because(
                        Verdict::Lost,
                        "lost: the node has restarted, or is another machine",
                    );
                    return Err(self.with_output(&mut visit, lost).await);
                }
                State::Absent if self.is_other_login(link) => {
                    let lost =
                        Outcome::because(Verdict::Lost, "lost: its record is in the home of another login");
                    return Err(Outcome { may_be_alive: true, ..lost }.into());
                }
                // Going down ends a reboot's own command, perhaps before it has left a status.
                State::Vanished | State::Ended(0 | 129..) if self.script.reboots => {
                    self.await_shutdown(link).await?
                }
                State::Absent => self.begin(&mut visit).await?,
                State::Running => self.wait(&mut visit).await?,
                State::Ended(status) => {
                    return Ok(Finished { status, ..self.collect(&mut visit, true).await? });
                }
                State::Vanished => {
                    // Another owner may be between its claim and the claim's first line.
                    sleep(POLL).await;
                    let state = self.look(link).await?;
                    if state == State::Vanished { State::Halting(Interruption::Lost) } else { state }
                }
                State::Forgotten => {
                    // So may one be that cancels it.
                    sleep(POLL).await;
                    match self.look(link).await? {
                        State::Forgotten => return Err(self.found_ahead()),
                        state => state,
                    }
                }
                State::Halting(why) => self.end(&mut visit, why).await?,
            };
        }
    }

    async fn look(&mut self, link: &Link) -> Result<State, Broken> {
        let call = format!("look {}", self.id);
        let is_urgent =
            self.interrupted().is_some() || self.script.reboots || self.delivery == Delivery::Unsent;
        let answer = link.ask(&call, if is_urgent { HASTE } else { PATIENCE }).await?.answer;
        let state = match answer.split_once(' ').unwrap_or((&answer, "")) {
            ("absent", _) => State::Absent,
            ("running", _) => State::Running,
            ("cancelled", _) => State::Cancelled,
            ("forgotten", _) => State::Forgotten,
            ("ended", status) => status.parse().map_or(State::Vanished, State::Ended),
            ("halted", why) => State::Halting(Interruption::from_word(why).unwrap_or(Interruption::Lost)),
            _ => State::Vanished,
        };
        self.outage = None;
        if state != State::Absent {
            self.delivery = Delivery::Recorded;
        }
        Ok(state)
    }

    fn found_ahead(&self) -> Break {
        self.run.ahead.get_or_init(|| self.node);
        failure("the node is ahead of the journal").into()
    }

    /// Starts the script, unless it must not run any more.
    async fn begin(&mut self, visit: &mut Visit<'_>) -> Result<State, Break> {
        if let Some(history) = self.run.history
            && history.is_behind(visit.link).await?
        {
            return Err(self.found_ahead());
        }
        self.renew_lost_time();
        // The node counts the time for which this machine has slept, and the deployment's clock does not.
        let latest = now().max(std::time::SystemTime::now().into());
        let is_expired =
            latest.since(self.run.attempt.started_at) >= seconds(self.run.settings().claim_retention_seconds);
        if self.delivery == Delivery::Recorded || visit.will_hear {
            // A launcher that is stuck may have the start still before it.
            if visit.link.ask(&format!("cancel {}", visit.id), PATIENCE).await?.answer == "claimed" {
                return Ok(self.look(visit.link).await?);
            }
            return Err(Outcome::because(Verdict::Lost, "lost: its record was removed from the node").into());
        } else if is_expired {
            return Err(
                Outcome::because(Verdict::Lost, "lost: it is older than the node keeps claims").into()
            );
        } else if self.run.approach == Approach::ResumeOrCancel {
            // An earlier owner's start may still win the race for the claim, and is then awaited like any other.
            return match visit.link.ask(&format!("cancel {}", visit.id), PATIENCE).await?.answer.as_str() {
                "cancelled" => Ok(State::Cancelled),
                "unwritable" => Err(unwritable(visit.link).await),
                _ => Ok(self.look(visit.link).await?),
            };
        } else if let Some(why) = self.interrupted() {
            return Ok(State::Halting(why));
        }
        // Each delivery has files of its own, so that no other owner's can mix with them.
        let (id, token, mut puts) = (visit.id, token(), String::new());
        for (index, input) in self.script.inputs.iter().enumerate() {
            if let Some(text) = short_text(input) {
                puts += &format!("put {id} {token}.{index} {} && ", quote(&text));
                continue;
            }
            let name = format!("{id}.{token}.{index}");
            let is_in_place = self.script.is_in_place.as_deref().filter(|_| index == 0);
            tokio::select! {
                staged = stage(self.run, visit.link, &name, input, is_in_place) => staged?,
                why = self.interruption() => return Ok(State::Halting(why)),
            }
        }
        // Only a first delivery can be known not to have started.
        self.wants_current_login &= self.delivery == Delivery::Unsent;
        if self.wants_current_login {
            puts = format!("is_current {id} && {puts}");
        }
        self.delivery = Delivery::Unsure;
        visit.will_hear = true;
        self.send_start(visit.link, &token, &puts);
        Ok(State::Running)
    }

    /// `puts` are the calls that write its short inputs.
    fn send_start(&self, link: &Link, token: &str, puts: &str) {
        let (id, (out, err)) = (&self.id, self.streams());
        let half_cap = self.cap().div_ceil(2).max(MIN_HALF_CAP);
        let rest = format!("{out} {} {half_cap} {}", err.unwrap_or("''"), quote(&self.script.text));
        let is_handed_over = match &self.script.starter {
            Starter::Shell | Starter::ShellWithBash => false,
            Starter::Launcher => {
                link.tell_launcher(Python::Any, &format!("{puts}hand_over {id} {token} spawn {rest}"))
            }
            Starter::Fork { python, job } => {
                let call = format!(
                    "{puts}put {id} {token}.job {} && hand_over {id} {token} fork {rest}",
                    quote(job)
                );
                link.tell_launcher(Python::At(python), &call)
            }
        };
        if !is_handed_over {
            let shell = if matches!(self.script.starter, Starter::ShellWithBash) { "bash" } else { "sh" };
            link.tell(&format!("{puts}start {id} {token} {shell} {rest}"));
        }
    }

    async fn wait(&mut self, visit: &mut Visit<'_>) -> Result<State, Break> {
        if !visit.will_hear && self.interrupted().is_none() {
            visit.will_hear =
                visit.link.ask(&format!("watch {}", visit.id), PATIENCE).await?.answer.is_empty();
        }
        let crowded_out = async {
            sleep(if visit.will_hear { TENURE } else { Duration::ZERO }).await;
            self.run.pool.crowded_out(visit.link).await;
        };
        let news = tokio::select! {
            biased;
            news = visit.news.next() => Some(news?),
            why = self.interruption() => return Ok(State::Halting(why)),
            () = crowded_out => return Err(Break::CrowdedOut),
            () = sleep(if visit.will_hear && !self.script.reboots { BACKSTOP } else { POLL }) => None,
        };
        match news {
            Some(News::Exited(status)) => {
                (self.delivery, self.outage) = (Delivery::Recorded, None);
                // Another owner may have signalled it, which only the record shows.
                if status >= 125
                    && let halting @ State::Halting(_) = self.look(visit.link).await?
                {
                    return Ok(halting);
                }
                return Ok(State::Ended(status));
            }
            Some(News::Unwritable) => return Err(unwritable(visit.link).await),
            Some(News::Outdated) if self.wants_current_login => {
                (self.delivery, self.wants_current_login) = (Delivery::Unsent, false);
                return Err(Break::Outdated);
            }
            Some(News::Drained { stream, content }) => visit.drained.push((stream, content)),
            Some(News::Orphaned) => {
                visit.will_hear = false;
                if matches!(self.script.starter, Starter::Launcher | Starter::Fork { .. }) {
                    self.script.starter = Starter::Shell;
                }
            }
            Some(News::Changed) => (visit.will_hear, self.delivery) = (false, Delivery::Recorded),
            Some(News::Outdated) | None => {}
        }
        Ok(self.look(visit.link).await?)
    }

    /// Looks again and again, because only traffic shows that the other end of a connection is gone.
    async fn await_shutdown(&mut self, link: &Loan) -> Result<State, Break> {
        tokio::select! {
            biased;
            why = self.interruption() => Err(match why {
                Interruption::Deadline => Outcome::because(Verdict::TimedOut, "timed out: the node did not reboot").into(),
                _ => why.outcome().into(),
            }),
            () = self.run.pool.crowded_out(link) => Err(Break::CrowdedOut),
            () = sleep(POLL) => Ok(self.look(link).await?),
        }
    }

    async fn end(&mut self, visit: &mut Visit<'_>, why: Interruption) -> Result<State, Break> {
        if self.delivery == Delivery::Unsent {
            return Err(why.outcome().into());
        }
        let outcome =
            match halt(visit.link, visit.id, why, seconds(self.run.settings().kill_grace_seconds)).await? {
                Halted::Ended(status) => return Ok(State::Ended(status)),
                Halted::NeverRan => return Err(why.outcome().into()),
                Halted::Dead => why.outcome(),
                Halted::MayBeAlive => {
                    let cause = format!("{}, but could not be confirmed dead", why.outcome().explanation());
                    Outcome { may_be_alive: true, cause: Some(cause), ..why.outcome() }
                }
            };
        Err(self.with_output(visit, outcome).await)
    }

    /// The verdict stands even if the connection breaks now.
    async fn with_output(&self, visit: &mut Visit<'_>, outcome: Outcome) -> Break {
        let Finished { stdout, stderr, .. } = self.collect(visit, false).await.unwrap_or_default();
        Outcome { output: stdout + &stderr, ..outcome }.into()
    }

    fn streams(&self) -> (&'static str, Option<&'static str>) {
        let (out, err) = if self.script.is_private { ("private.out", "private.err") } else { ("out", "err") };
        (out, self.script.is_captured.then_some(err))
    }

    fn cap(&self) -> usize {
        let settings = self.run.settings();
        (if self.script.is_captured { settings.max_result_bytes } else { settings.max_output_bytes }).get()
            as usize
    }

    async fn collect(&self, visit: &mut Visit<'_>, has_ended: bool) -> Result<Finished, Broken> {
        let (out, err) = self.streams();
        let out = self.stream(visit, out, has_ended).await?;
        let err = match err {
            Some(err) => self.stream(visit, err, has_ended).await?,
            None => Some(Stream::default()),
        };
        let is_uncollected = out.is_none() || err.is_none();
        let (out, err) = (out.unwrap_or_default(), err.unwrap_or_default());
        Ok(Finished {
            is_cut: [&out, &err].iter().any(|stream| stream.is_longer_than(self.cap())),
            is_incomplete: out.lacks_end || err.lacks_end,
            is_uncollected,
            stdout: out.text,
            stderr: err.text,
            report: out.report,
            ..Finished::default()
        })
    }

    /// Large results take turns, or a fleet's would all be in memory at once. None if a kill comes first.
    async fn stream(
        &self,
        visit: &mut Visit<'_>,
        name: &str,
        has_ended: bool,
    ) -> Result<Option<Stream>, Broken> {
        let most = self.script.is_captured.then_some(LARGE_RESULT_BYTES);
        if let Some(stream) = visit.stream(name, has_ended, most).await? {
            return Ok(Some(stream));
        }
        let _turn = tokio::select! {
            biased;
            () = self.run.kill.cancelled() => return Ok(None),
            turn = self.run.pool.large_results.acquire() => turn,
        };
        visit.stream(name, has_ended, None).await
    }
}

impl Visit<'_> {
    /// A stream that is empty, or that came with the news of its end, costs no round trip. None if it has more
    /// than `most` bytes.
    async fn stream(
        &mut self,
        name: &str,
        has_ended: bool,
        most: Option<usize>,
    ) -> Result<Option<Stream>, Broken> {
        loop {
            let drained = self.drained.iter().find(|(stream, _)| stream == name).map(|(_, content)| content);
            if let Some(Some(content)) = drained {
                return Ok(Some(output::digest(content)));
            }
            let may_grow = drained.is_none();
            if may_grow
                && self.will_hear
                && let Ok(news) = timeout(TRAILING, self.news.next()).await
            {
                if let News::Drained { stream, content } = news? {
                    self.drained.push((stream, content));
                }
                continue;
            }
            return output::fetch_up_to(most, self.link, self.id, name, has_ended && may_grow).await;
        }
    }
}
