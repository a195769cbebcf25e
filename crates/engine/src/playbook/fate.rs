//! What becomes of a host in the end, and what it waits for until then.

use std::sync::Arc;

use drover_model::playbook::Strategy;
use drover_model::{Ledger, NodeIx, NodeState, text};

use super::host::{Phase, Standing};
use super::rollout::{Once, Rollout};

impl Rollout {
    /// The final state of an idle host, once nothing can change it.
    pub(super) fn fate(&self, node: NodeIx, stopping: bool) -> Option<(NodeState, Option<Arc<str>>)> {
        let host = self.host(node);
        let is_over = stopping || (self.halt.is_some() && self.batch.is_none());
        let is_behind = |batch: Option<usize>| batch.is_none_or(|batch| batch < self.frontier);
        let in_last_batch = self.batch.is_some() && host.last_batch == Some(self.frontier);
        let (state, cause) = match (&host.standing, &host.phase) {
            (Standing::Live, _) if !is_over && (host.is_soaking || self.may_be_rebatched()) => return None,
            (Standing::Live, _) if host.is_soaking => (NodeState::Stopped, self.halt.as_ref()),
            (Standing::Live, Phase::Out) if is_behind(host.last_batch) || in_last_batch => {
                (NodeState::Ready, host.early_end.as_ref())
            }
            (Standing::Live, _) if !is_over => return None,
            (Standing::Live, _) if !host.is_in_progress() => (NodeState::Stopped, self.halt.as_ref()),
            (Standing::Live, _)
                if in_last_batch
                    && self.play().soak.is_none()
                    && host.position.is_finished(self.playbook(), self.play()) =>
            {
                (NodeState::Ready, host.early_end.as_ref())
            }
            (Standing::Live, _) => match host.position.own_failure() {
                Some(failure) => (NodeState::Error, Some(&failure.cause)),
                None => (NodeState::Stopped, self.halt.as_ref()),
            },
            _ if !is_over && !is_behind(host.last_chance) => return None,
            (Standing::Unreachable(cause), _) => (NodeState::Error, Some(cause)),
            (Standing::Failed(failure), _) => {
                (if failure.own { NodeState::Error } else { NodeState::Stopped }, Some(&failure.cause))
            }
        };
        Some((state, cause.cloned()))
    }

    /// Why the run has failed, once it is over. A failure that a group's budget covers is tolerated, as in a graph.
    pub(super) fn error(&self, ledger: &Ledger) -> Option<String> {
        let failed = self
            .plan
            .members()
            .filter(|&(node, _)| ledger.node(node).state != NodeState::Ready && !ledger.has_budget(node));
        let uids = text::some_of(failed.map(|(_, node)| node.uid.as_str()), text::HOSTS_NAMED);
        self.halt
            .as_deref()
            .map(str::to_owned)
            .or((!uids.is_empty()).then(|| format!("failed hosts: {uids}")))
    }

    /// What an idle host waits for, unless it is at a task and could start it.
    pub(super) fn awaited(&self, node: NodeIx) -> Option<String> {
        let host = self.host(node);
        let uid = |node: NodeIx| self.plan.node(node).uid.as_str();
        Some(match host.phase {
            Phase::Working(_) => return None,
            Phase::Out if !host.is_live() => {
                "it has failed, but a later clear_host_errors may bring it back".to_owned()
            }
            Phase::Out if host.is_soaking => {
                "it has finished its play, and is ready once the last soak has passed".to_owned()
            }
            Phase::Out => self.awaited_batch(node),
            Phase::Queued => match self.play().strategy {
                Strategy::Window(size) => format!("waiting for a place in the window of {size}"),
                Strategy::Linear | Strategy::Free => "waiting to return to its play".to_owned(),
            },
            Phase::Following { task, meeting } => {
                let leader = match self.batch.as_ref().and_then(|run| run.once.get(&meeting)) {
                    Some(&Once::LedBy(leader)) => uid(leader),
                    _ => "another host",
                };
                format!("waiting for {leader} to run \"{}\" for the batch", self.playbook().task_name(task))
            }
            Phase::Moving => {
                let working =
                    self.members().iter().filter_map(|&node| Some((node, self.host(node).work()?.task)));
                let name = working
                    .clone()
                    .next()
                    .map(|(_, task)| self.playbook().task_name(task))
                    .unwrap_or_default();
                let uids = text::some_of(working.map(|(node, _)| uid(node)), text::HOSTS_NAMED);
                format!("waiting for task \"{name}\" to end on {uids}")
            }
        })
    }

    fn awaited_batch(&self, node: NodeIx) -> String {
        let batches = &self.playbook().batches;
        let mut later = batches.iter().enumerate().skip(self.frontier + usize::from(self.batch.is_some()));
        match later.find(|(_, batch)| batch.hosts.contains(&node)) {
            Some((ix, batch)) if self.halt.is_none() => {
                let number = batches[..=ix].iter().filter(|earlier| earlier.play == batch.play).count();
                format!(
                    "waiting for its turn, in batch {number} of play \"{}\"",
                    self.playbook().plays[batch.play].name
                )
            }
            _ if self.may_be_rebatched() => "waiting to see whether a later play takes it".to_owned(),
            _ => "it will run nothing more, and waits for the current batch to end".to_owned(),
        }
    }
}
