//! Sees an attempt to its end, through as many workers as that takes.

use std::sync::Arc;
use std::time::Duration;

use drover_access::Account;
use drover_model::{Attempt, Outcome, Record, Verdict};
use drover_transport::attempt::{now, reach};
use drover_transport::{Ahead, Approach, History, Interruptions};
use tokio::time::sleep;

use super::peer::{Peer, Unanswered};
use super::zone::WorkerCriteria;
use super::{Dispatcher, machine_of};
use crate::excerpt::{Excerpt, Finding};
use crate::messages::Request;
use crate::session::{Offer, Source};

/// How long a kill waits for a worker, and the least that a stop does.
const LAST_WAIT: Duration = Duration::from_secs(5);

impl Dispatcher {
    pub(super) async fn run_in(
        &self,
        zone: &str,
        attempt: &Attempt,
        mut approach: Approach,
        history: Option<&History>,
        interruptions: &Interruptions,
    ) -> Result<Outcome, Ahead> {
        let (node, mut attempt) = (attempt.plan.node(attempt.on), attempt.clone());
        let boot = attempt.boot.clone();
        loop {
            let is_unsent = approach == Approach::Start;
            let machine_id = machine_of(&node.target, boot.as_deref()).filter(|_| !is_unsent);
            let waiting_since = now();
            let peer = tokio::select! {
                biased;
                peer = self.await_worker_for(zone, WorkerCriteria { node: &node.uid, machine_id }) => peer,
                outcome = self.give_up(zone, &attempt, is_unsent, interruptions) => return Ok(outcome),
            };
            if is_unsent {
                attempt.deadline = attempt.deadline.map(|deadline| deadline + now().since(waiting_since));
            }
            match self.run_through(&peer, &attempt, approach, history, interruptions).await {
                Ok(ended) => return ended,
                Err(Unanswered::Failed(cause)) if is_unsent => {
                    return Ok(Outcome::because(Verdict::Failed, cause));
                }
                Err(Unanswered::Failed(cause)) => {
                    return Ok(unconfirmed(&attempt, Verdict::Lost, format!("lost: {cause}")));
                }
                Err(Unanswered::Lost) => {}
            }
            // A start is sent exactly once. From here on it may have run, so no worker may conclude that it has not.
            if interruptions.stop.is_cancelled() {
                approach = Approach::ResumeOrCancel;
            } else if is_unsent {
                approach = Approach::Resume;
            }
        }
    }

    /// The outcome of an attempt that has no worker, once its deployment waits no longer.
    async fn give_up(
        &self,
        zone: &str,
        attempt: &Attempt,
        is_unsent: bool,
        interruptions: &Interruptions,
    ) -> Outcome {
        let Interruptions { stop, kill } = interruptions;
        let killed = async {
            kill.cancelled().await;
            sleep(LAST_WAIT).await;
        };
        let overdue = async {
            stop.cancelled().await;
            if !is_unsent {
                let limit = attempt.deadline.unwrap_or(now() + self.reconnect_limit);
                reach(Some(limit.max(now() + LAST_WAIT))).await;
            }
        };
        let (verdict, word) = tokio::select! {
            biased;
            () = killed => (Verdict::Killed, "killed, but that is not confirmed"),
            () = overdue => (Verdict::Lost, "lost"),
        };
        match is_unsent {
            true => Outcome::because(
                Verdict::Cancelled,
                format!("cancelled before it ran: zone {zone} has no worker"),
            ),
            false => unconfirmed(attempt, verdict, format!("{word}: no worker of zone {zone} can reach it")),
        }
    }

    async fn run_through(
        &self,
        peer: &Peer,
        attempt: &Attempt,
        approach: Approach,
        history: Option<&History>,
        Interruptions { kill, .. }: &Interruptions,
    ) -> Result<Result<Outcome, Ahead>, Unanswered> {
        let target = &attempt.plan.node(attempt.on).target;
        let credentials = self.credentials_for(target).await.map_err(Unanswered::Failed)?;
        let _files = self.offer_files(peer, attempt).await.map_err(Unanswered::Failed)?;
        let (parameters, _long_parameters) = peer.session.payload(&attempt.action.parameters);
        history.inspect(|history| peer.share(history));
        let request = Request::Run {
            attempt: Excerpt::new(attempt, parameters),
            approach,
            has_history: history.is_some(),
            is_killed: kill.is_cancelled(),
            now: now(),
        };
        let mut outcome = match peer.call(request, credentials.clone(), Some(kill)).await? {
            Finding::Ahead(uid) => return Ok(Err(Ahead { uid })),
            Finding::Ended(outcome) => outcome.into_outcome(attempt).unwrap_or_else(|| {
                unconfirmed(
                    attempt,
                    Verdict::Lost,
                    "lost: its worker has named a record of another attempt".to_owned(),
                )
            }),
        };
        // The worker does not know Vault's passwords.
        if let Some(values) = credentials {
            outcome.cause.iter_mut().chain([&mut outcome.output]).for_each(|text| values.mask().hide(text));
        }
        Ok(Ok(outcome))
    }

    async fn offer_files(&self, peer: &Peer, attempt: &Attempt) -> Result<Vec<Offer>, String> {
        let mut offers = Vec::new();
        for parcel in if self.simulates { Vec::new() } else { drover_exec::parcels(&attempt.action) } {
            let source = match parcel.original {
                Some(original) => Source::Original(original, self.account_of(attempt).await?),
                None => Source::Stored(Arc::clone(&self.blobs)),
            };
            offers.push(peer.session.offer(parcel.blob.digest, source));
        }
        Ok(offers)
    }

    async fn account_of(&self, attempt: &Attempt) -> Result<Account, String> {
        Ok(self.credentials.rights_for(&attempt.plan.node(attempt.on).target).await?.account)
    }
}

/// Any of the attempt's records may have a command that is alive.
fn unconfirmed(attempt: &Attempt, verdict: Verdict, cause: String) -> Outcome {
    let own = attempt.record();
    let records = drover_exec::records(&Excerpt::as_seen_by_a_worker(attempt)).into_iter();
    let parts = records.filter(|(_, name)| *name != own.name).map(|(route, name)| {
        let node = route.uid().and_then(|uid| attempt.plan.find_node(uid)).unwrap_or(attempt.on);
        (node, Record { name, target: route.target().clone(), boot: None })
    });
    let strays = parts.chain([(attempt.on, own.clone())]).collect();
    Outcome { may_be_alive: true, strays, ..Outcome::because(verdict, cause) }
}
