//! Ends what is left of an attempt: TERM, a grace period, KILL.

use std::time::{Duration, Instant};

use drover_model::{Outcome, Verdict};

use crate::link::{Broken, HASTE, Link};

/// How long a process may outlive KILL, as one does that is stuck in the kernel, before it counts as alive.
const KILL_LIMIT: Duration = Duration::from_secs(5);

/// The reason goes into the record, so that an owner who takes over in mid-halt comes to the same verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interruption {
    Deadline,
    Kill,
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halted {
    NeverRan,
    /// It had ended by itself, with this status.
    Ended(i32),
    Dead,
    MayBeAlive,
}

impl Interruption {
    fn word(self) -> &'static str {
        match self {
            Self::Deadline => "deadline",
            Self::Kill => "kill",
            Self::Lost => "lost",
        }
    }

    pub(super) fn from_word(word: &str) -> Option<Self> {
        [Self::Deadline, Self::Kill, Self::Lost].into_iter().find(|why| why.word() == word)
    }

    pub(super) fn outcome(self) -> Outcome {
        match self {
            Self::Deadline => Outcome::because(Verdict::TimedOut, "timed out"),
            Self::Kill => Outcome::because(Verdict::Killed, "killed"),
            Self::Lost => {
                Outcome::because(Verdict::Lost, "lost: its process is gone, and left no exit status")
            }
        }
    }
}

pub async fn halt(link: &Link, id: &str, why: Interruption, grace: Duration) -> Result<Halted, Broken> {
    let began = Instant::now();
    let mut signal = "TERM";
    loop {
        let reply = link.ask(&format!("halt {id} {} {signal}", why.word()), HASTE).await?;
        match reply.answer.split_once(' ').unwrap_or((&reply.answer, "")) {
            ("cancelled", _) => return Ok(Halted::NeverRan),
            ("dead", _) => return Ok(Halted::Dead),
            ("ended", status) => return status.parse().map(Halted::Ended).map_err(|_| Broken),
            _ if signal == "KILL" && began.elapsed() > grace + KILL_LIMIT => return Ok(Halted::MayBeAlive),
            _ => {}
        }
        let pause = began.elapsed().min(Duration::from_millis(400));
        tokio::time::sleep(if signal == "KILL" { pause / 8 } else { pause }).await;
        // Signal 0 only looks, because a second TERM could cut short a handler of the first.
        signal = if began.elapsed() < grace { "0" } else { "KILL" };
    }
}
