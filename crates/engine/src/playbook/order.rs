//! Puts the broken hosts of a play first, since a guard may have no room for the others until those are mended.

use drover_guard::Guards;
use drover_model::playbook::{Batch, Batching, Strategy};
use drover_model::{Ledger, NodeIx};

use super::rollout::Rollout;

impl Rollout {
    /// The new order, if the next batch is its play's first and the order is not right yet.
    pub(super) fn with_broken_hosts_first(&self, ledger: &Ledger, guards: &Guards) -> Option<Batching> {
        let upcoming = &self.playbook().batches[self.upcoming()?..];
        let play = Some(upcoming[0].play).filter(|&play| self.batches_run[play] == 0)?;
        let (own, later) = upcoming.split_at(upcoming.partition_point(|batch| batch.play == play));
        let goes_first = |node: NodeIx| ledger.node(node).goes_first;
        own.iter().flat_map(|batch| &batch.hosts).find(|&&node| goes_first(node))?;
        let fits = |batch: &Batch| {
            let hosts = guards.names(&self.plan, batch.hosts.iter().copied());
            matches!(self.playbook().plays[play].strategy, Strategy::Window(_))
                || guards
                    .over(&hosts, &self.plan.terms.overrides)
                    .all(|guard| guard.misfit(hosts.iter().copied()).is_none())
        };
        let mixed = Some(reordered(own, |one, other| one.set.is_some() && one.set == other.set, goes_first));
        let batches = mixed.filter(|batches| batches.iter().all(fits));
        let batches = batches.unwrap_or_else(|| reordered(own, |_, _| false, goes_first));
        (batches != own).then(|| Batching {
            kept: self.frontier,
            batches: [&batches, later].concat(),
            groups: self.plan.groups.clone(),
            ..Batching::default()
        })
    }
}

/// Each batch keeps its size. Hosts move only between neighbouring batches that `may_mix`.
fn reordered(
    batches: &[Batch],
    may_mix: impl FnMut(&Batch, &Batch) -> bool,
    goes_first: impl Fn(NodeIx) -> bool,
) -> Vec<Batch> {
    let refilled = |set: &[Batch]| {
        let mut hosts = Vec::from_iter(set.iter().flat_map(|batch| batch.hosts.iter().copied()));
        hosts.sort_by_key(|&node| !goes_first(node));
        let mut hosts = hosts.into_iter();
        Vec::from_iter(
            set.iter()
                .map(|batch| Batch { hosts: hosts.by_ref().take(batch.hosts.len()).collect(), ..*batch }),
        )
    };
    let mut sets = Vec::from_iter(batches.chunk_by(may_mix).map(refilled));
    sets.sort_by_key(|set| !set[0].hosts.first().is_some_and(|&node| goes_first(node)));
    sets.concat()
}
