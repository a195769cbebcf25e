//! The dependencies of a task graph. Nothing here recurses, so a chain can be any length.

use std::cmp::Reverse;
use std::iter;

use crate::TaskIx;

/// Each task's successors, in compressed rows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Edges {
    /// Task `t`'s successors are `successors[offsets[t]..offsets[t + 1]]`.
    offsets: Vec<u32>,
    successors: Vec<TaskIx>,
}

/// Tasks of which each must end before the next, and the last before the first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cycle(pub Vec<TaskIx>);

impl Edges {
    /// Takes `(before, after)` pairs, and drops repeats and edges from a task to itself.
    pub fn new(task_count: usize, mut pairs: Vec<(TaskIx, TaskIx)>) -> Self {
        pairs.retain(|(before, after)| before != after);
        pairs.sort_unstable_by_key(|&(before, after)| u64::from(before.0) << 32 | u64::from(after.0));
        pairs.dedup();
        let mut offsets = vec![0; task_count + 1];
        for (before, _) in &pairs {
            offsets[before.index() + 1] += 1;
        }
        for task in 0..task_count {
            offsets[task + 1] += offsets[task];
        }
        Self { offsets, successors: pairs.iter().map(|&(_, after)| after).collect() }
    }

    /// The offsets and the successors.
    pub fn rows(&self) -> (&[u32], &[TaskIx]) {
        (&self.offsets, &self.successors)
    }

    /// Takes what [`Self::rows`] has given.
    pub fn from_rows(offsets: Vec<u32>, successors: Vec<TaskIx>) -> Self {
        Self { offsets, successors }
    }

    pub fn task_count(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn edge_count(&self) -> usize {
        self.successors.len()
    }

    pub fn successors(&self, task: TaskIx) -> &[TaskIx] {
        &self.successors[self.offsets[task.index()] as usize..self.offsets[task.index() + 1] as usize]
    }

    /// Every edge, as `(before, after)`.
    pub fn pairs(&self) -> impl Iterator<Item = (TaskIx, TaskIx)> {
        self.tasks().flat_map(|before| self.successors(before).iter().map(move |&after| (before, after)))
    }

    /// The same edges turned around, whose successors are the predecessors here.
    pub fn reversed(&self) -> Self {
        Self::new(self.task_count(), self.pairs().map(|(before, after)| (after, before)).collect())
    }

    pub fn predecessor_counts(&self) -> Vec<u32> {
        let mut counts = vec![0; self.task_count()];
        for after in &self.successors {
            counts[after.index()] += 1;
        }
        counts
    }

    /// For each task, whether it is one of `starts` or downstream of one.
    pub fn reachable_from(&self, starts: impl IntoIterator<Item = TaskIx>) -> Vec<bool> {
        let mut reached = vec![false; self.task_count()];
        let mut frontier: Vec<_> = starts.into_iter().collect();
        while let Some(task) = frontier.pop() {
            if !std::mem::replace(&mut reached[task.index()], true) {
                frontier.extend(self.successors(task));
            }
        }
        reached
    }

    /// All tasks, each after its predecessors.
    pub fn order(&self) -> Result<Vec<TaskIx>, Cycle> {
        let mut unmet = self.predecessor_counts();
        let mut order: Vec<_> = self.tasks().filter(|task| unmet[task.index()] == 0).collect();
        let mut visited = 0;
        while let Some(&task) = order.get(visited) {
            visited += 1;
            for &after in self.successors(task) {
                unmet[after.index()] -= 1;
                if unmet[after.index()] == 0 {
                    order.push(after);
                }
            }
        }
        self.cycle_among(|task| unmet[task.index()] > 0).map_or(Ok(order), Err)
    }

    /// A path with the most tasks on it, or nothing if there is a cycle.
    pub fn longest_chain(&self) -> Vec<TaskIx> {
        let mut lengths = vec![0_u32; self.task_count()];
        for task in self.order().unwrap_or_default().into_iter().rev() {
            let longest_after = self.successors(task).iter().map(|after| lengths[after.index()]).max();
            lengths[task.index()] = longest_after.unwrap_or(0) + 1;
        }
        let longest = |tasks: &mut dyn Iterator<Item = TaskIx>| {
            tasks.filter(|task| lengths[task.index()] > 0).min_by_key(|task| Reverse(lengths[task.index()]))
        };
        iter::successors(longest(&mut self.tasks()), |&task| {
            longest(&mut self.successors(task).iter().copied())
        })
        .collect()
    }

    /// For each task, a number that it shares with those that it both reaches and is reached from.
    pub fn components(&self) -> Vec<TaskIx> {
        let (mut is_seen, mut finished) = (vec![false; self.task_count()], Vec::new());
        let mut stack = Vec::from_iter(self.tasks().map(|task| (task, false)));
        while let Some((task, is_leaving)) = stack.pop() {
            if is_leaving {
                finished.push(task);
            } else if !std::mem::replace(&mut is_seen[task.index()], true) {
                stack.push((task, true));
                stack.extend(
                    self.successors(task)
                        .iter()
                        .filter(|next| !is_seen[next.index()])
                        .map(|&next| (next, false)),
                );
            }
        }
        // Kosaraju's second pass: backwards from the task that finished last, only its own component is in reach.
        let (backwards, mut components) = (self.reversed(), vec![None; self.task_count()]);
        for &root in finished.iter().rev() {
            let mut frontier = vec![root];
            while let Some(task) = frontier.pop() {
                if components[task.index()].is_none() {
                    components[task.index()] = Some(root);
                    frontier.extend(backwards.successors(task));
                }
            }
        }
        components.into_iter().flatten().collect()
    }

    /// Every stuck task has a stuck predecessor, so walking backwards among them must come round.
    fn cycle_among(&self, is_stuck: impl Fn(TaskIx) -> bool) -> Option<Cycle> {
        let mut task = self.tasks().find(|&task| is_stuck(task))?;
        let backwards = self.reversed();
        let mut place_in_walk = vec![None; self.task_count()];
        let mut walk = Vec::new();
        loop {
            if let Some(first) = place_in_walk[task.index()] {
                return Some(Cycle(walk.drain(first..).rev().collect()));
            }
            place_in_walk[task.index()] = Some(walk.len());
            walk.push(task);
            task = *backwards.successors(task).iter().find(|&&before| is_stuck(before))?;
        }
    }

    fn tasks(&self) -> impl Iterator<Item = TaskIx> + use<> {
        (0..self.task_count()).map(TaskIx::new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edges(task_count: usize, pairs: &[(u32, u32)]) -> Edges {
        Edges::new(task_count, pairs.iter().map(|&(before, after)| (TaskIx(before), TaskIx(after))).collect())
    }

    #[test]
    fn repeats_and_self_edges_are_dropped() {
        let edges = edges(2, &[(0, 1), (1, 1), (0, 1)]);
        assert_eq!(edges.pairs().collect::<Vec<_>>(), [(TaskIx(0), TaskIx(1))]);
    }

    #[test]
    fn tasks_are_ordered_after_their_predecessors() {
        assert_eq!(edges(3, &[(2, 0), (0, 1)]).order(), Ok(vec![TaskIx(2), TaskIx(0), TaskIx(1)]));
    }

    #[test]
    fn a_cycle_leaves_out_the_tasks_that_only_wait_for_it() {
        let order = edges(5, &[(4, 1), (1, 2), (2, 3), (3, 1), (3, 0)]).order();
        assert_eq!(order, Err(Cycle(vec![TaskIx(1), TaskIx(2), TaskIx(3)])));
    }

    #[test]
    fn the_longest_chain_takes_no_shortcut() {
        assert_eq!(
            edges(5, &[(0, 4), (1, 2), (1, 4), (2, 3), (3, 4)]).longest_chain(),
            [1, 2, 3, 4].map(TaskIx)
        );
    }

    #[test]
    fn a_component_has_the_tasks_that_reach_each_other_and_no_others() {
        let of = edges(6, &[(0, 1), (1, 2), (2, 1), (2, 3), (3, 4), (4, 3), (0, 5), (5, 3)]).components();
        assert!(of[1] == of[2] && of[3] == of[4]);
        assert_eq!(std::collections::BTreeSet::from_iter(of).len(), 4);
    }

    #[test]
    fn reach_includes_the_starts() {
        assert_eq!(edges(4, &[(0, 1), (1, 2)]).reachable_from([TaskIx(1)]), [false, true, true, false]);
    }
}
