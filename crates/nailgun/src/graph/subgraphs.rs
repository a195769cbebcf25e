//! `subgraphs`: run only a part of the graph.

use std::ops::Range;

use drover_model::{Edges, Task, TaskIx};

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
    let (selectors, backwards) = (Selectors::new(draft), edges.reversed());
    let mut is_selected = vec![false; draft.tasks.len()];
    for subgraph in subgraphs {
        let [start, end] = subgraph.fields(["start", "end"]).map_err(|fault| fault.within("an item"))?;
        let reach = |side: Field<'_>, edges: &Edges| {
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

/// Puts uids that are numbers in their order, so that a range of them is contiguous.
type UidKey<'d> = (Option<u64>, &'d str);

fn key(uid: &str) -> UidKey<'_> {
    (uid.parse().ok(), uid)
}

/// All tasks by name and then by node, so that any part of a selector is one run of them.
struct Selectors<'d, 'a, 'c> {
    draft: &'d Draft<'a, 'c>,
    sorted: Vec<(u32, UidKey<'d>, TaskIx)>,
}

impl<'d, 'a, 'c> Selectors<'d, 'a, 'c> {
    fn new(draft: &'d Draft<'a, 'c>) -> Self {
        let entry =
            |(index, task): (usize, &Task)| (task.name, key(draft.uid(task.node)), TaskIx::new(index));
        let mut sorted: Vec<_> = draft.tasks.iter().enumerate().map(entry).collect();
        sorted.sort_unstable();
        Self { draft, sorted }
    }

    /// The tasks of one side: a list of selectors, or a lone one.
    fn select(&self, side: Json<'_>) -> Checked<Vec<TaskIx>> {
        // Only the ends of runs are noted, so that runs cost the same however long they are or often they come.
        let mut furthest_end = vec![0; self.sorted.len()];
        let mut add = |written: Json<'_>| {
            let selector = written.text()?;
            let note = |run: Range<usize>| furthest_end[run.start] = furthest_end[run.start].max(run.end);
            if self.runs(&selector).filter(|run| !run.is_empty()).map(note).count() == 0 {
                let shown = &selector[..selector.floor_char_boundary(limits::ID_BYTES)];
                return Err(written.fault(format!("the selector {shown:?} matches no task")));
            }
            Ok(())
        };
        if side.is_list() { side.items()?.try_for_each(add) } else { add(side) }?;
        let (mut tasks, mut end) = (Vec::new(), 0);
        for (position, &(.., task)) in self.sorted.iter().enumerate() {
            end = end.max(furthest_end[position]);
            tasks.extend((position < end).then_some(task));
        }
        Ok(tasks)
    }

    /// `name`, or `name/1,3-5`. A name may itself hold a slash, and a uid may look like a range.
    fn runs(&self, selector: &str) -> impl Iterator<Item = Range<usize>> {
        let (name, nodes) = match selector.rsplit_once('/') {
            Some((name, nodes)) if self.draft.find_name(selector).is_none() => (name, Some(nodes)),
            _ => (selector, None),
        };
        let name = self.draft.find_name(name);
        let everywhere = nodes.is_none().then(|| self.run(name, |_| false, |_| true));
        let parts = nodes.into_iter().flat_map(|nodes| nodes.split(',')).map(str::trim);
        everywhere.into_iter().chain(parts.map(move |part| match range(part) {
            Some((first, last)) if self.draft.find_node(part).is_none() => {
                self.run(name, |uid| uid.0 < Some(first), |uid| uid.0 <= Some(last))
            }
            _ => self.run(name, |uid| uid < key(part), |uid| uid <= key(part)),
        }))
    }

    /// The tasks of a name, without those on the nodes `before` the run, and up to the last node `through` it.
    fn run(
        &self,
        name: Option<u32>,
        before: impl Fn(UidKey<'_>) -> bool,
        through: impl Fn(UidKey<'_>) -> bool,
    ) -> Range<usize> {
        let Some(name) = name else { return 0..0 };
        let first_past = |is_short: &dyn Fn(UidKey<'_>) -> bool| {
            self.sorted.partition_point(|&(other, uid, _)| other < name || (other == name && is_short(uid)))
        };
        first_past(&before)..first_past(&through)
    }
}

fn range(text: &str) -> Option<(u64, u64)> {
    let (first, last) = text.split_once('-')?;
    first.trim().parse().ok().zip(last.trim().parse().ok())
}
