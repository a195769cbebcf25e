//! The deployments that a failure brings with it.

use std::collections::{BTreeMap, BTreeSet};

use drover_model::{DeploymentId, Ledger, Node, Plan};

use super::hosts::work_on;
use super::{Deployment, Fleet};

pub(crate) struct Rollback {
    pub(crate) id: DeploymentId,
    pub(crate) of: DeploymentId,
    /// The deployment that it repeats, unless it runs a playbook of its own.
    pub(crate) repeats: Option<DeploymentId>,
}

impl Fleet {
    pub(super) fn accept_rollbacks(&mut self, of: DeploymentId) {
        for (repeats, plan) in self.rollback_plans(&self.deployment(of).ledger) {
            let id = self.accept(plan);
            self.rollbacks.push(Rollback { id, of, repeats });
        }
    }

    fn rollback_plans(&self, failed: &Ledger) -> Vec<(Option<DeploymentId>, Plan)> {
        let (terms, hosts) = (&failed.plan().terms, failed.hosts_to_roll_back());
        if let Some(rollback) = &terms.rollback {
            let plan = failed.rollback(&rollback.plan, |uid| hosts.contains(uid));
            return Vec::from_iter(plan.map(|plan| (None, plan)));
        }
        let mut by_deployment = BTreeMap::<_, BTreeSet<_>>::new();
        for (_, node) in failed.plan().members().filter(|_| terms.redeploys_on_failure) {
            if let Some(good) = self.last_good(failed, node).filter(|_| hosts.contains(&*node.uid)) {
                by_deployment.entry(good).or_default().insert(&*node.uid);
            }
        }
        let plan = |(good, hosts): (_, BTreeSet<&str>)| {
            Some((Some(good), failed.rollback(&self.deployment(good).plan, |uid| hosts.contains(uid))?))
        };
        by_deployment.into_iter().filter_map(plan).collect()
    }

    fn last_good(&self, failed: &Ledger, node: &Node) -> Option<DeploymentId> {
        let is_good = |good: &&Deployment| {
            good.id() != failed.id()
                && good.plan.purpose().work == failed.plan().purpose().work
                && good.plan.terms.rehearsal == failed.plan().terms.rehearsal
                && self.deployments.iter().all(|other| other.plan.terms.rolls_back != Some(good.id()))
        };
        let worked = |good: &Deployment| Some((work_on(&good.ledger, node)?, good.id()));
        self.deployments.iter().filter(is_good).filter_map(worked).max().map(|(_, id)| id)
    }
}
