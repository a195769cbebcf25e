//! Walks a graph backwards from a node's tasks, to what holds them up.

use drover_model::{
    ChainedTask, Edges, Ledger, NodeIx, NodeState, Reporting, TaskIx, TaskState, TaskStatus, Why, text,
};

use super::flow::Standing;
use super::{GraphScheduler, Trouble};

/// A longer chain keeps this many steps at each end.
const STEPS_AT_EACH_END: usize = 6;

/// What explanations need to know of a graph, and scheduling does not.
#[derive(Clone)]
pub(super) struct Map {
    backwards: Edges,
    /// Each task's place in an order that respects the edges.
    ranks: Vec<usize>,
}

/// The tasks upstream of some starts, nearest first.
struct Upstream {
    tasks: Vec<TaskIx>,
    /// For each task that was reached, the one that it holds up. A start has itself.
    reached_from: Vec<Option<TaskIx>>,
}

impl Upstream {
    /// The shortest way from a start to `end`.
    fn way_to(&self, end: TaskIx) -> Vec<TaskIx> {
        let back = |&task: &TaskIx| self.reached_from[task.index()].filter(|&from| from != task);
        let mut way: Vec<_> = std::iter::successors(Some(end), back).collect();
        way.reverse();
        way
    }
}

impl GraphScheduler {
    pub(super) fn trace_wait(&self, ledger: &Ledger, node: NodeIx) -> Why {
        if !self.is_zone_probed(ledger, node) {
            let is_silent = |other: NodeIx| {
                !self.members[other.index()].probed && ledger.zone_of(other) == ledger.zone_of(node)
            };
            let silent = self.plan.members().filter(|&(other, _)| is_silent(other));
            let uids = text::some_of(silent.map(|(_, node)| node.uid.as_str()), text::HOSTS_NAMED);
            return format!("no task starts until every node has been probed; no answer yet from {uids}")
                .into();
        }
        let own = self.flow.tasks_of(node).iter().copied().filter(|&task| self.flow.is_waiting(task));
        let upstream = self.upstream(own, |task| self.flow.standing(task) != Standing::Ended);
        let tasks = || upstream.tasks.iter().copied();
        let startable = tasks().find(|&task| self.flow.is_startable(task));
        // Of all that runs upstream, what has run longest is the likeliest to be stuck.
        let straggler = tasks().filter_map(|task| {
            let run = ledger.node(self.graph.task(task).node?).running_task()?;
            (run.task == task).then_some((run.started_at, task))
        });
        let own_startable = startable.filter(|&task| self.graph.task(task).node == Some(node));
        let Some(end) = own_startable.or(straggler.min().map(|(_, task)| task)).or(startable) else {
            return "it has no task left to start".to_owned().into();
        };
        let summary = match self.flow.standing(end) {
            Standing::Started => format!("waiting for {}, which is running", self.describe(end)),
            _ if own_startable.is_some() => {
                format!("task \"{}\" {}", self.plan.task_name(end), self.hindrance(ledger, end))
            }
            _ => format!("waiting for {}, which {}", self.describe(end), self.hindrance(ledger, end)),
        };
        Why { summary, chain: self.chain(ledger, &upstream.way_to(end)) }
    }

    /// Why a task has not started although its predecessors allow it.
    fn hindrance(&self, ledger: &Ledger, task: TaskIx) -> String {
        let on = self.graph.task(task).node;
        if let Some(run) = on.and_then(|node| ledger.node(node).running_task()) {
            return format!("must wait until task \"{}\" has ended there", self.plan.task_name(run.task));
        } else if let Some(zone) = on.and_then(|node| ledger.awaited_zone(node)) {
            return format!("needs a worker in zone {zone}");
        } else if on.is_some_and(|node| !self.is_zone_probed(ledger, node)) {
            return "must wait until the nodes of its zone have been probed".to_owned();
        }
        let is_full = on.is_some_and(|node| !ledger.may_start_in(ledger.zone_of(node)));
        let name = self.graph.task(task).name;
        let runs_it =
            |node| ledger.node(node).running_task().is_some_and(|run| self.graph.task(run.task).name == name);
        let holders: Vec<_> = self
            .plan
            .members()
            .filter(|&(node, _)| runs_it(node))
            .map(|(_, node)| node.uid.as_str())
            .collect();
        match (self.graph.name(task).limit, self.plan.max_busy) {
            (Some(limit), _) if holders.len() >= limit.get() as usize => format!(
                "needs a slot: its strategy allows {limit} at a time, and it is running on {}",
                text::some_of(holders, text::HOSTS_NAMED)
            ),
            (_, Some(cap)) if is_full => format!("needs a slot: the cap on busy nodes is {cap}"),
            _ => "is about to start".to_owned(),
        }
    }

    pub(super) fn trace_failure(&self, ledger: &Ledger, node: NodeIx) -> Option<Why> {
        if let Some(cause) = self.failure_of(node) {
            let way = Vec::from_iter(failed_task(ledger, node));
            return Some(Why { summary: cause.to_owned(), chain: self.chain(ledger, &way) });
        }
        let is_blocked = |task| self.flow.standing(task) == Standing::Blocked;
        let own = self.flow.tasks_of(node).iter().copied().filter(|&task| is_blocked(task));
        let upstream =
            self.upstream(own, |task| self.state(ledger, task) == TaskState::Error || is_blocked(task));
        let (end, culprit, cause) = upstream.tasks.iter().find_map(|&task| {
            let owner = self.graph.task(task).node?;
            Some((task, owner, self.failure_of(owner)?))
        })?;
        let mut way = upstream.way_to(end);
        way.extend(failed_task(ledger, culprit).filter(|&failed| failed != end));
        let summary = format!("blocked by node {}: {cause}", self.plan.node(culprit).uid);
        Some(Why { summary, chain: self.chain(ledger, &way) })
    }

    pub(super) fn unstarted_in_order(&self, node: NodeIx) -> Vec<(TaskIx, TaskState)> {
        let unstarted = self.flow.tasks_of(node).iter().filter_map(|&task| match self.flow.standing(task) {
            Standing::Waiting => Some((task, TaskState::Pending)),
            Standing::Blocked => Some((task, TaskState::Blocked)),
            Standing::Started | Standing::Ended => None,
        });
        let mut unstarted: Vec<_> = unstarted.collect();
        unstarted.sort_by_key(|(task, _)| self.map().ranks[task.index()]);
        unstarted
    }

    pub(super) fn has_passed(&self, ledger: &Ledger, task: TaskIx) -> bool {
        self.flow.standing(task) == Standing::Ended && self.state(ledger, task) != TaskState::Error
    }

    /// A task that did not pass is its node's last, so the ledger still has it. Any other that ended is `Ready` here.
    fn state(&self, ledger: &Ledger, task: TaskIx) -> TaskState {
        let last = self.graph.task(task).node.and_then(|node| ledger.node(node).task.as_ref());
        match (self.flow.standing(task), last.filter(|run| run.task == task).and_then(|run| run.status)) {
            (_, Some(status)) => status.into(),
            (Standing::Waiting, _) => TaskState::Pending,
            (Standing::Blocked, _) => TaskState::Blocked,
            (Standing::Started, _) => TaskState::Running,
            (Standing::Ended, _) => TaskState::Ready,
        }
    }

    fn failure_of(&self, node: NodeIx) -> Option<&str> {
        match &self.members[node.index()].trouble {
            Some(Trouble::Failed(cause)) => Some(cause),
            _ => None,
        }
    }

    fn upstream(&self, starts: impl Iterator<Item = TaskIx>, follow: impl Fn(TaskIx) -> bool) -> Upstream {
        let mut tasks: Vec<_> = starts.collect();
        let mut reached_from = vec![None; self.graph.tasks.len()];
        tasks.iter().for_each(|&task| reached_from[task.index()] = Some(task));
        let mut visited = 0;
        while let Some(&task) = tasks.get(visited) {
            visited += 1;
            for &before in self.map().backwards.successors(task) {
                if reached_from[before.index()].is_none() && follow(before) {
                    reached_from[before.index()] = Some(task);
                    tasks.push(before);
                }
            }
        }
        Upstream { tasks, reached_from }
    }

    /// Of each stretch of the way that stays on one node, only the ends are of interest.
    fn chain(&self, ledger: &Ledger, way: &[TaskIx]) -> Vec<ChainedTask> {
        let node_of = |task: TaskIx| self.graph.task(task).node;
        let stretches = way.chunk_by(|&one, &next| node_of(one) == node_of(next));
        let mut kept: Vec<_> = stretches.flat_map(|tasks| [tasks[0], tasks[tasks.len() - 1]]).collect();
        kept.dedup();
        if kept.len() > 2 * STEPS_AT_EACH_END {
            kept.drain(STEPS_AT_EACH_END..kept.len() - STEPS_AT_EACH_END);
        }
        let step = |task| ChainedTask {
            node: node_of(task).map(|node| self.plan.node(node).uid.clone()),
            task: self.plan.task_name(task).into_owned(),
            state: self.state(ledger, task),
        };
        kept.into_iter().map(step).collect()
    }

    fn describe(&self, task: TaskIx) -> String {
        let name = self.plan.task_name(task);
        match self.graph.task(task).node {
            Some(node) => format!("task \"{name}\" on node {}", self.plan.node(node).uid),
            None => format!("sync point \"{name}\""),
        }
    }

    fn map(&self) -> &Map {
        self.map.get_or_init(|| {
            let mut ranks = vec![0; self.graph.tasks.len()];
            for (rank, task) in self.graph.edges.order().unwrap_or_default().into_iter().enumerate() {
                ranks[task.index()] = rank;
            }
            Map { backwards: self.graph.edges.reversed(), ranks }
        })
    }
}

/// A method with replies of its own lets the other nodes finish, and then fails for those that no budget covers.
pub(super) fn unexcused_failures(ledger: &Ledger) -> Option<String> {
    let Reporting::Own(reply) = &ledger.plan().reporting else { return None };
    let failed = ledger.plan().members().filter(|&(node, _)| {
        let status = ledger.node(node);
        status.state == NodeState::Error && !ledger.has_budget(node) && !reply.excuses(status)
    });
    let uids = text::some_of(failed.map(|(_, node)| node.uid.as_str()), text::HOSTS_NAMED);
    (!uids.is_empty()).then(|| format!("failed nodes: {uids}"))
}

fn failed_task(ledger: &Ledger, node: NodeIx) -> Option<TaskIx> {
    ledger.node(node).task.as_ref().filter(|run| run.status == Some(TaskStatus::Error)).map(|run| run.task)
}
