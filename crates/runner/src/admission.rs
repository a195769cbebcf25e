//! Waits until a deployment may have its nodes: for its approvals, its time, its guards and its turn.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use drover_engine::Input;
use drover_guard::{Applicant, Guards, Situation, Standing, Unit, UnitKind, Wait, until_next_minute};
use drover_model::{Hold, HoldKind, Ledger, NodeIx, Plan, Quorum};
use drover_store::{Admission, Candidacy, Lease, Queue};
use tokio::sync::{Notify, watch};

use crate::{Dependencies, GuardFeed, RunError, patiently, room};

/// What an operation needs in order to wait for something outside its deployment.
#[derive(Clone)]
pub(crate) struct Waiter {
    pub(crate) dependencies: Arc<Dependencies>,
    pub(crate) lease: Lease,
    pub(crate) may_proceed: Arc<Notify>,
    pub(crate) guards: watch::Receiver<Arc<Guards>>,
    pub(crate) guard_feed: Option<Arc<GuardFeed>>,
}

/// A deployment that lacks its nodes.
pub(crate) struct Candidate {
    plan: Arc<Plan>,
    /// It has no units.
    applicant: Applicant,
    /// The members that it claims and has not ended.
    nodes: Vec<NodeIx>,
    has_begun: bool,
    /// If it has had its nodes before: the units that wait for a repair.
    yielded: Option<Vec<Vec<NodeIx>>>,
}

/// What the gate says of a deployment before it asks for its nodes.
enum Outlook {
    Due,
    Unapproved(Quorum),
    /// Holding its nodes would only keep out those who can go on: one that overrides its guards, or a repair.
    Stands(Standing, Vec<Hold>),
}

impl Candidate {
    pub(crate) fn of(ledger: &Ledger) -> Self {
        let mut nodes = ledger.plan().claimed();
        nodes.retain(|&node| !ledger.node(node).state.is_final());
        Self {
            plan: Arc::clone(ledger.plan()),
            applicant: room::applicant(ledger),
            nodes,
            has_begun: ledger.has_begun(),
            yielded: ledger.yielded().map(<[_]>::to_vec),
        }
    }

    /// The units for which it has yielded, or else one for each of its guards. A check asks only when it acts.
    fn units(&self, guards: &Guards) -> Vec<Unit> {
        let (plan, overrides) = (&*self.plan, &self.applicant.overrides);
        if let Some(units) = &self.yielded {
            let hosts =
                |nodes: &Vec<_>| guards.names(plan, nodes.clone()).into_iter().map(str::to_owned).collect();
            return units.iter().map(|nodes| Unit { hosts: hosts(nodes), ..Unit::default() }).collect();
        }
        let members = plan.members().map(|(node, _)| node).filter(|_| plan.terms.rehearsal.is_none());
        let (members, exposed) = (guards.names(plan, members), guards.names(plan, plan.exposed()));
        let visit = |guard: &drover_guard::Guard| {
            let kind = if exposed.iter().any(|host| guard.has(host)) {
                UnitKind::Changing
            } else {
                UnitKind::Harmless
            };
            Unit { visits: vec![guard.name.clone()], kind, ..Unit::default() }
        };
        guards.over(&members, overrides).map(visit).collect()
    }

    fn outlook(&self, guards: &Guards, mut situation: Situation) -> Outlook {
        let units = self.units(guards);
        situation.applicants = vec![Applicant { units: units.clone(), ..self.applicant.clone() }];
        let waits = guards.decide(&situation).pop().unwrap_or_default();
        let changing =
            Vec::from_iter(units.iter().zip(&waits).filter(|(unit, _)| unit.kind == UnitKind::Changing));
        let all = |is_so: fn(Wait) -> bool| {
            !changing.is_empty() && changing.iter().all(|(_, wait)| wait.is_some_and(is_so))
        };
        let standing = match guards.lacking_quorum(&waits) {
            Some(quorum) => return Outlook::Unapproved(quorum.clone()),
            None if self.yielded.is_some() && all(Wait::is_for_a_repair) => Standing::AwaitsRepair,
            // Nobody may get a rollback's hosts before it.
            None if self.yielded.is_none()
                && self.plan.terms.rolls_back.is_none()
                && all(Wait::is_for_an_opening) =>
            {
                Standing::Closed(changing.iter().flat_map(|(unit, _)| unit.visits.clone()).collect())
            }
            None => return Outlook::Due,
        };
        Outlook::Stands(standing, guards.holds(&situation, &units, &waits))
    }
}

impl Waiter {
    pub(crate) fn announce(&self, announced: &mut String, reason: String) {
        if *announced != reason && !reason.is_empty() {
            tracing::info!("{reason}");
            self.dependencies.observer.blocked(&reason);
        }
        *announced = reason;
    }

    /// Until something has changed, or a window may have opened.
    pub(crate) async fn rest(&mut self, at_most: Duration) {
        let pause = until_next_minute(self.dependencies.clock.now()).min(at_most);
        let is_timed = at_most < Duration::MAX || !self.guards.borrow().list.is_empty();
        tokio::select! {
            biased;
            () = self.may_proceed.notified() => {}
            Ok(()) = self.guards.changed() => {}
            () = tokio::time::sleep(pause), if is_timed => {}
        }
    }

    pub(crate) async fn await_admission(mut self, candidate: Candidate) -> Result<Input, RunError> {
        let (dependencies, lease, mut announced) =
            (Arc::clone(&self.dependencies), self.lease, String::new());
        let stand_back = async |standing: Option<Standing>, holds: Vec<Hold>, changes: Option<i64>| {
            patiently(|| dependencies.store.stand_back(lease, standing.as_ref(), &holds, changes)).await
        };
        let mut must_let_go = candidate.yielded.is_some();
        loop {
            if let Some(feed) = &self.guard_feed {
                patiently(|| feed.refresh()).await?;
            }
            let (guards, now) = (Arc::clone(&self.guards.borrow_and_update()), dependencies.clock.now());
            let (outlook, changes) = match self.queue(&guards).await? {
                Some(queue) => (candidate.outlook(&guards, queue.situation), Some(queue.changes)),
                None => (Outlook::Due, None),
            };
            let mut pause = Duration::MAX;
            let reason = match (outlook, candidate.plan.terms.at.filter(|&at| at > now)) {
                (Outlook::Unapproved(quorum), _) => {
                    stand_back(None, Vec::new(), None).await?;
                    return Ok(Input::Quorum(quorum));
                }
                (_, Some(at)) => {
                    let hold = Hold::new("schedule", HoldKind::Schedule, format!("it is scheduled for {at}"));
                    pause = at.since(now);
                    stand_back(None, vec![hold.clone()], None).await.map(|()| hold.reason)?
                }
                (Outlook::Stands(standing, holds), None) => {
                    stand_back(Some(standing), holds.clone(), changes)
                        .await
                        .map(|()| Hold::reasons(&holds))?
                }
                (Outlook::Due, None) => {
                    if must_let_go {
                        stand_back(Some(Standing::Due), Vec::new(), None).await?;
                    }
                    match self.ask_for_nodes(&candidate, &guards).await? {
                        Ok(input) => return Ok(input),
                        Err(reason) => reason,
                    }
                }
            };
            must_let_go = false;
            self.announce(&mut announced, reason);
            self.rest(pause).await;
        }
    }

    /// Gives the news for the engine, or why it has to wait.
    async fn ask_for_nodes(
        &self,
        candidate: &Candidate,
        guards: &Guards,
    ) -> Result<Result<Input, String>, RunError> {
        let (Candidate { plan, nodes, .. }, deployment) = (candidate, self.lease.deployment);
        let candidacy = || Candidacy {
            deployment,
            epoch: self.lease.epoch,
            plan,
            nodes,
            guards,
            now: self.dependencies.clock.now(),
        };
        Ok(match patiently(|| self.dependencies.store.admission(candidacy())).await? {
            Admission::Admitted => {
                let situation = self.queue(guards).await?.map(|queue| queue.situation).unwrap_or_default();
                let broken = HashSet::<_>::from_iter(guards.mendable(&situation, deployment));
                let first = Vec::from_iter(
                    nodes.iter().copied().filter(|&node| broken.contains(&*plan.node(node).uid)),
                );
                Ok(if first.is_empty() { Input::Admit } else { Input::AdmitToRepair(first) })
            }
            Admission::Declined(reason) => Ok(Input::Decline(reason)),
            Admission::Blocked(_) if !candidate.has_begun => Ok(Input::Begin),
            Admission::Blocked(blocker) => Err(blocker.to_string()),
            Admission::Later => Err(String::new()),
        })
    }

    /// Without guards there is nothing to know.
    async fn queue(&self, guards: &Guards) -> Result<Option<Queue>, RunError> {
        let read = || self.dependencies.store.queue(self.dependencies.clock.now());
        Ok(if guards.list.is_empty() { None } else { Some(patiently(read).await?) })
    }
}
