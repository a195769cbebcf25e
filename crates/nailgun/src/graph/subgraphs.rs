//! `subgraphs`: run only a part of the graph.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use drover_model::{Edges, TaskIx};

use super::deploy::VIRTUAL_NODE;
use super::draft::Draft;
use super::works::NOTHING;
use crate::json::{Checked, Field, Json};
use crate::limits;

/// Makes the tasks outside all subgraphs run nothing. They keep their edges, and so the order of the others.
pub(super) fn apply(list: Json<'_>, draft: &mut Draft<'_, '_>, edges: &Edges) -> Checked {
    let subgraphs: Vec<_> = list.items()?.take(limits::SUBGRAPHS + 1).collect();
    list.within_limit(subgraphs.len(), limits::SUBGRAPHS, "subgraphs")?;
    if subgraphs.is_empty() {
        return Ok(());
    }
    let (mut selectors, backwards) = (Selectors::new(draft), edges.reversed());
    let mut is_selected = vec![false; draft.tasks.len()];
    for subgraph in subgraphs {
        let [start, end] = subgraph.fields(["start", "end"]).map_err(|fault| fault.within("an item"))?;
        let mut reach = |side: Field<'_>, edges: &Edges| {
            let tasks = side.optional(|side| selectors.select(side))?.unwrap_or_default();
            Ok((!tasks.is_empty()).then(|| edges.reachable_from(tasks)))
        };
        let sides = [reach(start, edges)?, reach(end, &backwards)?];
        for (task, is_selected) in is_selected.iter_mut().enumerate() {
            *is_selected |= sides.iter().flatten().all(|is_reached| is_reached[task]);
        }
    }
    let left_out = draft.tasks.iter_mut().zip(is_selected).filter(|&(_, is_selected)| !is_selected);
    left_out.for_each(|(task, _)| task.work = NOTHING);
    Ok(())
}

struct Selectors<'d, 'a, 'c> {
    draft: &'d Draft<'a, 'c>,
    tasks_by_name: Vec<Vec<TaskIx>>,
    used: usize,
}

impl<'d, 'a, 'c> Selectors<'d, 'a, 'c> {
    fn new(draft: &'d Draft<'a, 'c>) -> Self {
        let mut tasks_by_name = vec![Vec::new(); draft.names.len()];
        for (index, task) in draft.tasks.iter().enumerate() {
            tasks_by_name[task.name as usize].push(TaskIx::new(index));
        }
        Self { draft, tasks_by_name, used: 0 }
    }

    /// The tasks of one side: a list of selectors, or a lone one.
    fn select(&mut self, side: Json<'_>) -> Checked<HashSet<TaskIx>> {
        let mut tasks = HashSet::new();
        let mut add = |selector| self.matching(selector).map(|matching| tasks.extend(matching));
        if side.is_list() { side.items()?.try_for_each(add) } else { add(side) }?;
        Ok(tasks)
    }

    /// `name`, or `name/1,3-5`. A name may itself hold a slash.
    fn matching(&mut self, written: Json<'_>) -> Checked<Vec<TaskIx>> {
        let selector = written.text()?;
        let (name, nodes) = match selector.rsplit_once('/') {
            Some((name, nodes)) if self.draft.find_name(&selector).is_none() => (name, Some(nodes)),
            _ => (&*selector, None),
        };
        let parts = nodes.into_iter().flat_map(|nodes| nodes.split(',')).map(str::trim);
        written.within_limit(parts.clone().count(), limits::NODES, "nodes in a selector")?;
        let (uids, ranges): (HashSet<_>, Vec<_>) =
            (parts.clone().collect(), parts.filter_map(range).collect());
        self.used += 1 + ranges.len();
        written.within_limit(self.used, limits::SELECTORS, "selectors and ranges")?;

        let is_on_a_named_node = |task: &TaskIx| {
            let node = self.draft.tasks[task.index()].node;
            let uid = node.map_or(VIRTUAL_NODE, |node| &self.draft.nodes[node.index()].uid);
            uids.contains(uid)
                || uid.parse().is_ok_and(|number| ranges.iter().any(|range| range.contains(&number)))
        };
        let named = self.draft.find_name(name).map_or(&[][..], |name| &self.tasks_by_name[name as usize]);
        let tasks: Vec<_> =
            named.iter().copied().filter(|task| nodes.is_none() || is_on_a_named_node(task)).collect();
        if tasks.is_empty() {
            let shown = &selector[..selector.floor_char_boundary(limits::ID_BYTES)];
            return Err(written.fault(format!("the selector {shown:?} matches no task")));
        }
        Ok(tasks)
    }
}

fn range(text: &str) -> Option<RangeInclusive<u64>> {
    let (first, last) = text.split_once('-')?;
    Some(first.trim().parse().ok()?..=last.trim().parse().ok()?)
}
