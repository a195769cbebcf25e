//! Answers one call of an owner.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use drover_access::Values;
use drover_model::{NodeIx, Plan};
use drover_transport::attempt::SteadyClock;
use drover_transport::{Ahead, Blobs, History, Interruptions, Login};
use serde_json::value::RawValue;
use tokio_util::sync::CancellationToken;

use super::files::fetching_from;
use super::{Owner, Worker};
use crate::excerpt::Finding;
use crate::messages::{Reply, Request, WireLogin, json};

pub(super) struct CallHandle {
    pub(super) kill: CancellationToken,
    /// The owner has let go of it, or their session has ended.
    pub(super) dropped: CancellationToken,
}

impl Worker {
    pub(super) fn take_call(
        self: &Arc<Self>,
        owner: &Arc<Owner>,
        id: u64,
        request: Request,
        credentials: Option<Arc<Values>>,
    ) {
        let (interruptions, dropped) = (Interruptions::default(), owner.session.ended.child_token());
        owner
            .calls
            .lock()
            .insert(id, CallHandle { kill: interruptions.kill.clone(), dropped: dropped.clone() });
        let (worker, owner) = (Arc::clone(self), Arc::clone(owner));
        tokio::spawn(async move {
            let serve = async {
                let answer = match worker.borrow(&request, credentials) {
                    Ok(()) => {
                        fetching_from(&owner.session, worker.answer(&owner, request, &interruptions)).await
                    }
                    Err(cause) => Err(cause),
                };
                let (payload, offer) = match answer.map(|answer| owner.session.payload(&answer)) {
                    Ok((payload, offer)) => (Ok(payload), offer),
                    Err(cause) => {
                        (Err(format!("on the worker {}: {cause}", worker.post.identity().name)), None)
                    }
                };
                owner.session.send(&Reply::Answer(id, payload));
                if offer.is_some() {
                    std::future::pending::<()>().await;
                }
            };
            dropped.run_until_cancelled(serve).await;
            owner.calls.lock().remove(&id);
        });
    }

    fn borrow(&self, request: &Request, credentials: Option<Arc<Values>>) -> Result<(), String> {
        let Some((access, values)) =
            request.target().and_then(|target| target.access.as_ref()).zip(credentials)
        else {
            return Ok(());
        };
        self.credentials.borrow(access, Arc::unwrap_or_clone(values)).map_err(|error| error.to_string())
    }

    async fn answer(
        &self,
        owner: &Owner,
        request: Request,
        interruptions: &Interruptions,
    ) -> Result<Box<RawValue>, String> {
        let executor = &self.executor;
        let history_of = |deployment| -> Result<Arc<History>, String> {
            owner
                .histories
                .lock()
                .get(&deployment)
                .cloned()
                .ok_or_else(|| "it lacks the deployment's history".to_owned())
        };
        Ok(match request {
            Request::Probe(login) => json(&executor.probe(only_login(&plan_of(login))).await),
            Request::IsAhead { login, deployment, running } => {
                let (plan, history) = (plan_of(login), history_of(deployment)?);
                let running = running.map(|excerpt| excerpt.into_attempt(RawValue::NULL.to_owned()));
                json(&executor.is_ahead(only_login(&plan), &history, running.as_ref()).await)
            }
            Request::Run { attempt, approach, has_history, is_killed, now } => {
                self.attempts.fetch_add(1, Ordering::Relaxed);
                if is_killed {
                    interruptions.kill.cancel();
                }
                let clock = SteadyClock::set_to(now);
                let history = has_history.then(|| history_of(attempt.id.deployment)).transpose()?;
                let parameters =
                    attempt.parameters.read(|digest, index| self.files.piece(digest, index)).await?;
                let (_turn, attempt) = (self.turns.take(attempt.id).await, attempt.into_attempt(parameters));
                let ran =
                    clock.govern(executor.run(&attempt, approach, history.as_deref(), interruptions)).await;
                json(&ran.map_or_else(|Ahead { uid }| Finding::Ahead(uid), Finding::from))
            }
            Request::Peek(record) => json(&executor.peek(&record).await),
            Request::KillStray(stray) => json(&executor.kill_stray(&stray).await),
            Request::Examine(target) => json(&executor.examine(&target).await),
            Request::Flush => json(&executor.flush().await),
        })
    }
}

fn plan_of(login: WireLogin) -> Plan {
    Plan { nodes: vec![login.into()], ..Plan::empty() }
}

fn only_login(plan: &Plan) -> Login<'_> {
    Login { plan, node: NodeIx(0), run_as: plan.nodes[0].target.run_as.as_deref() }
}
