//! The deployments that a failure brings with it: its `--on-failure` playbook, or each host's last good deployment.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use drover_model::playbook::{Effect, Step, Task};
use drover_model::{ActionKind, DeploymentId, Ledger, Plan, text};
use uuid::Uuid;

use crate::accept::Keys;
use crate::sql::{Connection, Sql};
use crate::{NewDeployment, Result, Signature, Store, StoreError, StoredPlan};

/// How many of a host's latest good deployments are looked at.
const MOST_CANDIDATES: u32 = 20;

#[derive(Default)]
pub(crate) struct Rollbacks {
    list: Vec<(NewDeployment, Keys)>,
    /// The hosts that were touched and are in none of them, by the cause.
    left_out: BTreeMap<Omission, BTreeSet<String>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Omission {
    NoGoodDeployment,
    AnotherJob,
    NewerWork,
    NoPlay,
}

crate::row! {
    /// A deployment that a host could go back to.
    struct Candidate {
        uid: String,
        id: Uuid,
        name: String,
        job: Option<String>,
    }
}

impl Rollbacks {
    /// What the reason of the failed deployment has to add.
    pub(crate) fn note(&self) -> String {
        let note = |(omission, hosts): (&Omission, &BTreeSet<String>)| {
            let these = match omission {
                Omission::NoGoodDeployment => "have no good deployment of this playbook to go back to",
                Omission::AnotherJob => {
                    "are not rolled back, since another job has run this playbook there last"
                }
                Omission::NewerWork => "are not rolled back, since they have a newer release by now",
                Omission::NoPlay => "are in no play of the rollback",
            };
            format!("; these {these}: {}", text::some_of(hosts.iter().map(String::as_str), text::HOSTS_NAMED))
        };
        self.left_out.iter().map(note).collect()
    }

    fn leave_out(&mut self, omission: Omission, hosts: &mut HashSet<&str>, is_left: impl Fn(&str) -> bool) {
        for host in hosts.extract_if(|host| is_left(host)) {
            self.left_out.entry(omission).or_default().insert(host.to_owned());
        }
    }
}

impl Store {
    /// Those that are due with the ledger's end.
    pub(crate) async fn prepare_rollbacks(&self, ledger: &Ledger) -> Result<Rollbacks> {
        let (terms, mut rollbacks) = (&ledger.plan().terms, Rollbacks::default());
        if !ledger.has_ended() || terms.rollback.is_none() && !terms.redeploys_on_failure {
            return Ok(rollbacks);
        }
        let mut hosts = ledger.hosts_to_roll_back();
        if hosts.is_empty() {
            return Ok(rollbacks);
        }
        let (plans, omission) = match &terms.rollback {
            Some(rollback) => {
                let superseded = self.superseded(ledger.id()).await?;
                rollbacks.leave_out(Omission::NewerWork, &mut hosts, |uid| superseded.contains(uid));
                let plan = ledger.rollback(&rollback.plan, |uid| hosts.contains(uid));
                (Vec::from_iter(plan.map(|plan| (rollback.name.clone(), plan))), Omission::NoPlay)
            }
            None => {
                (self.last_good_plans(ledger, &mut hosts, &mut rollbacks).await?, Omission::NoGoodDeployment)
            }
        };
        let covered = plans.iter().flat_map(|(_, plan)| plan.members()).map(|(_, node)| node.uid.as_str());
        let covered = HashSet::<_>::from_iter(covered);
        rollbacks.leave_out(omission, &mut hosts, |uid| !covered.contains(uid));
        let (original, header) = (ledger.id(), self.header(ledger.id()).await?);
        for (number, (name, plan)) in (1..).zip(plans) {
            let reason = Some(format!("deployment {} has failed", original.short()));
            let new = NewDeployment {
                id: DeploymentId::random(),
                task_uuid: format!(
                    "rollback-of-{original}{}",
                    if number > 1 { format!("-{number}") } else { String::new() }
                ),
                respond_to: None,
                name,
                origin: header.origin,
                simulated: header.simulated,
                retention: header.retention,
                retry_of: None,
                action: ActionKind::Rollback,
                signature: plan.terms.submitter.as_ref().map(|actor| Signature::new(actor, reason)),
                plan: StoredPlan::new(plan)?,
                refusal: None,
            };
            let keys = self.keys_for(&new).await?;
            rollbacks.list.push((new, keys));
        }
        Ok(rollbacks)
    }

    /// In the transaction that ends the original, so that nobody else gets its hosts in between.
    pub(crate) async fn accept_rollbacks(
        &self,
        transaction: &mut Connection,
        original: DeploymentId,
        rollbacks: Rollbacks,
    ) -> Result<()> {
        for (new, keys) in rollbacks.list {
            let owner = Sql::new("SELECT owner FROM deployments WHERE id = $1").bind(original);
            let (owner,) = transaction.first(owner).await?.ok_or(StoreError::NoSuchDeployment(original))?;
            self.insert(transaction, owner, &new, &keys, None).await?;
        }
        Ok(())
    }

    /// One for each deployment that is the last good one of some of the hosts, with its name. That of another job is not
    /// run, since it has other variables, and people who may not see it. Going back past it would undo it.
    async fn last_good_plans(
        &self,
        ledger: &Ledger,
        hosts: &mut HashSet<&str>,
        rollbacks: &mut Rollbacks,
    ) -> Result<Vec<(String, Plan)>> {
        let (failed, mut open, mut of_other_jobs) = (ledger.plan(), hosts.clone(), HashSet::new());
        let (mut plans, mut by_deployment) = (HashMap::new(), BTreeMap::<_, HashSet<_>>::new());
        for Candidate { uid, id, name, job } in self.good_deployments(ledger.id()).await? {
            if !open.contains(uid.as_str()) {
                continue;
            } else if job != failed.terms.job {
                open.remove(uid.as_str());
                of_other_jobs.insert(uid);
                continue;
            } else if let Entry::Vacant(unread) = plans.entry(id) {
                let plan = self.readable_plan(DeploymentId(id)).await?;
                let is_namesake =
                    job.is_none() && plan.as_ref().is_some_and(|plan| !share_a_task(plan, failed));
                unread.insert((plan, is_namesake));
            }
            if let (_, false) = plans[&id] {
                open.remove(uid.as_str());
                by_deployment.entry((id, name)).or_default().insert(uid);
            }
        }
        rollbacks.leave_out(Omission::AnotherJob, hosts, |uid| of_other_jobs.contains(uid));
        let rollback = |((id, name), hosts): (_, HashSet<String>)| {
            Some((name, ledger.rollback(plans[&id].0.as_ref()?, |uid| hosts.contains(uid))?))
        };
        Ok(by_deployment.into_iter().filter_map(rollback).collect())
    }

    /// For each host, the latest first. A good one has run all that the failed one was to, has worked on the host, has
    /// ended it ready, and has not been rolled back. The files of a run are not stored.
    async fn good_deployments(&self, failed: DeploymentId) -> Result<Vec<Candidate>> {
        let list = Sql::new(format!(
            "SELECT uid, id, name, job FROM (
                 SELECT good.id, good.name, good.job, own.uid, row_number() OVER (
                     PARTITION BY own.uid ORDER BY COALESCE(theirs.worked_at, good.ended_at) DESC) AS place
                 FROM deployments failed JOIN nodes own ON own.deployment_id = failed.id
                 JOIN nodes theirs ON theirs.uid = own.uid AND theirs.address = own.address AND theirs.state = 'ready'
                 JOIN deployments good ON good.id = theirs.deployment_id AND good.id <> failed.id
                 WHERE failed.id = $1 AND good.origin <> 'run' AND {}
                     AND good.simulated = failed.simulated AND good.rehearsal IS NOT DISTINCT FROM failed.rehearsal
                     AND COALESCE(theirs.worked_at, good.ended_at) > 0
                     AND NOT EXISTS (SELECT 1 FROM deployments undoing WHERE undoing.rollback_of = good.id)
             ) candidates WHERE place <= $2 ORDER BY place",
            crate::covers("COALESCE(good.work, good.name)", "failed.work")
        ));
        self.pool.all(list.bind(failed).bind(MOST_CANDIDATES).planned_afresh()).await
    }

    /// The hosts of one that cannot be read are named as having none.
    async fn readable_plan(&self, deployment: DeploymentId) -> Result<Option<Arc<Plan>>> {
        match self.plan(deployment).await {
            Err(error) if error.is_transient() => Err(error),
            plan => Ok(plan.ok()),
        }
    }
}

/// A submitted playbook is known by its file's name, which that of another project may have too.
fn share_a_task(one: &Plan, other: &Plan) -> bool {
    let [one, other] = [one, other].map(|plan| {
        let tasks = plan.playbook().into_iter().flat_map(|playbook| &playbook.steps).filter_map(Step::task);
        let is_telling = |task: &&Task| {
            !matches!(task.effect, Effect::Meta(_)) && task.identity() != Task::GATHERING_FACTS
        };
        HashSet::<_>::from_iter(tasks.filter(is_telling).map(Task::identity))
    });
    one.is_empty() || !one.is_disjoint(&other)
}
