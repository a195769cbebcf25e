//! Waits until a deployment may begin: for its approvals, its time, its guards and its nodes.

use std::sync::Arc;
use std::time::Duration;

use drover_engine::Input;
use drover_guard::{Guards, Situation, until_next_minute};
use drover_model::{Hold, HoldKind, Ledger, Plan, Quorum, Timestamp};
use drover_store::{Admission, Lease};
use tokio::sync::Notify;

use crate::{RunError, Surroundings, patiently};

/// A new host of a guard counts against others after this long at the latest.
const AGE_OF_GUARDS: Duration = Duration::from_secs(5);

/// What an errand needs in order to wait for something outside its deployment.
#[derive(Clone)]
pub(crate) struct Waiter {
    pub(crate) surroundings: Arc<Surroundings>,
    pub(crate) lease: Lease,
    pub(crate) may_proceed: Arc<Notify>,
}

/// The deployment as its guards see it.
#[derive(Clone)]
pub(crate) struct Candidate {
    pub(crate) plan: Arc<Plan>,
    consulted: Vec<String>,
    has_begun: bool,
}

impl Candidate {
    pub(crate) fn of(ledger: &Ledger) -> Self {
        Self {
            plan: Arc::clone(ledger.plan()),
            consulted: ledger.guards_consulted().to_vec(),
            has_begun: ledger.has_begun(),
        }
    }

    /// That of a guard which was set, or whose host has joined, since the deployment was accepted.
    pub(crate) fn new_quorum(&self, guards: &Guards, hosts: &[&str]) -> Option<Quorum> {
        let terms = &self.plan.terms;
        let mut new =
            guards.over(hosts, &terms.overrides).filter(|guard| !self.consulted.contains(&guard.name));
        new.find_map(|guard| guard.quorum.clone()).filter(|_| terms.rolls_back.is_none())
    }
}

impl Waiter {
    pub(crate) async fn guards(&self, plan: &Plan) -> Result<Arc<Guards>, RunError> {
        self.surroundings.guards_for(plan, AGE_OF_GUARDS).await
    }

    pub(crate) fn announce(&self, announced: &mut String, reason: String) {
        if *announced != reason && !reason.is_empty() {
            tracing::info!("{reason}");
            self.surroundings.observer.blocked(&reason);
        }
        *announced = reason;
    }

    /// Until something has changed, or a window may have opened.
    pub(crate) async fn rest(&self, at_most: Duration) {
        let pause = until_next_minute(self.surroundings.clock.now()).min(at_most);
        _ = tokio::time::timeout(pause, self.may_proceed.notified()).await;
    }

    pub(crate) async fn await_admission(self, candidate: Candidate) -> Result<Input, RunError> {
        let (store, plan, mut announced) = (&self.surroundings.store, &candidate.plan, String::new());
        loop {
            let (guards, now) = (self.guards(plan).await?, self.surroundings.clock.now());
            let members =
                plan.members().map(|(_, node)| node.uid.as_str()).filter(|uid| guards.hosts.contains(*uid));
            if let Some(quorum) = candidate.new_quorum(&guards, &Vec::from_iter(members)) {
                patiently(|| store.stand_back(self.lease, &[], None)).await?;
                return Ok(Input::Quorum(quorum));
            }
            let (holds, changes) = self.closures(plan, &guards, now).await?;
            if !holds.is_empty() {
                patiently(|| store.stand_back(self.lease, &holds, changes)).await?;
                self.announce(&mut announced, Hold::reasons(&holds));
                self.rest(plan.terms.at.filter(|&at| at > now).map_or(Duration::MAX, |at| at.since(now)))
                    .await;
                continue;
            }
            match patiently(|| store.admission(self.lease.deployment)).await? {
                Admission::Admitted => return Ok(Input::Admit),
                Admission::Declined(reason) => return Ok(Input::Decline(reason)),
                Admission::Blocked(_) if !candidate.has_begun => return Ok(Input::Begin),
                Admission::Blocked(blocker) => self.announce(&mut announced, blocker.to_string()),
                Admission::Later => {}
            }
            self.may_proceed.notified().await;
        }
    }

    /// Why it is not due. While all its guards are closed it could only stand in the way of one who overrides them.
    async fn closures(
        &self,
        plan: &Plan,
        guards: &Guards,
        now: Timestamp,
    ) -> Result<(Vec<Hold>, Option<i64>), RunError> {
        if let Some(at) = plan.terms.at.filter(|&at| at > now) {
            return Ok((
                vec![Hold::new("schedule", HoldKind::Schedule, format!("it is scheduled for {at}"))],
                None,
            ));
        } else if guards.list.is_empty() || plan.terms.rolls_back.is_some() {
            return Ok(Default::default());
        }
        let (changes, freezes) = patiently(|| self.surroundings.store.freezes()).await?;
        let situation = Situation { now, freezes, ..Situation::default() };
        let exposed = Vec::from_iter(plan.exposed().into_iter().map(|node| &plan.node(node).uid));
        let closures: Option<_> =
            guards.over(&exposed, &plan.terms.overrides).map(|guard| guard.closure(&situation)).collect();
        Ok((closures.unwrap_or_default(), Some(changes)))
    }
}

impl Surroundings {
    /// A rehearsal passes all guards.
    pub(crate) async fn guards_for(&self, plan: &Plan, age: Duration) -> Result<Arc<Guards>, RunError> {
        match plan.terms.rehearsal {
            Some(_) => Ok(Arc::default()),
            None => self.guards.guards(age).await.map_err(RunError::Unprepared),
        }
    }
}
