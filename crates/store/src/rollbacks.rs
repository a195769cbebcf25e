//! The deployments that a failure brings with it: its `--on-failure` playbook, or each host's last good deployment.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use drover_model::{ActionKind, DeploymentId, Ledger, Plan, text};
use uuid::Uuid;

use crate::accept::Keys;
use crate::sql::{Connection, Sql};
use crate::{NewDeployment, Result, Signature, Store, StoreError, StoredPlan};

#[derive(Default)]
pub(crate) struct Rollbacks {
    list: Vec<(NewDeployment, Keys)>,
    /// The hosts that were to be redeployed, and have nothing to go back to.
    left_out: BTreeSet<String>,
}

impl Rollbacks {
    /// What the reason of the failed deployment has to add.
    pub(crate) fn note(&self) -> String {
        match text::some_of(self.left_out.iter().map(String::as_str), text::HOSTS_NAMED) {
            hosts if hosts.is_empty() => hosts,
            hosts => format!("; these have no good deployment of this playbook to go back to: {hosts}"),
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
        let hosts = ledger.hosts_to_roll_back();
        let plans = match &terms.rollback {
            Some(rollback) => Vec::from_iter(
                ledger
                    .rollback(&rollback.plan, |uid| hosts.contains(uid))
                    .map(|plan| (rollback.name.clone(), plan)),
            ),
            None => {
                let plans = self.last_good_plans(ledger, &hosts).await?;
                let covered =
                    plans.iter().flat_map(|(_, plan)| plan.members()).map(|(_, node)| node.uid.as_str());
                rollbacks.left_out =
                    hosts.difference(&covered.collect()).map(|&uid| uid.to_owned()).collect();
                plans
            }
        };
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

    /// One for each deployment that is the last good one of some of the hosts, with its name. A good one has worked on
    /// the host, has ended it ready, and has not been rolled back. It has run all that the failed one was to, as the
    /// same job: another has other variables, and people who may not see it. The files of a run are not stored.
    async fn last_good_plans(&self, ledger: &Ledger, hosts: &HashSet<&str>) -> Result<Vec<(String, Plan)>> {
        let last_good = Sql::new(format!(
            "SELECT id, name, uid FROM (
                 SELECT good.id, good.name, own.uid, row_number() OVER (
                     PARTITION BY own.uid ORDER BY COALESCE(theirs.worked_at, good.ended_at) DESC) AS place
                 FROM deployments failed JOIN nodes own ON own.deployment_id = failed.id
                 JOIN nodes theirs ON theirs.uid = own.uid AND theirs.address = own.address AND theirs.state = 'ready'
                 JOIN deployments good ON good.id = theirs.deployment_id AND good.id <> failed.id
                 WHERE failed.id = $1 AND good.origin <> 'run' AND good.job IS NOT DISTINCT FROM failed.job AND {}
                     AND good.simulated = failed.simulated AND good.rehearsal IS NOT DISTINCT FROM failed.rehearsal
                     AND COALESCE(theirs.worked_at, good.ended_at) > 0
                     AND NOT EXISTS (SELECT 1 FROM deployments undoing WHERE undoing.rollback_of = good.id)
             ) candidates WHERE place = 1",
            crate::covers("COALESCE(good.work, good.name)", "failed.work")
        ));
        let mut by_deployment = BTreeMap::<_, HashSet<_>>::new();
        let found: Vec<(Uuid, String, String)> =
            self.pool.all(last_good.bind(ledger.id()).planned_afresh()).await?;
        for (id, name, uid) in found.into_iter().filter(|(.., uid)| hosts.contains(uid.as_str())) {
            by_deployment.entry((DeploymentId(id), name)).or_default().insert(uid);
        }
        let mut plans = Vec::new();
        for ((id, name), hosts) in by_deployment {
            match self.plan(id).await {
                Ok(good) => {
                    plans.extend(ledger.rollback(&good, |uid| hosts.contains(uid)).map(|plan| (name, plan)))
                }
                Err(error) if error.is_transient() => return Err(error),
                // Its hosts are named as having none.
                Err(_) => {}
            }
        }
        Ok(plans)
    }
}
